"""The fine-grained saliency map of GUES (equation 13 of the paper's supplement)."""

import jax
import jax.numpy as jnp
import numpy as np

from drjax.augment import color

RADII = (1, 3, 7)
_FAINTEST = 1e-3  # Scaling a flatter map up would show nothing but rounding.


def maps(images: jax.Array) -> jax.Array:
    """Returns maps [B, H, W, 1] that each reach from 0 to 1, for images [B, H, W, 3] in [0, 1].

    A pixel is salient by how much brighter it is than the mean of each square around it. At the
    border, that is the mean of the neighbours that exist.
    """
    grey = color.grey(images)
    total = jnp.zeros_like(grey)
    for radius in RADII:
        rows, columns = (_overlap(side, radius) for side in grey.shape[1:3])
        count = np.outer(rows, columns)[..., None] - 1
        total += jnp.maximum(grey - (_box_sum(grey, radius) - grey) / count, 0)
    return total / jnp.maximum(total.max((1, 2), keepdims=True), _FAINTEST)


def _overlap(side: int, radius: int) -> np.ndarray:
    """Returns how many pixels of a row lie within `radius` of each."""
    before = np.minimum(np.arange(side, dtype=np.float32), radius)
    return before + 1 + before[::-1]


def _box_sum(x: jax.Array, radius: int) -> jax.Array:
    side = 2 * radius + 1
    for window in (1, side, 1, 1), (1, 1, side, 1):
        x = jax.lax.reduce_window(x, 0.0, jax.lax.add, window, (1, 1, 1, 1), "SAME")
    return x
