"""Makes a grader of others' weights: a backbone, and a linear head for five grades."""

import re
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.data.images import crop
from drjax.graders import class_order, model
from drjax.models import classifier, families, vit, weights
from drjax.models.families import family

_USUAL_SIZE = 224
_IMAGENET_CLASSES = 1000
_BATCH_NORM = "weight", "bias", "running_mean", "running_var"
_AS_BACKBONE = "to keep only the backbone, name a .safetensors file as --out"


def heads(tensors: family.Tensors) -> list[str]:
    """Returns the names of the layers that give five numbers."""
    return [
        key.removesuffix("weight")
        for key, tensor in tensors.items()
        if key.endswith("weight") and tensor.ndim == 2 and len(tensor) == records.NUM_GRADES
    ]


def grader(
    backbone: weights.Backbone,
    rest: family.Tensors,
    pools_first: bool,
    order: list[int] | None,
    image_size: int | None,
    origin: dict[str, Any],
) -> model.Grader:
    """`rest` is what the backbone left. All of it must find a place, or be known to be unused.

    `order` has the grade of each of the head's outputs, if that is known.
    """
    architecture = backbone.architecture
    kernel, bias = _head(dict(rest))
    if order:
        kernel, bias = kernel[:, np.argsort(order)], bias[np.argsort(order)]
    elif np.ptp(kernel, 1).any() or np.ptp(bias):  # Five equal outputs have no order.
        raise class_order.unknown(origin["backbone"])
    member = families.of(architecture)
    pooling = "mean"
    if member.has_class_token and len(kernel) == architecture.width:
        if pools_first:
            architecture = architecture._replace(pools_first=True)
            kernel = np.concatenate([np.zeros_like(kernel), kernel])  # For the class token
        else:
            pooling = "token"
    shapes = classifier.variable_shapes(classifier.Classifier(architecture, pooling=pooling))
    width = shapes["params"]["head"]["kernel"].shape[0]
    errors.require(
        len(kernel) == width,
        f"the head reads {len(kernel)} features, and the backbone gives {width}; {_AS_BACKBONE}",
    )
    size = image_size or _usual_size(architecture)
    errors.require(
        size >= 32 and size % member.size_multiple == 0,
        f"--image-size is {size}; use 32 or more, and a multiple of {member.size_multiple}",
    )
    variables = {group: {"backbone": tree} for group, tree in backbone.variables.items()}
    variables["params"]["head"] = {"kernel": kernel, "bias": bias}
    return model.Grader(model.Spec(architecture, size, crop.side(size), pooling), variables, origin)


def _head(rest: family.Tensors) -> tuple[np.ndarray, np.ndarray]:
    name, *others = heads(rest)
    if others:
        raise errors.DrjaxError(
            f"both {name}weight and {others[0]}weight could be the head; choose one with --part, "
            f"or {_AS_BACKBONE}"
        )
    kernel = rest.pop(f"{name}weight").T
    bias = rest.pop(f"{name}bias", np.zeros(records.NUM_GRADES, np.float32))
    # GUES's graders have a BatchNorm before the head. It is linear, so the head takes it in.
    for key in [key for key in rest if key.endswith("bottleneck.running_var")][:1]:
        names = [key.replace("running_var", part) for part in _BATCH_NORM]
        if all(part in rest and rest[part].shape == (len(kernel),) for part in names):
            scale, shift, mean, variance = map(rest.pop, names)
            scale = scale / np.sqrt(variance + 1e-5)
            kernel, bias = kernel * scale[:, None], bias + (shift - mean * scale) @ kernel
    unplaced = [key for key, tensor in rest.items() if not _is_unused(key, tensor)]
    if unplaced:
        raise errors.DrjaxError(
            f"{unplaced[0]} is no part of the backbone or of a linear head, and the weights do not "
            f"say what it computes; {_AS_BACKBONE}"
        )
    return kernel, bias


def _is_unused(key: str, tensor: np.ndarray) -> bool:
    """Returns whether it is left over from pretraining, or a number that the script kept."""
    is_last_layer = re.search(r"(^|\.)(head|head_dist|fc|classifier(\.1)?)\.(weight|bias)$", key)
    is_imagenet_head = is_last_layer and tensor.shape[:1] == (_IMAGENET_CLASSES,)
    return bool(is_imagenet_head) or key.endswith("mask_token") or tensor.ndim == 0


def _usual_size(architecture: family.Architecture) -> int:
    if isinstance(architecture, vit.Architecture):
        side = architecture.grid_size * architecture.patch_size
        errors.require(
            side == _USUAL_SIZE,
            f"the positions are for {side} px; give the size that it graded at as --image-size",
        )
    return _USUAL_SIZE
