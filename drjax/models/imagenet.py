"""The normalization of pixels that every backbone takes."""

import jax
import jax.numpy as jnp

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def normalize(images: jax.Array) -> jax.Array:
    return (images - jnp.array(MEAN)) / jnp.array(STD)
