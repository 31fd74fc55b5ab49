"""EfficientNet (Tan and Le 2019) of any size, from timm or torchvision; no stochastic depth."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax import errors
from drjax.models import blocks, kernels, resnet, stages
from drjax.models.families import convolutional, family
from drjax.records import Tree

_REMEDY = "use efficientnet_b0 to efficientnet_b5 of timm, or one of torchvision's"
# Of the seven groups of blocks. The first has no expansion.
_STRIDES = 1, 2, 2, 2, 1, 2, 1
_STAGES = 1, 1, 2, 3, 3, 4, 4
_TIMM_SIGNATURE = "blocks.0.0.se.conv_reduce.weight"
_TORCHVISION_SIGNATURE = "features.1.0.block.1.fc1.weight"
# timm's names for torchvision's layers: outside the blocks, in the first group, and in the others
_OUTER = {"0.0": "conv_stem", "0.1": "bn1", "8.0": "conv_head", "8.1": "bn2"}
_PLAIN = {"0.0": "conv_dw", "0.1": "bn1", "1.fc1": "se.conv_reduce", "1.fc2": "se.conv_expand"}
_PLAIN |= {"2.0": "conv_pw", "2.1": "bn2"}
_EXPANDED = {"0.0": "conv_pw", "0.1": "bn1", "1.0": "conv_dw", "1.1": "bn2", "3.0": "conv_pwl"}
_EXPANDED |= {"2.fc1": "se.conv_reduce", "2.fc2": "se.conv_expand", "3.1": "bn3"}
# From B5 on, torchvision's BatchNorm adds 1e-3 to the variance, where ours adds 1e-5.
_BLOCKS_OF_B5, _MORE_EPSILON = 39, 1e-3 - 1e-5


class Sizes(NamedTuple):
    """Of one block."""

    group: int
    expanded: int
    side: int
    squeezed: int
    width: int


class Architecture(NamedTuple):
    stem_width: int
    blocks: tuple[Sizes, ...]
    head_width: int


class Depthwise(nn.Module):
    side: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = self.side, self.side, 1, x.shape[-1]
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        return kernels.depthwise(x, kernel.astype(x.dtype), self.stride)


class Gate(nn.Module):
    """Squeeze and excitation. Its kernels have the shape of PyTorch's 1x1 convolutions."""

    squeezed: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def dense(name: str, width: int, y: jax.Array) -> jax.Array:
            return nn.Conv(width, (1, 1), padding="VALID", name=name)(y)

        pooled = x.mean((1, 2), jnp.float32, keepdims=True)
        hidden = nn.silu(dense("conv_reduce", self.squeezed, pooled))
        return x * nn.sigmoid(dense("conv_expand", x.shape[-1], hidden)).astype(x.dtype)


class Block(nn.Module):
    sizes: Sizes
    stride: int
    head_width: int  # The last block ends with the head's convolution. For the others it is 0.
    drop_rate: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, valid: jax.Array) -> jax.Array:
        def norm(name: str, y: jax.Array) -> jax.Array:
            return resnet.BatchNorm(name=name)(y, train, valid)

        group, expanded, side, squeezed, width = self.sizes
        y = nn.silu(norm("bn1", resnet.Conv(expanded, 1, name="conv_pw")(x))) if group else x
        y = Depthwise(side, self.stride, name="conv_dw")(y)
        y = Gate(squeezed, name="se")(nn.silu(norm("bn2" if group else "bn1", y)))
        y = resnet.Conv(width, 1, name="conv_pwl" if group else "conv_pw")(y)
        y = norm("bn3" if group else "bn2", y)
        is_residual = self.stride == 1 and x.shape[-1] == width
        x = x + blocks.drop_path(y, self.drop_rate) if is_residual else y
        if self.head_width:
            x = nn.silu(norm("bn_head", resnet.Conv(self.head_width, 1, name="conv_head")(x)))
        return x


class EfficientNet(nn.Module):
    """Maps normalized images [B, H, W, 3] to the last feature map [B, H/32, W/32, C]."""

    architecture: Architecture
    training: blocks.Training = blocks.PLAIN

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool, valid: jax.Array, chosen: Sequence[int] = stages.ALL
    ) -> jax.Array:
        stem_width, sizes, head_width = self.architecture
        if 0 in chosen:
            x = resnet.Conv(stem_width, 3, 2, name="conv_stem")(x)
            x = nn.silu(resnet.BatchNorm(name="bn1")(x, train, valid))
        places, block = _places(self.architecture), self.training.block(Block, static_argnums=(2,))
        for number, (name, (group, index)) in enumerate(places.items()):
            if stages.of(name) in chosen:
                stride = _STRIDES[group] if index == 0 else 1
                ending = head_width if number == len(sizes) - 1 else 0
                rate = self.training.drop_rate(name, list(places), train)
                x = block(sizes[number], stride, ending, rate, name=name)(x, train, valid)
        return x


