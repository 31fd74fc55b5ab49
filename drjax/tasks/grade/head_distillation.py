"""Gives a fine-tuned model its first model's oedema and quality outputs, where it has no labels.

Tuning moves the features that those outputs read. So each is fitted again, from where it stood, to
the first model's answers on the new sources. The grade's training does not see them.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

from drjax.augment import views
from drjax.graders import batching, model
from drjax.models import classifier, imagenet, low_rank, stages
from drjax.records import Tree
from drjax.runtime import console, mesh
from drjax.screening import engine

_PER_GRADE = 64  # Photographs. Oedema is rare, but not among the high grades.
_HELD_OUT_EVERY = 5
_NUM_STEPS, _BATCH_SIZE, _LEARNING_RATE = 400, 16, 1e-3
_RIDGE = 0.01  # Against the features' mean squared distance from their mean
_HEAD = "oedema_head"


def restore(
    tuned: model.Grader, first: model.Grader, rows: pd.DataFrame, pixels: np.ndarray
) -> model.Grader:
    """`rows` are the sources' photographs, as `post_training.plan` gives them."""
    quality = first.variables.get(model.CHECKS, {}).get(engine.QUALITY)
    if rows["poor"].notna().any():
        quality = None
    lacks_oedema = first.spec.findings.oedema and not tuned.spec.findings.oedema
    if quality is None and not lacks_oedema:
        return tuned
    sample = rows.sample(frac=1, random_state=0).groupby("grade").head(_PER_GRADE)
    crops = [pixels[row] for row in sample["row"]]
    is_held = np.arange(len(crops)) % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    before = first.measure(
        console.progress(crops, "Asking the first model", len(crops), "photograph")
    )
    variables, spec = mesh.get(tuned.variables), tuned.spec
    function = functools.partial(_read, spec, low_rank.folded(tuned.variables))
    cells, features = batching.join(batching.each(function, crops, tuned.batch_size))
    agreements = {}
    if lacks_oedema:
        head = mesh.get(first.variables["params"][_HEAD])
        head = _fit_head(head, cells[~is_held], before.oedema[~is_held])
        variables["params"][_HEAD] = head
        spec = dataclasses.replace(spec, findings=spec.findings._replace(oedema=True))
        agreements[engine.OEDEMA] = (_logits(head, cells) > 0) == (before.oedema > 0)
    if quality is not None:
        quality = mesh.get(quality)
        scores = before.features @ quality["kernel"] + quality["bias"]
        check = _fit_check(quality, features[~is_held], scores[~is_held])
        variables[model.CHECKS] = {engine.QUALITY: check}
        is_poor = features @ check["kernel"] + check["bias"] > 0
        agreements[engine.QUALITY] = is_poor == (scores > 0)
    for name, agrees in agreements.items():
        console.say(
            f"Kept the first model's {name} output. The two agree on {agrees[is_held].sum()} of "
            f"{is_held.sum()} photographs that it was not fitted to."
        )
    origin = {**tuned.origin, "head_distillation": list(agreements)}
    return dataclasses.replace(tuned, spec=spec, variables=variables, origin=origin)


@functools.partial(jax.jit, static_argnums=0)
def _read(spec: model.Spec, variables: Tree, crops: Any) -> tuple[jax.Array, jax.Array]:
    """Returns what the oedema head reads, and what the checks do."""
    network = model.network(variables, spec).bind(variables)
    maps = network.maps(imagenet.normalize(views.plain(crops, spec.image_size)), stages.ALL)
    features = network.summary(maps)
    return network.cells(maps), features / jnp.linalg.norm(features, axis=1, keepdims=True)


def _logits(head: Tree, cells: np.ndarray) -> np.ndarray:
    parts = np.array_split(cells, max(1, len(cells) // _BATCH_SIZE))
    return np.concatenate([classifier.OedemaHead().apply({"params": head}, part) for part in parts])


def _fit_head(start: Tree, cells: np.ndarray, wanted: np.ndarray) -> Tree:
    """Logits, unlike labels, teach something even at a site without one eye with oedema."""
    optimizer = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, _NUM_STEPS))

    def loss(head: Tree, batch: jax.Array, targets: jax.Array) -> jax.Array:
        logits = classifier.OedemaHead().apply({"params": head}, batch)
        return optax.huber_loss(jnp.asarray(logits), targets).mean()

    @jax.jit
    def step(head: Tree, state: Tree, batch: jax.Array, targets: jax.Array) -> tuple[Tree, Tree]:
        updates, state = optimizer.update(jax.grad(loss)(head, batch, targets), state)
        return optax.apply_updates(head, updates), state

    head, state = start, optimizer.init(start)
    for batch in np.random.default_rng(0).integers(len(cells), size=(_NUM_STEPS, _BATCH_SIZE)):
        head, state = step(head, state, cells[batch], wanted[batch])
    # Over a backbone that has not moved, the head was best as it stood.
    return min(
        start, jax.device_get(head), key=lambda tried: np.abs(_logits(tried, cells) - wanted).mean()
    )


def _fit_check(start: Tree, features: np.ndarray, wanted: np.ndarray) -> Tree:
    """Fits a ridge regression to what the check now gets wrong."""
    mean, errors = features.mean(0), wanted - features @ start["kernel"] - start["bias"]
    centred = features - mean
    gram = centred @ centred.T
    penalty = (_RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    change = centred.T @ np.linalg.solve(gram + penalty, errors - errors.mean())
    bias = start["bias"] + errors.mean() - mean @ change
    return {
        "kernel": (start["kernel"] + change).astype(np.float32),
        "bias": bias.astype(np.float32),
    }
