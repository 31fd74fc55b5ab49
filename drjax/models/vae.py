"""GUES's generator: a convolutional VAE whose output is a perturbation of its input."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import flatten_util

from drjax.models import kernels, resnet
from drjax.records import Tree
from drjax.runtime import platforms

# What each upsampling cuts from the start and the end: sides 28, 55, 111 and 222 for 224 px.
_TRIMS = ((2, 2), (1, 1), (2, 1))


class Generated(NamedTuple):
    output: jax.Array  # [B, S, S, 3] in (0, 1)
    mean: jax.Array  # Of the latents, [B, L]
    log_variance: jax.Array


class _Layer(nn.Module):
    def weights(self, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        return kernel, self.param("bias", nn.initializers.zeros, shape[-1:])


class _Down(_Layer):
    """A 4x4 convolution at stride 2."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel, bias = self.weights((4, 4, x.shape[-1], self.features))
        return kernels.conv(x, kernel, 2) + bias


class _Up(_Layer):
    """A 5x5 transposed convolution, less `trim` pixels at the start and the end."""

    features: int
    stride: int
    trim: tuple[int, int]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel, bias = self.weights((5, 5, x.shape[-1], self.features))
        return kernels.conv_transpose(x, kernel, self.stride, self.trim) + bias


class Generator(nn.Module):
    """Takes normalized images whose side 16 divides. BatchNorm always uses the valid ones."""

    width: int  # Of the first layer; the paper's is 128.
    num_latents: int

    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array, noise: jax.Array) -> Generated:
        """With `noise` [B, L] at zero, the output is that of the latent mean."""

        def activate(x: jax.Array, name: str) -> jax.Array:
            return nn.relu(resnet.BatchNorm(has_averages=False, name=f"{name}_bn")(x, True, valid))

        side = x.shape[1] // 8
        for i in range(4):
            x = activate(_Down(self.width * 2**i, name=f"down{i}")(x), f"down{i}")
        x = x.reshape(len(x), -1)
        mean = nn.Dense(self.num_latents, name="mean")(x)
        log_variance = nn.Dense(self.num_latents, name="log_variance")(x)
        latents = mean + noise * jnp.exp(log_variance / 2)
        x = nn.Dense(side * side * 8 * self.width, name="expand")(latents)
        x = x.reshape(len(x), side, side, -1)
        for i, trim in enumerate(_TRIMS):
            x = activate(_Up(x.shape[-1] // 2, 2, trim, name=f"up{i}")(x), f"up{i}")
        logits = _Up(3, 1, (1, 1), name="output")(x)
        return Generated(nn.sigmoid(logits), mean, log_variance)


def first_weights(generator: Generator, side: int, key: jax.Array) -> Tree:
    """Draws PyTorch's initial weights. They are cut from one draw, as each is slow to compile."""
    inputs = jnp.zeros((1, side, side, 3)), jnp.ones(1, bool), jnp.zeros((1, generator.num_latents))
    with platforms.assume(platforms.STOCK):  # It is the quickest to trace.
        params = generator.init(key, *inputs)["params"]
    flat, unravel = flatten_util.ravel_pytree(params)
    # Without the barrier, the compiler would repeat the draw for each layer.
    drawn = unravel(jax.lax.optimization_barrier(jax.random.uniform(key, flat.shape, minval=-1)))
    for name, layer in params.items():
        if "kernel" in layer:
            is_transposed = name.startswith(("up", "output"))
            fan = layer["kernel"].size / layer["kernel"].shape[-2 if is_transposed else -1]
            params[name] = {kind: values / math.sqrt(fan) for kind, values in drawn[name].items()}
    return params
