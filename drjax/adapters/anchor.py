"""Anchoring on a stream: each batch is shifted by what the photographs so far show of the camera.

It reads probabilities alone, so it suits a black box. `screening.anchoring` has the method.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from drjax import records
from drjax.records import Adapted, Adapter, Tree
from drjax.runtime import mesh
from drjax.screening import anchoring
from drjax.screening.decision import Decision


def make(inner: Adapter, decision: Decision, *, memory: int) -> Adapter:
    """It remembers the last `memory` photographs, and changes nothing until they suffice."""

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
