"""A correction for grades that are more or less common than where the grader was trained.

It is the EM of Saerens et al. (2002), taken one photograph at a time: Bayes' rule moves each
photograph's probabilities to the estimated prevalence, and the estimate is their running mean.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from drjax.records import Adapted, Adapter, Tree


def make(inner: Adapter, *, source: Sequence[float], prior_count: float, memory: int) -> Adapter:
    """The estimate starts at the `source` prevalence, with the weight of `prior_count` photographs.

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
