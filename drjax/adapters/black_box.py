"""The adapters that need only a grader's probabilities, and so suit a black box."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from drjax import records
from drjax.records import Adapted, Adapter, BlackBox, Tree
from drjax.runtime import mesh
from drjax.screening import anchoring
from drjax.screening.decision import Decision


def unadapted(grader: BlackBox) -> Adapter:
    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        return state, Adapted(grader(images, valid), {})

    return Adapter(lambda key: {}, step)


def mirror(grader: BlackBox) -> Adapter:
    """Averages over a photograph and its mirror image, which looks like the other eye."""

    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        return state, Adapted((grader(images, valid) + grader(images[:, :, ::-1], valid)) / 2, {})

    return Adapter(lambda key: {}, step)


def anchor(inner: Adapter, decision: Decision, *, memory: int) -> Adapter:
    """Shifts each batch by what the last `memory` photographs show of the camera.

    It changes nothing until they suffice. `screening.anchoring` has the method.
    """

    def init(key: jax.Array) -> Tree:
        recent = np.zeros((memory, records.NUM_GRADES), np.float32)  # A row of zeros is unused.
        return {"recent": recent, "inner": inner.init(key)}

    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        rest, result = inner.step(state["inner"], images, valid, key)
        recent, probabilities, is_valid = mesh.get((state["recent"], result.probabilities, valid))
        recent = np.concatenate([recent, probabilities[is_valid]], dtype=np.float32)[-memory:]
        at_site = anchoring.anchor(recent[recent.any(1)], decision) or decision
        scalars = {**result.scalars, "anchor_shift": jnp.float32(at_site.shift)}
        adapted = Adapted(at_site.anchored(probabilities), scalars, result.overlays)
        return {"recent": recent, "inner": rest}, adapted

    return Adapter(init, step)


def prevalence(
    inner: Adapter, *, source: Sequence[float], prior_count: float, memory: int
) -> Adapter:
    """Corrects for grades that are more or less common than where the grader was trained.

    It is the EM of Saerens et al. (2002), taken one photograph at a time: Bayes' rule moves each
    photograph's probabilities to the estimated prevalence, and the estimate is their running mean.
    That starts at the `source` prevalence, with the weight of `prior_count` photographs.
    Past `memory` photographs, older ones fade.
    """
    trained = jnp.array(source) / sum(source)

    def observe(state: Tree, photograph: tuple[jax.Array, jax.Array]) -> tuple[Tree, jax.Array]:
        probabilities, is_valid = photograph
        count = jnp.minimum(state["count"] + is_valid, memory)
        posterior = probabilities * state["estimate"] / trained
        posterior /= posterior.sum()
        # The source keeps its weight, so a grade that has not been seen for long can come back.
        mean = state["mean"] + is_valid * (posterior - state["mean"]) / jnp.maximum(count, 1)
        estimate = (prior_count * trained + count * mean) / (prior_count + count)
        return {"count": count, "mean": mean, "estimate": estimate}, posterior

    correct = jax.jit(lambda state, batch: jax.lax.scan(observe, state, batch))

    def init(key: jax.Array) -> Tree:
        belief = {"count": jnp.int32(0), "mean": trained, "estimate": trained}
        return {"prevalence": belief, "inner": inner.init(key)}

    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        rest, result = inner.step(state["inner"], images, valid, key)
        belief, corrected = correct(state["prevalence"], (result.probabilities, valid))
        shares = {f"prevalence_{g}": share for g, share in enumerate(belief["estimate"])}
        adapted = Adapted(corrected, {**result.scalars, **shares}, result.overlays)
        return {"prevalence": belief, "inner": rest}, adapted

    return Adapter(init, step)
