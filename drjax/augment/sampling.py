"""Bilinear sampling of a uint8 image [H, W, C], in three forms that give the same values.

Places are in pixels from the first pixel's centre, and lie inside the image. A TPU fetches
single pixels very slowly, so the last two forms are matrix multiplications.
"""

import math

import jax
import jax.numpy as jnp

_TILE = 16  # Larger tiles need larger windows, and smaller ones need more of them.


def by_lookup(image: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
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


def by_axis(image: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Samples at the crossings of the columns `x` [S] and the rows `y` [S]."""
    rows, columns = _weights(y, image.shape[0]), _weights(x, image.shape[1])
    return jnp.einsum("yi,xj,ijc->yxc", rows, columns, jnp.float32(image), precision="highest")


def by_tile(image: jax.Array, x: jax.Array, y: jax.Array, spacing: float) -> jax.Array:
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
