"""ConvNeXt (Liu et al. 2022) and V2 (Woo et al. 2023), with the tensors of timm or transformers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax import errors
from drjax.models import blocks, kernels, stages, vit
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
    "grn": "stages.{stage}.blocks.{block}.mlp.grn",
    "norm_head": "head.norm",
}
_TRANSFORMERS_SIGNATURE = "encoder.stages.0.layers.0.dwconv.weight"
# From the names of transformers to those of timm, in order
_RENAMED = {
    r"^embeddings\.patch_embeddings": "stem.0",
    r"^embeddings\.layernorm": "stem.1",
    r"^layernorm": "head.norm",
    r"^encoder\.": "",
    r"\.downsampling_layer": ".downsample",
    r"\.layers\.": ".blocks.",
    r"\.dwconv": ".conv_dw",
    r"\.layernorm": ".norm",
    r"\.pwconv(\d)": r".mlp.fc\1",
    r"\.grn": ".mlp.grn",
    r"\.layer_scale_parameter": ".gamma",
}


class Architecture(NamedTuple):
    depths: tuple[int, ...]  # Blocks in each of the four stages
    widths: tuple[int, ...]
    is_v2: bool = False  # V2 has a global response normalization in place of the learned scale.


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


class ResponseNorm(nn.Module):
    """V2's global response normalization, which weighs each channel by its share of the energy."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.zeros, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        y = x.astype(jnp.float32)
        # The floor keeps the gradient finite where a channel is all zero.
        energy = jnp.sqrt(jnp.maximum((y * y).sum((1, 2), keepdims=True), 1e-30))
        share = energy / (energy.mean(-1, keepdims=True) + _EPSILON)
        return (y + y * share * scale + bias).astype(x.dtype)


class Block(nn.Module):
    width: int
    halves: bool  # The first block of a later stage halves the map.
    is_last: bool
    is_v2: bool
    drop_rate: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.halves:
            x = Patches(self.width, 2, name="downsample")(_norm("norm_down", x))
        y = _norm("norm", Depthwise(name="conv_dw")(x))
        y = kernels.gelu(vit.Linear(4 * self.width, name="fc1")(y))
        if self.is_v2:
            y = vit.Linear(self.width, name="fc2")(ResponseNorm(name="grn")(y))
        else:
            gamma = self.param("gamma", nn.initializers.constant(1e-6), (self.width,))
            y = vit.Linear(self.width, name="fc2")(y) * gamma.astype(x.dtype)
        x += blocks.drop_path(y, self.drop_rate)
        if self.is_last:
            pooled = x.mean((1, 2), jnp.float32, keepdims=True)
            x = vit.PooledNorm(_EPSILON, name="norm_head")(x, pooled)
        return x


class ConvNeXt(nn.Module):
    """Maps normalized images [B, S, S, 3] to the last feature map [B, S/32, S/32, C]."""

    architecture: Architecture
    training: blocks.Training = blocks.PLAIN

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool, valid: jax.Array, chosen: Sequence[int] = stages.ALL
    ) -> jax.Array:
        del valid  # No image depends on another.
        depths, widths, is_v2 = self.architecture
        if 0 in chosen:
            x = _norm("norm_stem", Patches(widths[0], 4, name="stem")(x))
        names, block = blocks.names(depths), self.training.block(Block)
        for name in names:
            stage, number = stages.place(name)
            if stage in chosen:
                x = block(
                    width=widths[stage - 1],
                    halves=stage > 1 and number == 0,
                    is_last=name == names[-1],
                    is_v2=is_v2,
                    drop_rate=self.training.drop_rate(name, names, train),
                    name=name,
                )(x)
        return x


def _norm(name: str, x: jax.Array) -> jax.Array:
    return nn.LayerNorm(_EPSILON, x.dtype, use_fast_variance=False, name=name)(x)


def _torch_name(layers: Sequence[str]) -> str:
    stage, block = stages.place(layers[0])
    name = _TORCH_NAMES.get(layers[-1], "stages.{stage}.blocks.{block}")  # The latter has `gamma`.
    return name.format(stage=stage - 1, block=block)


_LAYOUT = convolutional.Layout("ConvNeXt", _REMEDY, _torch_name, r"(stem|stages|norm_pre)\.")


def _take(file: family.File) -> tuple[Architecture, Tree]:
    if file.prefix + _TRANSFORMERS_SIGNATURE in file.tensors:
        _rename(file)
    groups = [f"stages.{number}.blocks" for number in range(stages.LAST)]
    architecture = Architecture(
        depths=tuple(convolutional.count(file, group) for group in groups),
        widths=tuple(
            convolutional.shape(file, f"{group}.0.norm.weight", _REMEDY)[0] for group in groups
        ),
        is_v2=f"{file.prefix}{groups[0]}.0.mlp.grn.weight" in file.tensors,
    )
    return architecture, convolutional.take(file, ConvNeXt(architecture), _LAYOUT)


def _rename(file: family.File) -> None:
    errors.require(
        file.settings.get("hidden_act", "gelu") == "gelu", f"{file.name} lacks GELU; {_REMEDY}"
    )
    convolutional.rename(file, _RENAMED)
    for key, tensor in file.tensors.items():
        if ".grn." in key:
            file.tensors[key] = tensor.ravel()


def _from_json(fields: Mapping[str, Any]) -> Architecture:
    is_v2 = fields.get("is_v2", False)  # Models of version 4 lack it.
    return Architecture(tuple(fields["depths"]), tuple(fields["widths"]), is_v2)


def _bytes_per_image(architecture: Architecture, image_size: int) -> int:
    return 4 * 10 * architecture.widths[0] * (image_size // 4) ** 2  # One block of the first stage


FAMILY = family.Family(
    name="convnext",
    architecture_type=Architecture,
    untrained={"tiny_convnext": Architecture((1, 1, 1, 1), (8, 16, 32, 64))},
    signatures={
        "stages.0.blocks.0.conv_dw.weight": ("config.json",),
        _TRANSFORMERS_SIGNATURE: ("config.json", "preprocessor_config.json"),
    },
    take=_take,
    to_tensors=lambda variables, architecture: convolutional.to_tensors(variables, _LAYOUT),
    to_json=Architecture._asdict,
    from_json=_from_json,
    module=ConvNeXt,
    has_batch_statistics=False,
    normalization_layers=("norm",),
    low_rank_layers=("fc1", "fc2"),
    heat_map_stages=convolutional.heat_map_stages,
    is_rectified=False,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=4,
)
