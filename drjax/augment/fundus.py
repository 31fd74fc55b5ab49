"""GDRNet's imitations of a poor photograph, on one square image [S, S, 3] in [0, 1]."""

import jax
import jax.numpy as jnp

from drjax.augment import color

_MAX_SPOTS = 10


def degrade(key: jax.Array, image: jax.Array, field: jax.Array) -> jax.Array:
    """Applies each fault with probability 0.5, where the field of view [S, S, 1] is true."""
    choice_key, *keys = jax.random.split(key, 1 + len(FAULTS))
    chosen = jax.random.bernoulli(choice_key, 0.5, (len(FAULTS),))
    for fault, is_chosen, own_key in zip(FAULTS, chosen, keys, strict=True):
        image = jnp.where(is_chosen & field, jnp.clip(fault(own_key, image), 0, 1), image)
    return image


def sharpness(key: jax.Array, image: jax.Array) -> jax.Array:
    return color.blend(image, color.smooth(image), jax.random.uniform(key, maxval=2))


def halo(key: jax.Array, image: jax.Array) -> jax.Array:
    """Adds glare at the rim: a warm ring with an inner diameter of 0.75 to 1 of the side."""
    u = jax.random.uniform(key, (6,))
    beyond = _distance(len(image), 0.5 + 0.125 * (2 * u[:2] - 1)) - (0.375 + 0.125 * u[2])
    tint = jnp.array([1, 0.7 + 0.3 * u[3], 0.4 + 0.6 * u[3] * u[4]])
    return image + (0.2 + 0.3 * u[5]) * tint * _step(beyond / 0.04)


def hole(key: jax.Array, image: jax.Array) -> jax.Array:
    """Adds a small pupil's shadow: a disc of 0.4 to 0.9 of the side, 0.28 darker."""
    u = jax.random.uniform(key, (3,))
    radius = 0.2 + 0.25 * u[2]
    within = radius - _distance(len(image), 0.375 + 0.25 * u[:2])
    return image - 0.28 * _step(within / (radius / 3))


def spots(key: jax.Array, image: jax.Array) -> jax.Array:
    """Adds dust on the lens: 5 to 10 bright spots, each 1 to 5% of the side across."""
    count_key, key = jax.random.split(key)
    is_drawn = jnp.arange(_MAX_SPOTS) < jax.random.randint(count_key, (), 5, _MAX_SPOTS + 1)
    u = jax.random.uniform(key, (4, _MAX_SPOTS, 1))
    # A Gaussian is a row times a column, so all spots are one matrix multiplication.
    offsets = (_places(len(image)) - 0.1 - 0.8 * u[:2]) / (0.005 + 0.02 * u[2])
    rows, columns = jnp.exp2(-(offsets**2))
    return image + ((is_drawn[:, None] * (0.2 + 0.3 * u[3]) * rows).T @ columns)[..., None]


def blur(key: jax.Array, image: jax.Array) -> jax.Array:
    """Sigma is 0.1 to 3 px at a side of 256."""
    sigma = jax.random.uniform(key, minval=0.1, maxval=3) * len(image) / 256
    return color.blur(image, sigma, radius=len(image) // 20)


FAULTS = sharpness, halo, hole, spots, blur


def _places(side: int) -> jax.Array:
    return (jnp.arange(side) + 0.5) / side


def _distance(side: int, centre: jax.Array) -> jax.Array:
    """Returns each pixel's distance from a point, as a share of the side: [S, S, 1]."""
    rows, columns = (_places(side) - centre[:, None]) ** 2
    return jnp.sqrt(rows[:, None] + columns)[..., None]


def _step(x: jax.Array) -> jax.Array:
    """Approximates an edge under a Gaussian blur of deviation 1."""
    return jax.nn.sigmoid(1.7 * x)
