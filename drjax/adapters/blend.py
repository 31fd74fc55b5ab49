"""GUES's blend, `0.8 x + 0.2 G` on the normalized image, and the control in which G is 0.5."""

from typing import Any

import jax
import jax.numpy as jnp

from drjax.models import imagenet
from drjax.records import Adapted, Adapter, Tree

SHARE = 0.2  # Of the perturbation


def to_overlay(perturbation: jax.Array) -> jax.Array:
    """Returns the picture, in [0, 1], that normalizes to the perturbation."""
    return jnp.array(imagenet.MEAN) + jnp.array(imagenet.STD) * perturbation


@jax.jit
def mix(images: jax.Array, overlays: jax.Array) -> jax.Array:
    """Blends uint8 images with overlays of any size. A black box takes 8 bits, so all get 8."""
    resized = jax.image.resize(overlays, images.shape, "bilinear")
    return jnp.round((1 - SHARE) * images + SHARE * 255 * resized).astype(jnp.uint8)


def make(inner: Adapter) -> Adapter:
    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        overlays = to_overlay(jnp.full((len(images), 1, 1, 3), 0.5))
        state, result = inner.step(state, mix(images, overlays), valid, key)
        return state, result._replace(overlays=overlays)

    return Adapter(inner.init, step)
