"""ResNet v1.5, with the layer names of timm and torchvision."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax.models import blocks, kernels, stages


class Layout(NamedTuple):
    depths: tuple[int, ...]  # Blocks in each of the four stages.
    bottleneck: bool
    width: int = 64


ARCHITECTURES = {
    "resnet18": Layout((2, 2, 2, 2), bottleneck=False),
    "resnet50": Layout((3, 4, 6, 3), bottleneck=True),
    "tiny": Layout((1, 1, 1, 1), bottleneck=False, width=16),  # For the demo and tests.
}


class Conv(nn.Module):
    """A convolution without bias, padded as in PyTorch."""

    features: int
    side: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.side, self.side, x.shape[-1], self.features)
        init = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
        kernel = self.param("kernel", init, shape).astype(x.dtype)
        return kernels.conv(x, kernel, self.stride)


class BatchNorm(nn.Module):
    """PyTorch's batch normalization, in float32, over the valid images of the global batch.

    It is one multiply-add per activation, so its gradient needs just two sums and one more
    pass. Unlike Flax's, the running variance is the unbiased one, as in pretrained weights.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5
    has_averages: bool = True  # Without running averages, it works in training mode only.

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, valid: jax.Array) -> jax.Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        y = x.astype(jnp.float32)
        if self.has_averages:
            running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
            running_var = self.variable("batch_stats", "var", jnp.ones, shape)
            mean, var = running_mean.value, running_var.value
        if train:
            count = valid.sum() * x.shape[1] * x.shape[2]
            mean = y.sum((1, 2)).sum(0, where=valid[:, None]) / count
            square = (y * y).sum((1, 2)).sum(0, where=valid[:, None]) / count
            var = jnp.maximum(square - mean * mean, 0)
        if train and self.has_averages:
            unbiased = var * count / jnp.maximum(count - 1, 1)
            running_mean.value += self.momentum * (mean - running_mean.value)
            running_var.value += self.momentum * (unbiased - running_var.value)
        gain = scale * jax.lax.rsqrt(var + self.epsilon)
        return (y * gain + (bias - mean * gain)).astype(x.dtype)


class Block(nn.Module):
    """A basic or bottleneck residual block; the stride is on the first 3x3 convolution."""

    width: int
    stride: int
    bottleneck: bool
    drop_rate: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, valid: jax.Array) -> jax.Array:
        layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        y = x
        for i, layer in enumerate(layers, 1):
            y = Conv(*layer, name=f"conv{i}")(nn.relu(y) if i > 1 else y)
            y = BatchNorm(name=f"bn{i}")(y, train, valid)
        if self.stride > 1 or x.shape != y.shape:
            x = Conv(y.shape[-1], 1, self.stride, name="downsample_0")(x)
            x = BatchNorm(name="downsample_1")(x, train, valid)
        return nn.relu(x + blocks.drop_path(y, self.drop_rate))


class ResNet(nn.Module):
    """Maps normalized images [B, H, W, 3] to the last feature map [B, H/32, W/32, C]."""

    architecture: str
    training: blocks.Training = blocks.PLAIN

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool, valid: jax.Array, chosen: Sequence[int] = stages.ALL
    ) -> jax.Array:
        """With only some stages `chosen`, `x` is what the stage before them gives."""
        depths, bottleneck, width = ARCHITECTURES[self.architecture]
        if 0 in chosen:
            x = Conv(width, 7, 2, name="conv1")(x)
            x = BatchNorm(name="bn1")(x, train, valid)
            # ReLU commutes with the maximum, and has a quarter of the work after it.
            x = nn.relu(kernels.max_pool(x))
        names, block = blocks.names(depths), self.training.block(Block, static_argnums=(2,))
        for name in names:
            stage, number = stages.place(name)
            if stage in chosen:
                stride = 2 if stage > 1 and number == 0 else 1
                rate = self.training.drop_rate(name, names, train)
                layer = block(width * 2 ** (stage - 1), stride, bottleneck, rate, name=name)
                x = layer(x, train, valid)
        return x
