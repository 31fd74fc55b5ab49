"""The LayerNorm of networks that pool first and normalize afterwards."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class PooledNorm(nn.Module):
    """Normalizes every cell by the statistics of their mean, `pooled`.

    The mean of the result is then the LayerNorm of `pooled`, and there is still a map to look at.
    """

    epsilon: float

    @nn.compact
    def __call__(self, cells: jax.Array, pooled: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, cells.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, cells.shape[-1:])
        mean = pooled.mean(-1, keepdims=True)
        variance = jnp.square(pooled - mean).mean(-1, keepdims=True)
        normalized = (cells - mean) * jax.lax.rsqrt(variance + self.epsilon)
        return (normalized * scale + bias).astype(cells.dtype)
