"""drjax's pieces, for a training loop of your own. docs/python.md describes them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import grain
import jax
import jax.numpy as jnp
import numpy as np

from drjax import errors, records
from drjax.augment import views
from drjax.config import loading, settings
from drjax.data import domains, loader
from drjax.data.images import crop as cropping
from drjax.data.images import photographs
from drjax.data.labels import columns
from drjax.evaluation import metrics
from drjax.graders import model, model_folder, storage
from drjax.models import classifier, imagenet, low_rank, stages, weights
from drjax.runtime import console, files, platforms
from drjax.screening import intake, items
from drjax.tasks import inputs

__all__ = ["augment", "backbone", "crop", "grader", "plain", "prepare", "scores"]


class Data(NamedTuple):
    """Each element has `image`, uint8 [S, S, 3]; `grade`; and `domain`, a place in `sources`."""

    train: grain.MapDataset
    validation: grain.MapDataset
    targets: dict[str, grain.MapDataset]  # Of their graded photographs; `domain` is -1.
    sources: list[str]


class Backbone(classifier.Classifier):
    """Maps images [B, H, W, 3] in [0, 1] to pooled features [B, C]."""

    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:  # type: ignore[override]
        return self.summary(self.maps(imagenet.normalize(images), stages.ALL, train))


def crop(item: items.Item, size: int = 256) -> np.ndarray:
    """Returns a photograph's field of view, centred on black: uint8 [size, size, 3]."""
    source, *others = intake.sources(item)
    errors.require(not others, "crop takes one photograph; call it for each")
    with console.quiet_decoders():
        status, pixels = photographs.read(source, size)
    if pixels is None:
        raise errors.DrjaxError(f"the photograph has no crop: {status}")
    return pixels


def backbone(name: str, *, seed: int = 0) -> tuple[Backbone, records.Tree]:
    """Returns a Flax module and its variables, for any value of `network.backbone`.

    `module.apply(variables, images, train=False)` maps `[B, H, W, 3]` in [0, 1] to `[B, C]`. To
    train one that has BatchNorm, add `mutable=["batch_stats"]`.
    """
    platforms.start()
    loaded = weights.load(str(name))
    module = Backbone(loaded.architecture)
    if not loaded.variables:
        return module, jax.jit(module.init)(jax.random.key(seed), jnp.zeros((1, 32, 32, 3)))
    return module, {group: {"backbone": tree} for group, tree in loaded.variables.items()}


def grader(name: files.PathLike | None = None, *, code: Sequence[str] = ()) -> Callable[..., Any]:
    """Returns a saved model, by default the built-in, as a pure function for use under `jit`.

    It gives probabilities [B, 5] in float32, for uint8 crops [B, S, S, 3] or for views in [0, 1],
    of any size. It is also a pytree of its weights, so a compiled function can take it as an
    argument. Dust removal, anchoring and the checks of `drjax predict` are no part of it.
    """
    platforms.start()
    saved = storage.load(model_folder.named(name), code)
    spec, size = saved.spec, saved.spec.image_size

    def probabilities(variables: records.Tree, images: Any) -> jax.Array:
        if jnp.issubdtype(images.dtype, jnp.floating):
            resized = jax.image.resize(images, (len(images), size, size, 3), "bilinear")
        else:
            resized = plain(images, size)
        measures = model.measure_views(spec, "float32", 0, variables, imagenet.normalize(resized))
        return jax.nn.softmax(measures.logits)

    return jax.tree_util.Partial(probabilities, low_rank.folded(saved.variables))


def augment(key: jax.Array, images: Any, size: int = 224, **changes: Any) -> jax.Array:
    """Draws views [B, size, size, 3] in [0, 1] of uint8 crops. `changes` are `augment` keys."""
    overrides = {f"augment.{name}": value for name, value in changes.items()}
    config = loading.load(settings.defaults(), {"data.root": ".", **overrides}).config
    return views.random(key, _crops(images), size, views.Policy(**config.augment))


def plain(images: Any, size: int = 224) -> jax.Array:
    """Returns the views of uint8 crops that validation and grading use, without augmentation."""
    return views.plain(_crops(images), size)


def scores(grades: Any, probabilities: Any) -> dict[str, Any]:
    """Returns the scores in `metrics.json` for true grades [N] and probabilities [N, 5]."""
    grades, probabilities = np.asarray(grades), np.asarray(probabilities, float)
    errors.require(
        grades.ndim == 1 and np.isin(grades, range(records.NUM_GRADES)).all(),
        "the grades must be a list of whole numbers from 0 to 4",
    )
    errors.require(
        probabilities.shape == (len(grades), records.NUM_GRADES)
        and (probabilities >= 0).all()
        and np.allclose(probabilities.sum(1), 1, atol=0.02),
        "each grade needs five probabilities that add up to 1; apply a softmax to logits",
    )
    return metrics.score(grades.astype(int), probabilities.argmax(1), probabilities)


def prepare(
    root: files.PathLike | None = None,
    *,
    target: str | Sequence[str] | None = None,
    image_size: int = 224,
    **changes: Any,
) -> Data:
    """Crops, audits and splits a folder as a run does, or without a `root` the phantoms.

    `changes` are `data` keys. The result has `train`, `validation` and, by name, `targets`. Each is
    a grain dataset of `image`, `grade` and `domain`. `sources` has the domains' names.
    """
    given = {"root": root, "target": target, **changes}
    overrides = {f"data.{name}": value for name, value in given.items() if value is not None}
    data = loading.load(settings.defaults(), overrides).config.data
    if not data.root:
        console.say(records.DEMO)
    with console.quiet_decoders():
        listings = inputs.survey(data)
        prepared = inputs.prepare(listings, cropping.side(image_size), data)
    targets = {}
    for domain in listings.to_score:
        labels = domains.read(domain, columns.parse(data.columns)).rows[["image", "grade"]]
        rows = prepared.targets.loc[prepared.targets["domain"] == domain.name, ["image", "row"]]
        rows = rows.merge(labels, on="image").query("row >= 0 and grade >= 0")
        places, grades = rows["row"].to_numpy(int), rows["grade"].to_numpy(int)
        examples = loader.Examples(prepared.train.pixels, places, grades, np.full(len(rows), -1))
        targets[domain.name] = _dataset(examples)
    return Data(_dataset(prepared.train), _dataset(prepared.validation), targets, prepared.names)


def _crops(images: Any) -> jax.Array:
    errors.require(
        images.dtype == np.uint8 and images.shape[1:] == (*images.shape[1:2] * 2, 3),
        f"the images are {images.dtype} {list(images.shape)}; give crops as uint8 [B, S, S, 3]",
    )
    return jnp.asarray(images)


def _dataset(examples: loader.Examples) -> grain.MapDataset:
    def read(place: int) -> dict[str, Any]:
        return {
            "image": np.array(examples.pixels[examples.rows[place]]),
            "grade": np.int32(examples.grades[place]),
            "domain": np.int32(examples.domains[place]),
        }

    return grain.MapDataset.range(len(examples.rows)).map(read)