def _places(architecture: Architecture) -> dict[str, tuple[int, int]]:
    """Returns each block's group and its number in that group, by name and in order."""
    groups = [block.group for block in architecture.blocks]
    places = {}
    for number, group in enumerate(groups):
        in_stage = sum(_STAGES[earlier] == _STAGES[group] for earlier in groups[:number])
        places[f"layer{_STAGES[group]}_{in_stage}"] = group, groups[:number].count(group)
    return places


def _torch_name(architecture: Architecture, layers: Sequence[str]) -> str:
    if len(layers) == 1 or layers[-1].endswith("_head"):
        return layers[-1].replace("bn_head", "bn2")
    group, index = _places(architecture)[layers[0]]
    return ".".join([f"blocks.{group}.{index}", *layers[1:]])


def _layout(architecture: Architecture) -> convolutional.Layout:
    names = functools.partial(_torch_name, architecture)
    return convolutional.Layout("EfficientNet", _REMEDY, names, r"(conv_stem|blocks|bn\d)\.")


def _rename_torchvisions(file: family.File) -> None:
    pattern = re.escape(file.prefix) + r"features\.(?:(\d)\.(\d+)\.block\.)?(\d\.\w+)\.(\w+)"
    matches = [match for key in file.tensors if (match := re.fullmatch(pattern, key))]
    num_blocks = len({match.group(1, 2) for match in matches if match[1]})
    for match in matches:
        group, index, layer, leaf = match.groups()
        names = _OUTER if not group else _PLAIN if group == "1" else _EXPANDED
        errors.require(layer in names, f"{file.name} has the tensor {match[0]}; {_REMEDY}")
        block = f"blocks.{int(group) - 1}.{index}." if group else ""
        tensor = file.tensors.pop(match[0])
        if leaf == "running_var" and num_blocks >= _BLOCKS_OF_B5:
            tensor = tensor + _MORE_EPSILON
        file.tensors[f"{file.prefix}{block}{names[layer]}.{leaf}"] = tensor


def _take(file: family.File) -> tuple[Architecture, Tree]:
    def shape(key: str) -> tuple[int, ...]:
        return convolutional.shape(file, f"{key}.weight", _REMEDY)

    if file.prefix + _TORCHVISION_SIGNATURE in file.tensors:
        _rename_torchvisions(file)
    # TensorFlow's ports have the same tensors, and another padding and epsilon.
    stated = file.settings.get("architecture", "efficientnet_b")
    errors.require(stated.startswith("efficientnet_b"), f"{file.name} is {stated}; {_REMEDY}")
    blocks = []
    for group in range(len(_STRIDES)):
        for index in range(max(1, convolutional.count(file, f"blocks.{group}"))):
            name = f"blocks.{group}.{index}"
            expanded, _, side, _ = shape(f"{name}.conv_dw")
            width = shape(f"{name}.conv_pwl" if group else f"{name}.conv_pw")[0]
            blocks.append(Sizes(group, expanded, side, shape(f"{name}.se.conv_reduce")[0], width))
    architecture = Architecture(shape("conv_stem")[0], tuple(blocks), shape("conv_head")[0])
    return architecture, convolutional.take(file, EfficientNet(architecture), _layout(architecture))


def _from_json(fields: dict[str, Any]) -> Architecture:
    return Architecture(**fields)._replace(blocks=tuple(map(Sizes._make, fields["blocks"])))


def _bytes_per_image(architecture: Architecture, image_size: int) -> int:
    return 4 * 12 * architecture.stem_width * (image_size // 2) ** 2  # Four expanded maps


_TINY = Architecture(8, tuple(Sizes(n, 16 if n else 8, 3, 2, 8) for n in range(len(_STRIDES))), 32)
FAMILY = family.Family(
    name="efficientnet",
    architecture_type=Architecture,
    untrained={"tiny_efficientnet": _TINY},
    signatures={_TIMM_SIGNATURE: ("config.json",), _TORCHVISION_SIGNATURE: ()},
    take=_take,
    to_tensors=lambda variables, architecture: convolutional.to_tensors(
        variables, _layout(architecture)
    ),
    to_json=Architecture._asdict,
    from_json=_from_json,
    module=EfficientNet,
    has_batch_statistics=True,
    normalization_layers=("bn",),
    heat_map_stages=convolutional.heat_map_stages,
    is_rectified=True,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=4,
)
