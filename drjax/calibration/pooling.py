"""Retrains a grader's attention pooling and last layer on a site's many labels.

The backbone runs once for each photograph, and its cells are kept in a temporary file.
"""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from drjax import errors
from drjax.calibration import fitting
from drjax.data.images import photographs
from drjax.engines.calibrated import Calibration
from drjax.graders import int8, model
from drjax.models import classifier
from drjax.records import Tree
from drjax.runtime import console, files, mesh
from drjax.screening import dust

MIN_LABELS = 800  # With 400, it gained no more than the last layer alone.
_BATCH_SIZE, _NUM_EPOCHS, _LEARNING_RATE = 16, 6, 1.5e-3
_ADAM = optax.scale_by_adam()


class Stored(NamedTuple):
    """What the backbone gives for each of a sample's photographs."""

    cells: np.ndarray  # float16 [N, cells, channels], on disk
    summaries: np.ndarray  # The part of the embedding that attention has no share in


def suits(grader: model.Grader, sample: fitting.Sample) -> bool:
    """The stored cells are of one view, so a mean over mirror images cannot be retrained."""
    is_plain = grader.has_linear_head and grader.spec.flips == "none"
    return is_plain and grader.spec.pooling == "attention" and len(sample.truth) >= MIN_LABELS


@contextlib.contextmanager
def stored(
    grader: model.Grader, sources: Sequence[photographs.Source], maps: dust.Maps
) -> Iterator[Stored]:
    def read(source: photographs.Source) -> np.ndarray:
        status, pixels = dust.read(source, grader.crop_size, maps)
        if pixels is None:
            raise errors.DrjaxError(f"{source} has changed ({status}); run the command again")
        return pixels

    crops = console.progress(
        photographs.in_parallel(read, sources), "Storing", len(sources), "photograph"
    )
    attention, summaries = classifier.Attention(), []
    files.cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=files.cache_folder()) as file:
        for batch in (int8.of(grader) if grader.eight_bits else grader).measure_by_batch(crops):
            file.write(np.float16(batch.cells).tobytes())
            summaries.append(batch.embedding[:, : -attention.width * attention.num_heads])
        file.flush()
        cells = np.memmap(file, np.float16, "r", shape=(len(sources), *batch.cells.shape[1:]))
        yield Stored(cells, np.concatenate(summaries))


def candidate(grader: model.Grader, sample: fitting.Sample, known: Stored) -> fitting.Candidate:
    """Its calibration changes no logit. If it is chosen, `retrained` gives the grader for it."""
    held_out, parts = np.zeros_like(sample.logits), list(fitting.folds(sample))
    for trained, held in console.progress(parts, "Retraining", len(parts), "fold"):
        params = _trained(grader, sample, known, trained)
        for rows in np.resize(held, (-(-len(held) // _BATCH_SIZE), _BATCH_SIZE)):
            held_out[rows] = _probabilities(params, known.cells[rows], known.summaries[rows])
    decision = grader.decision._replace(rule="median", cuts=(), shift=0.0)
    return fitting.Candidate(Calibration(decision, method=fitting.POOLING), held_out)


def retrained(grader: model.Grader, sample: fitting.Sample, known: Stored) -> model.Grader:
    variables = mesh.get(grader.variables)
    variables["params"] |= mesh.get(_trained(grader, sample, known, np.arange(len(sample.truth))))
    return dataclasses.replace(grader, variables=variables)


def _trained(grader: model.Grader, sample: fitting.Sample, known: Stored, rows: np.ndarray) -> Tree:
    """Starts from the present weights, and draws each label as often as its weight says."""
    params = mesh.get({name: grader.variables["params"][name] for name in ("attention", "head")})
    state, num_steps = _ADAM.init(params), _NUM_EPOCHS * len(rows) // _BATCH_SIZE
    chances = sample.weights[rows] / sample.weights[rows].sum()
    batches = np.random.default_rng(0).choice(rows, (num_steps, _BATCH_SIZE), p=chances)
    for step, batch in enumerate(batches):
        inputs = known.cells[batch], known.summaries[batch], sample.truth[batch]
        params, state = _step(params, state, _LEARNING_RATE * (1 - step / num_steps), *inputs)
    return params


def _logits(params: Tree, cells: jax.Array, summaries: jax.Array) -> jax.Array:
    in_one_row = cells[:, None].astype(jnp.float32)
    attended = classifier.Attention().apply({"params": params["attention"]}, in_one_row)
    features = jnp.concatenate([summaries, jnp.asarray(attended)], 1)
    return (
        jnp.matmul(features, params["head"]["kernel"], precision="highest") + params["head"]["bias"]
    )


@jax.jit
def _probabilities(params: Tree, cells: jax.Array, summaries: jax.Array) -> jax.Array:
    return jax.nn.softmax(_logits(params, cells, summaries))


@jax.jit
def _step(
    params: Tree, state: Tree, rate: float, cells: jax.Array, summaries: jax.Array, truth: jax.Array
) -> tuple[Tree, Tree]:
    def loss(params: Tree) -> jax.Array:
        logits = _logits(params, cells, summaries)
        return optax.softmax_cross_entropy_with_integer_labels(logits, truth).mean()

    updates, state = _ADAM.update(jax.grad(loss)(params), state)
    return jax.tree.map(lambda value, update: value - rate * update, params, updates), state
