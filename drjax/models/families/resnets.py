"""ResNets as a family, with the tensors of timm and torchvision. An architecture is a name."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.models import resnet, stages
from drjax.models.families import family
from drjax.records import Tree
from drjax.runtime import platforms

_MARK = "layer1.0.conv1.weight"
_MIN_HEAT_MAP_SIDE = 7  # The last stage's at 224 px
_TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def _take(file: family.File) -> tuple[str, Tree]:
    name, tensors, prefix = file.name, file.tensors, file.prefix
    architecture = "resnet50" if f"{prefix}layer1.0.conv3.weight" in tensors else "resnet18"
    if len(tensors[prefix + _MARK]) == resnet.ARCHITECTURES["tiny"].width:
        architecture = "tiny"  # From the SimCLR demo
    remedy = "use a whole ResNet-18 or ResNet-50"
    variables = {}
    shapes = traverse_util.flatten_dict(_shapes(architecture))
    for (collection, *layers, leaf), expected in shapes.items():
        key = prefix + _torch_name(layers, leaf)
        errors.require(key in tensors, f"{name} lacks the tensor {key}; {remedy}")
        tensor = tensors.pop(key).astype(np.float32)
        tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        errors.require(
            tensor.shape == expected.shape,
            f"{key} in {name} has the wrong shape for {architecture}; {remedy}",
        )
        variables[collection, *layers, leaf] = tensor
    for key in sorted(tensors):
        if key.endswith("num_batches_tracked"):
            del tensors[key]
        # A deeper ResNet has every tensor of a shallower one, and would load as nonsense.
        elif re.match(re.escape(prefix) + r"(layer\d|conv1|bn1)\.", key):
            raise errors.DrjaxError(
                f"{name} has the tensor {key}, which {architecture} lacks; {remedy}"
            )
    return architecture, traverse_util.unflatten_dict(variables)


def _shapes(architecture: str) -> Tree:
    def init() -> Tree:
        images, valid = jnp.zeros((1, 32, 32, 3)), jnp.ones(1, bool)
        return resnet.ResNet(architecture).init(jax.random.key(0), images, False, valid)

    with platforms.assume(platforms.STOCK):  # It is the quickest to trace.
        return jax.eval_shape(init)


def _to_tensors(variables: Tree, architecture: str) -> family.Tensors:
    return {
        _torch_name(layers, leaf): np.transpose(x, (3, 2, 0, 1)) if x.ndim == 4 else x
        for (_, *layers, leaf), x in traverse_util.flatten_dict(variables).items()
    }


def _torch_name(layers: list[str], leaf: str) -> str:
    return ".".join([*layers, ""]).replace("_", ".") + _TORCH_NAMES[leaf]


def _from_json(name: str) -> str:
    if name not in resnet.ARCHITECTURES:
        raise errors.unknown("architecture", name, resnet.ARCHITECTURES)
    return name


def _heat_map_stages(image_size: int, pooling: str) -> int:
    """Up to the last one whose map is fine enough."""
    return 1 + max(n for n in stages.ALL if image_size >= _MIN_HEAT_MAP_SIDE * 2 ** (n + 1))


def _bytes_per_image(architecture: str, image_size: int) -> int:
    return 4 * 4 * 256 * (image_size // 4) ** 2  # Four maps of ResNet-50's first stage


FAMILY = family.Family(
    name="resnet",
    architecture_type=str,
    untrained={name: name for name in resnet.ARCHITECTURES},
    marks={_MARK: ()},
    take=_take,
    to_tensors=_to_tensors,
    to_json=str,
    from_json=_from_json,
    module=resnet.ResNet,
    size_multiple=4,
    cells=lambda maps, architecture: maps,
    has_class_token=False,
    has_batch_statistics=True,
    normalization_layers=("bn", "downsample_1"),
    low_rank_layers=(),
    heat_map_stages=_heat_map_stages,
    is_rectified=True,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=16,
)
