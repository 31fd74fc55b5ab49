"""Crops, flips and affine maps of one image, resampled once.

Coordinates are (x, y) in pixels from the top left corner, so the first pixel's centre is
at (0.5, 0.5). A box is (left, top, width, height).
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from drjax.augment import sampling
from drjax.runtime import platforms

MAX_STRETCH = 2  # A shear by 45 degrees reaches it.
_ATTEMPTS = 10


def random_box(
    key: jax.Array, side: int, area: tuple[float, float], aspect: tuple[float, float]
) -> tuple[jax.Array, jax.Array]:
    """Draws a box in a square as torchvision does: the first of ten attempts that fits.

    Returns the box, which is the whole square if none fits, and whether one did.
    """
    shape_key, place_key = jax.random.split(key)
    u, v = jax.random.uniform(shape_key, (2, _ATTEMPTS))
    areas = side**2 * (area[0] + u * (area[1] - area[0]))
    ratios = aspect[0] * (aspect[1] / aspect[0]) ** v
    sizes = jnp.round(jnp.sqrt(jnp.stack([areas * ratios, areas / ratios], 1)))
    fits = ((sizes > 0) & (sizes <= side)).all(1)
    size = jnp.where(fits.any(), sizes[fits.argmax()], side)
    corner = jnp.floor(jax.random.uniform(place_key, (2,)) * (side - size + 1))
    return jnp.concatenate([corner, size]), fits.any()


def warp(
    image: jax.Array, size: int, box: jax.Array, flips: jax.Array, affines: Sequence[jax.Array] = ()
) -> jax.Array:
    """Crops to `box`, resizes to `size`, flips and applies `affines`, in one bilinear lookup.

    Args:
        image: uint8 [H, W, C].
        flips: bool [2], horizontal and vertical.
        affines: each [2, 3], from its output's coordinates to its input's. In each row, the
            sizes of the first two entries add up to at most `MAX_STRETCH`.

    Returns:
        Floats [size, size, C] in [0, 1], black where the `affines` leave the crop.
    """
    centres, matrix = jnp.arange(size) + 0.5, affines[0] if affines else jnp.eye(2, 3)
    for later in affines[1:]:
        matrix = jnp.matmul(matrix, jnp.vstack([later, jnp.eye(3)[2]]), precision="highest")
    coverage, places = jnp.ones(()), []
    for axis in range(2):
        at = matrix[axis, 0] * centres + matrix[axis, 1] * centres[:, None] + matrix[axis, 2]
        coverage *= jnp.clip(jnp.minimum(at, size - at) + 0.5, 0, 1)
        at = jnp.where(flips[axis], size - at, at)
        start, length = box[axis], box[axis + 2]
        places.append(start + jnp.clip(at * length / size - 0.5, 0, length - 1))
    x, y = places
    if platforms.current().has_fast_lookups:
        intensities = sampling.by_lookup(image, x, y)
    elif not affines:
        intensities = sampling.by_axis(image, x[0], y[:, 0])
    else:
        intensities = sampling.by_tile(
            image, x, y, MAX_STRETCH ** len(affines) * max(image.shape[:2]) / size
        )
    return jnp.clip(intensities * coverage[..., None] / 255, 0, 1)


def erase(image: jax.Array, box: jax.Array, color: jax.Array) -> jax.Array:
    """Paints `box` of a square image [S, S, 3] in one colour."""
    at = jnp.arange(len(image))
    columns, rows = ((at >= box[i]) & (at < box[i] + box[i + 2]) for i in range(2))
    return jnp.where((rows[:, None] & columns)[..., None], color, image)
