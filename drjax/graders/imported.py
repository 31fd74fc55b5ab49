"""Makes a grader of others' weights: a backbone, and a linear head for five grades.

PyTorch's `ImageFolder` numbers classes alphabetically, which puts Moderate second and No_DR third.
So the order is taken from names, and never assumed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.data.images import crop
from drjax.data.labels import grades
from drjax.graders import model
from drjax.models import classifier, families, vit, weights
from drjax.models.families import family

_USUAL_SIZE = 224
_IMAGENET_CLASSES = 1000
_BATCH_NORM = "weight", "bias", "running_mean", "running_var"
_AS_BACKBONE = "to keep only the backbone, name a .safetensors file as --out"
_KIND, _NUMBER = "(class|label|categor|target|grade)(es|s|y|ies)?", "(idx|index|indices|id)"
_BY_NUMBER = re.compile(f"{_NUMBER}(to|2){_KIND}(names?)?")
_NAMES = re.compile(f"{_KIND}(names?|labels|list|order|map|mapping|(to|2)?{_NUMBER})?")
_REMEDY = (
    "give the head's outputs in their order, as --classes 0,1,2,3,4, or for folders sorted by name "
    "such as --classes Mild,Moderate,No_DR,Proliferate_DR,Severe"
)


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
        raise unknown_class_order(origin["backbone"])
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


def class_order(records_beside: Mapping[str, Any], stated: str, source: object) -> list[int] | None:
    """Returns each output's grade, by the `stated` names or by those kept beside the weights.

    `records_beside` has those by their dotted keys. None if nothing names the classes.
    """
    if stated:
        order = _grades([name.strip() for name in stated.split(",")])
        errors.require(order, f"--classes {stated} does not name each grade once; {_REMEDY}")
        return order
    listed = dict(_listed(records_beside))
    orders = {key: order for key, names in listed.items() if (order := _grades(names))}
    errors.require(
        len(set(map(tuple, orders.values()))) < 2,
        f"{source} orders its classes in two ways ({' and '.join(orders)}); {_REMEDY}",
    )
    for key, names in listed.items():
        errors.require(
            key in orders,
            f"{source} has the classes {', '.join(names)}, which are not the five grades; "
            + _REMEDY,
        )
    return next(iter(orders.values()), None)


def unknown_class_order(source: object) -> errors.DrjaxError:
    return errors.DrjaxError(f"{source} does not name its classes; {_REMEDY}")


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


def _grades(names: Sequence[str]) -> list[int] | None:
    order = [grade for name in names if (grade := grades.parse(name)) is not None]
    is_whole = len(order) == len(names) and sorted(order) == list(range(records.NUM_GRADES))
    return order if is_whole else None


def _listed(records_beside: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Yields each list of five classes, in the order of the outputs."""
    for key, value in records_beside.items():
        name = re.sub(r"[\W_]", "", key.rpartition(".")[2].lower())
        is_by_number = bool(_BY_NUMBER.fullmatch(name))
        if not (is_by_number or _NAMES.fullmatch(name)):
            continue
        if isinstance(value, Mapping):
            pairs = {str(a): str(b) for a, b in value.items()}
            if not is_by_number and all(map(str.isdigit, pairs.values())):
                pairs = {number: own for own, number in pairs.items()}
            value = [pairs.get(str(number)) for number in range(len(pairs))]
        if isinstance(value, list | tuple) and len(value) == records.NUM_GRADES:
            yield key, list(map(str, value))
