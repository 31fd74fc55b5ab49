"""Colour operations on one image [H, W, 3] in [0, 1], defined as in torchvision."""

import jax
import jax.numpy as jnp
import numpy as np

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
_BORDER = (1, 1), (1, 1), (0, 0)


def grey(image: jax.Array) -> jax.Array:
    """Returns the luma, [H, W, 1]."""
    return 0.2989 * image[..., :1] + 0.587 * image[..., 1:2] + 0.114 * image[..., 2:]


def blend(image: jax.Array, other: jax.Array, factor: jax.Array) -> jax.Array:
    """Returns `other` at factor 0, `image` at 1, and further from `other` beyond."""
    return jnp.clip(factor * image + (1 - factor) * other, 0, 1)


def neutral(image: jax.Array, kind: jax.Array) -> jax.Array:
    """Returns the image with no `BRIGHTNESS`, no `CONTRAST` or no `SATURATION`."""
    luma = grey(image)
    return jnp.where(kind == SATURATION, luma, jnp.where(kind == CONTRAST, luma.mean(), 0))


def smooth(image: jax.Array) -> jax.Array:
    """Returns the image with no sharpness: Pillow's 3x3 smoothing, which keeps the border."""
    rows = image[:-2] + image[1:-1] + image[2:]
    inner = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * image[1:-1, 1:-1]) / 13
    is_inner = np.pad(np.ones((*inner.shape[:2], 1), bool), _BORDER)
    return jnp.where(is_inner, jnp.pad(inner, _BORDER), image)


def blur(image: jax.Array, sigma: jax.Array, radius: int) -> jax.Array:
    """Blurs a square image, mirrored at its border, in two matrix multiplications."""
    last = len(image) - 1
    at = jnp.arange(len(image))
    # Each pixel stands at its own place, and at its mirror images beyond the two borders.
    places = jnp.stack(
        [at, jnp.where(at, -at, jnp.inf), jnp.where(at < last, 2 * last - at, jnp.inf)]
    )
    offsets = jnp.abs(places[:, None] - at[:, None])
    taps = jnp.where(offsets <= radius, jnp.exp(-0.5 * (offsets / sigma) ** 2), 0).sum(0)
    taps /= taps.sum(1, keepdims=True)
    return jnp.einsum("yi,xj,ijc->yxc", taps, taps, image, precision="highest")


def shift_hue(image: jax.Array, turns: jax.Array) -> jax.Array:
    """Rotates the HSV hue by a fraction of the circle."""
    r, g, b = jnp.split(image, 3, -1)
    value = jnp.maximum(r, jnp.maximum(g, b))
    chroma = value - jnp.minimum(r, jnp.minimum(g, b))
    scaled = jnp.where(
        value == r, g - b, jnp.where(value == g, b - r + 2 * chroma, r - g + 4 * chroma)
    )
    k = scaled / jnp.maximum(chroma, 1e-12) + 6 * turns + jnp.array([5.0, 3.0, 1.0])
    k -= 6 * jnp.floor(k / 6)
    return value - chroma * jnp.clip(jnp.minimum(k, 4 - k), 0, 1)


def jitter(image: jax.Array, amounts: jax.Array, order: jax.Array) -> jax.Array:
    """Changes brightness, contrast, saturation and hue by `amounts` [4], in `order` [4].

    The order differs between images, and under `vmap` a choice runs every branch. So the
    costly hue shift runs once, between two rounds of blends that are each used or skipped.
    """
    hue_turn = jnp.argmax(order == HUE)

    def apply(image: jax.Array, turn: int, used: jax.Array) -> jax.Array:
        kind = order[turn]
        return blend(image, neutral(image, kind), jnp.where(used, 1 + amounts[kind], 1))

    for turn in range(3):
        image = apply(image, turn, turn < hue_turn)
    image = shift_hue(image, amounts[HUE])
    for turn in range(1, 4):
        image = apply(image, turn, turn > hue_turn)
    return image
