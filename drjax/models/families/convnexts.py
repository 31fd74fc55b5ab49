"""ConvNeXt (Liu et al. 2022) of any size, with the tensors of timm and no stochastic depth."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax.models import kernels, stages, vit
from drjax.models.families import convolutional, family
from drjax.records import Tree

_EPSILON = 1e-6
_REMEDY = "use a whole ConvNeXt with the usual stem"
_TORCH_NAMES = {
    "stem": "stem.0",
    "norm_stem": "stem.1",
    "norm_down": "stages.{stage}.downsample.0",
    "downsample": "stages.{stage}.downsample.1",
    "conv_dw": "stages.{stage}.blocks.{block}.conv_dw",
    "norm": "stages.{stage}.blocks.{block}.norm",
    "fc1": "stages.{stage}.blocks.{block}.mlp.fc1",
    "fc2": "stages.{stage}.blocks.{block}.mlp.fc2",
    "norm_head": "head.norm",
}


class Architecture(NamedTuple):
    depths: tuple[int, ...]  # Blocks in each of the four stages
    widths: tuple[int, ...]


class Patches(nn.Module):
    """A convolution whose stride is its side. Pixels beyond the last whole patch are not seen."""

    width: int
    side: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        side, channels, count = self.side, x.shape[-1], x.shape[1] // self.side
        shape = side, side, channels, self.width
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        x = x[:, : count * side, : count * side].reshape(-1, count, side, count, side * channels)
        x = x.swapaxes(2, 3).reshape(-1, count, count, side * side * channels)
        return kernels.linear(x, kernel.reshape(-1, self.width)) + bias.astype(x.dtype)


class Depthwise(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (7, 7, 1, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return kernels.depthwise(x, kernel.astype(x.dtype), 1) + bias.astype(x.dtype)


class Block(nn.Module):
    width: int
    halves: bool  # The first block of a later stage halves the map.
    is_last: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.halves:
            x = Patches(self.width, 2, name="downsample")(_norm("norm_down", x))
        y = _norm("norm", Depthwise(name="conv_dw")(x))
        y = kernels.gelu(vit.Linear(4 * self.width, name="fc1")(y))
        y = vit.Linear(self.width, name="fc2")(y)
        x += y * self.param("gamma", nn.initializers.constant(1e-6), (self.width,)).astype(x.dtype)
        if self.is_last:
            pooled = x.mean((1, 2), jnp.float32, keepdims=True)
            x = vit.PooledNorm(_EPSILON, name="norm_head")(x, pooled)
        return x


class ConvNeXt(nn.Module):
    """Maps normalized images [B, S, S, 3] to the last feature map [B, S/32, S/32, C]."""

    architecture: Architecture

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool, valid: jax.Array, chosen: Sequence[int] = stages.ALL
    ) -> jax.Array:
        del train, valid  # No image depends on another.
        depths, widths = self.architecture
        if 0 in chosen:
            x = _norm("norm_stem", Patches(widths[0], 4, name="stem")(x))
        for stage, (depth, width) in enumerate(zip(depths, widths, strict=True), 1):
            for i in range(depth if stage in chosen else 0):
                is_last = stage == stages.LAST and i == depth - 1
                x = Block(width, stage > 1 and i == 0, is_last, name=f"layer{stage}_{i}")(x)
        return x


def _norm(name: str, x: jax.Array) -> jax.Array:
    return nn.LayerNorm(_EPSILON, x.dtype, use_fast_variance=False, name=name)(x)


def _torch_name(layers: Sequence[str]) -> str:
    stage, block = stages.place(layers[0])
    name = _TORCH_NAMES.get(layers[-1], "stages.{stage}.blocks.{block}")  # The latter has `gamma`.
    return name.format(stage=stage - 1, block=block)


_LAYOUT = convolutional.Layout("ConvNeXt", _REMEDY, _torch_name, r"(stem|stages|norm_pre)\.")


def _take(file: family.File) -> tuple[Architecture, Tree]:
    groups = [f"stages.{number}.blocks" for number in range(stages.LAST)]
    architecture = Architecture(
        depths=tuple(convolutional.count(file, group) for group in groups),
        widths=tuple(convolutional.shape(file, f"{group}.0.gamma", _REMEDY)[0] for group in groups),
    )
    return architecture, convolutional.take(file, ConvNeXt(architecture), _LAYOUT)


def _bytes_per_image(architecture: Architecture, image_size: int) -> int:
    return 4 * 10 * architecture.widths[0] * (image_size // 4) ** 2  # One block of the first stage


FAMILY = family.Family(
    name="convnext",
    architecture_type=Architecture,
    untrained={"tiny_convnext": Architecture((1, 1, 1, 1), (8, 16, 32, 64))},
    signatures={"stages.0.blocks.0.conv_dw.weight": ("config.json",)},
    take=_take,
    to_tensors=lambda variables, architecture: convolutional.to_tensors(variables, _LAYOUT),
    to_json=Architecture._asdict,
    from_json=lambda fields: Architecture(tuple(fields["depths"]), tuple(fields["widths"])),
    module=ConvNeXt,
    has_batch_statistics=False,
    normalization_layers=("norm",),
    low_rank_layers=("fc1", "fc2"),
    heat_map_stages=convolutional.heat_map_stages,
    is_rectified=False,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=4,
)
