"""Imitates other cameras on one square image [S, S, 3] in [0, 1]: framing, light, optics, JPEG."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import fft

from drjax.augment import color

# The largest relative changes
_ZOOM, _SQUASH = 0.15, 0.15
_GRADIENT, _EXPOSURE, _GAINS, _GAMMA, _SATURATION, _CONTRAST = 0.25, 0.3, 0.2, 0.25, 0.4, 0.3
# How often
_BLURRED, _SHARPENED, _NOISY, _SHRUNK, _COMPRESSED = 0.15, 0.15, 0.2, 0.4, 0.4
_MAX_NOISE = 0.02
_FEWEST_PIXELS = 224  # A side. A smaller view keeps two thirds of its own.
_QUALITIES = 25, 90
_BLOCK = 8
# From the JPEG standard, annex K: the steps at quality 50, and the colour space
_LUMA_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
_CHROMA_STEPS = np.pad(
    [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]],
    (0, 4),
    constant_values=99,
)
_TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])


def affine(key: jax.Array, size: int) -> jax.Array:
    """Draws a rotation, a zoom and a squash about the centre, as `geometry.warp` takes them."""
    turn, zoom, squash = jax.random.uniform(key, (3,), minval=-1)
    cos, sin = jnp.cos(jnp.pi * turn), jnp.sin(jnp.pi * turn)
    scales = (1 + _ZOOM * zoom) * (1 + _SQUASH * squash) ** jnp.array([0.5, -0.5])
    linear = jnp.array([[cos, -sin], [sin, cos]]) * scales
    return jnp.column_stack([linear, size / 2 * (1 - linear.sum(1))])


def develop(key: jax.Array, image: jax.Array) -> jax.Array:
    """Returns the image as another camera might have lit, focused and stored it."""
    light_key, noise_key, key = jax.random.split(key, 3)
    chances, amounts = jax.random.uniform(key, (2, 5))
    is_blurred, is_sharpened, is_noisy, is_shrunk, is_compressed = chances < jnp.array(
        [_BLURRED, _SHARPENED, _NOISY, _SHRUNK, _COMPRESSED]
    )
    sigma, sharpening, noise, side, quality = amounts
    size, field = len(image), jnp.clip(image.max(-1, keepdims=True) * 40, 0, 1)

    image = _relight(light_key, image, field)
    soft = color.blur(image, (0.5 + sigma) * size / 336, radius=max(1, size // 80))
    sharpness = jnp.select([is_blurred, is_sharpened], [0.0, 1.5 + sharpening], 1.0)
    image = color.blend(image, soft, sharpness)
    image += is_noisy * _MAX_NOISE * noise * field * jax.random.normal(noise_key, image.shape)

    fewest = min(_FEWEST_PIXELS / size, 2 / 3)
    scale = jnp.where(is_shrunk, fewest + side * (1 - fewest), 1)
    small = rescale(image, scale)
    quality = _QUALITIES[0] + quality * (_QUALITIES[1] - _QUALITIES[0])
    small = jnp.where(is_compressed, compress(small, quality), small)
    return jnp.clip(rescale(small, 1 / scale), 0, 1)


def rescale(image: jax.Array, scale: jax.Array) -> jax.Array:
    """Resizes towards the top left corner of the same frame, smoothing as it shrinks."""
    at = jnp.arange(len(image))
    places = jnp.minimum((at + 0.5) / scale - 0.5, len(image) - 1)
    taps = jnp.maximum(1 - jnp.abs(places[:, None] - at) * jnp.minimum(scale, 1), 0)
    taps /= taps.sum(1, keepdims=True)
    return jnp.einsum("yi,xj,ijc->yxc", taps, taps, image, precision="highest")


def compress(image: jax.Array, quality: jax.Array) -> jax.Array:
    """Applies JPEG's loss at a quality of 1 to 100, with the colours at full resolution."""
    size, count = len(image), -(-len(image) // _BLOCK)
    padded = jnp.pad(image, [(0, count * _BLOCK - size)] * 2 + [(0, 0)], "edge")
    blocks = (255 * padded - 128).reshape(count, _BLOCK, count, _BLOCK, 3)
    dct = fft.dct(np.eye(_BLOCK), norm="ortho", axis=0)
    waves = jnp.einsum("ui,vj,kc,aibjc->abuvk", dct, dct, _TO_YCC, blocks, precision="highest")
    percent = jnp.where(quality < 50, 5000 / quality, 200 - 2 * quality)
    tables = np.stack([_LUMA_STEPS, _CHROMA_STEPS, _CHROMA_STEPS], -1)
    steps = jnp.clip(jnp.round(tables * percent / 100), 1, 255)
    waves, to_rgb = jnp.round(waves / steps) * steps, np.linalg.inv(_TO_YCC)
    blocks = jnp.einsum("ui,vj,ck,abuvk->aibjc", dct, dct, to_rgb, waves, precision="highest")
    return jnp.clip((blocks.reshape(padded.shape)[:size, :size] + 128) / 255, 0, 1)


def _relight(key: jax.Array, image: jax.Array, field: jax.Array) -> jax.Array:
    """`field` [S, S, 1] is 0 on the background, which stays black."""
    u = jax.random.uniform(key, (9,), minval=-1)
    slopes, gains, (exposure, gamma, saturation, contrast) = u[:2], u[2:5], u[5:]
    across = jnp.linspace(-1, 1, len(image))
    ramp = slopes[0] * across + slopes[1] * across[:, None]
    image *= (1 + _GRADIENT * ramp[..., None]) * (1 + _EXPOSURE * exposure) * (1 + _GAINS * gains)
    image = jnp.clip(image, 0, 1) ** (1 + _GAMMA * gamma)
    image = color.blend(image, color.grey(image), 1 + _SATURATION * saturation)
    mean = jnp.sum(image * field, (0, 1)) / jnp.maximum(field.sum(), 1)
    return color.blend(image, mean * field, 1 + _CONTRAST * contrast)
