"""Between a ResNet's variables and the tensors of timm or torchvision."""

import re

import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.models import classifier, resnet
from drjax.records import Tree

MARK = "layer1.0.conv1.weight"  # The end of one name in every ResNet's file
_TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def take(tensors: dict[str, np.ndarray], prefix: str, name: str) -> tuple[str, Tree]:
    """The architecture and the backbone's variables, which it removes from `tensors`."""
    architecture = "resnet50" if f"{prefix}layer1.0.conv3.weight" in tensors else "resnet18"
    if len(tensors[prefix + MARK]) == resnet.ARCHITECTURES["tiny"].width:
        architecture = "tiny"  # From the SimCLR demo
    remedy = "use a whole ResNet-18 or ResNet-50"
    variables = {}
    shapes = traverse_util.flatten_dict(classifier.variable_shapes(architecture))
    for (collection, part, *layers, leaf), expected in shapes.items():
        if part != "backbone":
            continue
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


def to_tensors(variables: Tree) -> dict[str, np.ndarray]:
    return {
        _torch_name(layers, leaf): np.transpose(x, (3, 2, 0, 1)) if x.ndim == 4 else x
        for (_, part, *layers, leaf), x in traverse_util.flatten_dict(variables).items()
        if part == "backbone"
    }


def _torch_name(layers: list[str], leaf: str) -> str:
    return ".".join([*layers, ""]).replace("_", ".") + _TORCH_NAMES[leaf]
