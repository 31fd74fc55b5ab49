"""The tiny model's autoencoder, which needs no training: a cosine transform of 4x4 patches."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import fft

SIDE = 4
_COLORS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# The colour axis and the two frequencies of each channel, and the divisor that suits phantoms
_CHANNELS = {
    (0, 0, 0): 0.9,
    (1, 0, 0): 0.5,
    (2, 0, 0): 0.25,
    (0, 0, 1): 0.25,
    (0, 1, 0): 0.25,
    (0, 1, 1): 0.2,
    (0, 0, 2): 0.2,
    (0, 2, 0): 0.2,
}
NUM_CHANNELS = len(_CHANNELS)
_COSINES = fft.dct(np.eye(SIDE), axis=0, norm="ortho")
_BASIS = np.array(
    [np.einsum("i,j,c->ijc", _COSINES[u], _COSINES[v], _COLORS[c]) for c, u, v in _CHANNELS]
)
_DIVISORS = np.array(list(_CHANNELS.values()))
_MEAN = -0.5


def encode(images: jax.Array) -> jax.Array:
    """Turns images [B, S, S, 3] in [-1, 1] into latents [B, S / 4, S / 4, 8]."""
    count, side = len(images), images.shape[1] // SIDE
    tiles = (images - _MEAN).reshape(count, side, SIDE, side, SIDE, 3)
    return jnp.einsum("byixjc,kijc->byxk", tiles, _BASIS) / _DIVISORS


def decode(latents: jax.Array) -> jax.Array:
    count, side = len(latents), latents.shape[1] * SIDE
    tiles = jnp.einsum("byxk,kijc->byixjc", latents * _DIVISORS, _BASIS)
    return tiles.reshape(count, side, side, 3) + _MEAN
