"""Crops, flips and affine maps of one image, resampled once.

Coordinates are (x, y) in pixels from the top left corner, so the first pixel's centre is
at (0.5, 0.5). A box is (left, top, width, height).

Places are in pixels from the first pixel's centre, and lie inside the image. A TPU fetches
single pixels very slowly, so the last two forms are matrix multiplications.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from drjax.runtime import platforms

MAX_STRETCH = 2  # A shear by 45 degrees reaches it.
_ATTEMPTS = 10
_TILE = 16  # Larger tiles need larger windows, and smaller ones need more of them.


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
        intensities = sample_by_lookup(image, x, y)
    elif not affines:
        intensities = sample_by_axis(image, x[0], y[:, 0])
    else:
        intensities = sample_by_tile(
            image, x, y, MAX_STRETCH ** len(affines) * max(image.shape[:2]) / size
        )
    return jnp.clip(intensities * coverage[..., None] / 255, 0, 1)


def erase(image: jax.Array, box: jax.Array, color: jax.Array) -> jax.Array:
    """Paints `box` of a square image [S, S, 3] in one colour."""
    at = jnp.arange(len(image))
    columns, rows = ((at >= box[i]) & (at < box[i] + box[i + 2]) for i in range(2))
    return jnp.where((rows[:, None] & columns)[..., None], color, image)


def sample_by_lookup(image: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Samples at any places [S, S], by fetching the four neighbours of each."""
    # One lookup of a packed word fetches all channels, of which there are at most four.
    shifts = 8 * jnp.arange(image.shape[-1])
    packed = (image.astype(jnp.int32) << shifts).sum(-1).ravel()
    result = jnp.zeros(())
    for column, x_weight in _neighbours(x):
        for row, y_weight in _neighbours(y):
            word = packed.at[row * image.shape[1] + column].get(mode="clip")
            result += (x_weight * y_weight)[..., None] * (word[..., None] >> shifts & 255)
    return result


def sample_by_axis(image: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Samples at the crossings of the columns `x` [S] and the rows `y` [S]."""
    rows, columns = _weights(y, image.shape[0]), _weights(x, image.shape[1])
    return jnp.einsum("yi,xj,ijc->yxc", rows, columns, jnp.float32(image), precision="highest")


def sample_by_tile(image: jax.Array, x: jax.Array, y: jax.Array, spacing: float) -> jax.Array:
    """Samples at places [S, S] that move by at most `spacing` along an axis in a diagonal step.

    Weighing the whole image for every place would cost as much as a ResNet. But the places of
    a small tile all lie in a small window, so each tile cuts its window out and weighs that.
    """
    size, window = len(x), math.ceil((_TILE - 1) * spacing) + 2
    x, y = _to_tiles(x), _to_tiles(y)
    left, top = (jnp.floor(at.min(1, keepdims=True)) for at in (x, y))
    # These multiplications only select, and bfloat16 holds every intensity exactly.
    rows = _weights(top + jnp.arange(window), image.shape[0]).astype(jnp.bfloat16)
    columns = _weights(left + jnp.arange(window), image.shape[1]).astype(jnp.bfloat16)
    strips = jnp.einsum("tih,hwc->tciw", rows, image.astype(jnp.bfloat16))
    windows = jnp.einsum("tciw,tjw->tcij", strips, columns).astype(jnp.float32)
    lines = jnp.einsum("tpi,tcij->tcjp", _weights(y - top, window), windows, precision="highest")
    values = jnp.sum(lines * _weights(x - left, window).mT[:, None], 2)
    count = math.isqrt(len(values))
    tiles = values.reshape(count, count, -1, _TILE, _TILE).transpose(0, 3, 1, 4, 2)
    return tiles.reshape(count * _TILE, count * _TILE, -1)[:size, :size]


def _neighbours(at: jax.Array) -> list[tuple[jax.Array, jax.Array]]:
    """Returns the pixels before and after each place, with their weights."""
    low = jnp.floor(at)
    return [(low.astype(int), 1 - (at - low)), (jnp.ceil(at).astype(int), at - low)]


def _weights(at: jax.Array, length: int) -> jax.Array:
    """Returns each place's bilinear weights for `length` pixels, as a new last axis."""
    return jnp.maximum(1 - jnp.abs(at[..., None] - jnp.arange(length)), 0)


def _to_tiles(at: jax.Array) -> jax.Array:
    """Reshapes [S, S] to [tiles, places of a tile]. The last places fill up the last tiles."""
    count = math.ceil(len(at) / _TILE)
    padded = jnp.pad(at, (0, count * _TILE - len(at)), "edge")
    return padded.reshape(count, _TILE, count, _TILE).swapaxes(1, 2).reshape(count**2, -1)
