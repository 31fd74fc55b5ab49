"""What a grader loses at a new hospital when its backbone does less arithmetic.

python -m benchmarks.cheaper DATA --out benchmarks/results/cheaper.csv

Each arm is a frozen DINOv2-S without the corner patches, read at two depths. A head with attention
pooling learns from all of IDRiD and grades DeepDRiD, and the reverse, with three seeds. The
backbone runs once for each view of a photograph, in OpenVINO. On two cores, all arms take over an
hour and 12 GB of memory.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

from benchmarks.search.arms import HOSPITALS
from drjax import records
from drjax.augment import views
from drjax.data.images import photographs
from drjax.engines import openvino_runtime
from drjax.evaluation import metrics
from drjax.graders import frozen_maps, onnx_graph
from drjax.models import classifier, stages, vit, weights
from drjax.runtime import platforms
from drjax.screening.decision import Decision

_CROP_SIZE, _BATCH_SIZE, _NUM_STEPS, _NUM_SEEDS = 512, 32, 400, 3
_CAMERA = views.Policy(horizontal_flip=True, camera=True)
_SCORES = "accuracy", "qwk", "referable_auc"


class Arm(NamedTuple):
    depth: int = 10
    image_size: int = 448
    num_whole_stages: int = len(stages.ALL)  # The later ones read only some of the patches.
    num_kept: int = 0  # How many that is, of 812
    num_imitations: int = 0  # About so many views of the source are added, as from other cameras.


ARMS = {
    "Ten blocks": Arm(),
    "Five blocks": Arm(depth=5),
    "Eight blocks": Arm(depth=8),
    "336 px": Arm(image_size=336),
    "320 patches after three blocks": Arm(num_whole_stages=2, num_kept=320),
    "160 patches after five blocks": Arm(num_whole_stages=3, num_kept=160),
    "Five blocks, imitated cameras": Arm(depth=5, num_imitations=2000),
    "Ten blocks, imitated cameras": Arm(num_imitations=2000),
}


class Head(nn.Module):
    """The built-in grader's, from tokens [B, T, C] to logits."""

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        cells = tokens[:, 1:]
        pooled = [tokens[:, 0], cells.mean(1), classifier.Attention()(cells[:, None])]
        return classifier.dense(records.NUM_GRADES)(jnp.concatenate(pooled, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with idrid/ and deepdrid/")
    parser.add_argument(
        "--out", type=Path, required=True, help="the table, with a row for each run"
    )
    parser.add_argument("--arms", nargs="+", choices=list(ARMS), default=list(ARMS))
    options = parser.parse_args()
    platforms.start()
    crops, grades = {}, {}
    for name in HOSPITALS:
        labels = pd.read_csv(options.data / name / "labels.csv")
        paths = [options.data / name / image for image in labels["image"]]
        crops[name] = [photographs.read(path, _CROP_SIZE).pixels for path in paths]
        grades[name] = labels["grade"].to_numpy(int)
    rows = []
    for title in options.arms:
        rows += [{"arm": title, **row} for row in runs(ARMS[title], crops, grades)]
        pd.DataFrame(rows).round(1).to_csv(options.out, index=False)
    means = pd.DataFrame(rows).drop(columns="seed").groupby(["arm", "source"], sort=False).mean()
    print(means.round(1).to_string())


def runs(arm: Arm, crops: dict[str, Any], grades: dict[str, Any]) -> Iterator[dict[str, Any]]:
    backbone = compiled_backbone(arm)

    def tokens_of(view: frozen_maps.View) -> np.ndarray:
        return backbone(view.pixels()[None])["tokens"][0].astype(jnp.bfloat16)

    def of_hospital(name: str, number: int) -> list[np.ndarray]:
        wanted = (frozen_maps.View(crop, number, _CAMERA) for crop in crops[name])
        return list(photographs.in_parallel(tokens_of, wanted))

    plain = {name: of_hospital(name, 0) for name in HOSPITALS}
    for source, target in itertools.permutations(HOSPITALS):
        tokens, num_views = list(plain[source]), round(arm.num_imitations / len(plain[source]))
        for number in range(num_views):
            tokens += of_hospital(source, number + 1)
        for seed in range(_NUM_SEEDS):
            head = trained_head(tokens, np.tile(grades[source], 1 + num_views), seed)
            found = np.concatenate([_probabilities(head, one[None]) for one in plain[target]])
            scores = metrics.score(grades[target], Decision("median").grades(found), found)
            yield {"source": source, "seed": seed} | {name: 100 * scores[name] for name in _SCORES}


def compiled_backbone(arm: Arm) -> openvino_runtime.Run:
    backbone = weights.load("facebook/dinov2-small", arm.depth)
    network = vit.Transformer(backbone.architecture._replace(corners=False, two_depths=True))

    def through(x: jax.Array, chosen: Sequence[int]) -> jax.Array:
        return network.bind(backbone.variables)(x, False, jnp.ones(1, bool), chosen)

    def tokens(images: jax.Array) -> dict[str, jax.Array]:
        x = through(images, stages.ALL[: arm.num_whole_stages])
        if arm.num_kept:
            x = through(most_distinct(x, arm.num_kept), stages.ALL[arm.num_whole_stages :])
        return {"tokens": x}

    graph = onnx_graph.of_function(tokens, _CROP_SIZE, arm.image_size, eight_bits=False)
    graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "backbone.onnx")
        path.write_bytes(graph.SerializeToString())
        return openvino_runtime.open_graph(path)


def most_distinct(tokens: jax.Array, count: int) -> jax.Array:
    """Keeps the class token, and the patches that lie farthest from the photograph's mean patch."""
    cells = jax.nn.standardize(tokens[:, 1:])
    distances = jnp.square(cells - cells.mean(1, keepdims=True)).sum(2)
    places = jax.lax.top_k(distances, count)[1]
    kept = jax.nn.one_hot(places, cells.shape[1]) @ tokens[:, 1:]
    return jnp.concatenate([tokens[:, :1], kept], 1)


_OPTIMIZER = optax.adamw(
    optax.warmup_cosine_decay_schedule(0, 2e-3, _NUM_STEPS // 10, _NUM_STEPS), weight_decay=0.05
)


def trained_head(tokens: list[np.ndarray], grades: np.ndarray, seed: int) -> records.Tree:
    head = Head().init(jax.random.key(seed), tokens[0][None].astype(np.float32))
    state, random = _OPTIMIZER.init(head), np.random.default_rng(seed)
    for _ in range(_NUM_STEPS):
        batch = random.choice(len(grades), _BATCH_SIZE, replace=False)
        head, state = _step(head, state, np.stack([tokens[n] for n in batch]), grades[batch])
    return head


@jax.jit
def _step(head: records.Tree, state: Any, tokens: jax.Array, grades: jax.Array) -> Any:
    def loss(head: records.Tree) -> jax.Array:
        logits = Head().apply(head, tokens.astype(jnp.float32))
        return optax.softmax_cross_entropy_with_integer_labels(logits, grades).mean()

    updates, state = _OPTIMIZER.update(jax.grad(loss)(head), state, head)
    return optax.apply_updates(head, updates), state


@jax.jit
def _probabilities(head: records.Tree, tokens: jax.Array) -> jax.Array:
    return jax.nn.softmax(Head().bind(head)(tokens.astype(jnp.float32)))


if __name__ == "__main__":
    main()
