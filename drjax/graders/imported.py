"""Makes a grader of others' weights: a backbone, and one linear layer as the head."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.data.images import crop
from drjax.graders import head_outputs, model
from drjax.models import classifier, families, vit, weights
from drjax.models.families import family
from drjax.screening.decision import Decision

_USUAL_SIZE = 224
_IMAGENET_CLASSES = 1000
_BATCH_NORM = "weight", "bias", "running_mean", "running_var"
_AS_BACKBONE = "to keep only the backbone, name a .safetensors file as --out"
# A regression has no probabilities, so it gets those of an error of about half a grade.
_REGRESSION_SLOPE = 4.0


def heads(tensors: family.Tensors, kind: str = "") -> list[str]:
    """Returns the names of the layers that could be a head of that kind, or of any."""
    widths = head_outputs.WIDTHS[kind] if kind else sum(head_outputs.WIDTHS.values(), ())
    return [
        key.removesuffix("weight")
        for key, tensor in tensors.items()
        if key.endswith("weight") and tensor.ndim == 2 and len(tensor) in widths
    ]


def grader(
    backbone: weights.Backbone,
    rest: family.Tensors,
    meaning: head_outputs.Meaning,
    *,
    pooling: str,
    pools_first: bool,
    image_size: int,
    origin: dict[str, Any],
) -> model.Grader:
    """`rest` is what the backbone left. All of it must find a place, or be known to be unused.

    `pooling` is `token` or `mean` where that is stated. With `pools_first`, the final normalization
    is that of the patches' mean.
    """
    architecture, member = backbone.architecture, families.of(backbone.architecture)
    kernel, bias = _head(dict(rest), meaning.kind)
    reads_token = False
    if member.has_class_token(architecture) and len(kernel) == architecture.width:
        errors.require(
            pooling or pools_first or not architecture.rotary_base,
            "a DINOv3's head may read the class token, or the patches' mean as in timm; add "
            "--pooling token or --pooling mean",
        )
        reads_token = pooling == "token" or not (pooling or pools_first)
        if not reads_token:
            kernel = np.concatenate([np.zeros_like(kernel), kernel])  # For the class token
    errors.require(
        reads_token or pooling != "token", "this head reads no class token; leave --pooling out"
    )
    if pools_first and not reads_token:
        architecture = architecture._replace(pools_first=True)
    pooling = "token" if reads_token else "mean"
    width = classifier.num_features(classifier.Classifier(architecture, pooling=pooling))
    errors.require(
        len(kernel) == width,
        f"the head reads {len(kernel)} features, and the backbone gives {width}; {_AS_BACKBONE}",
    )
    errors.require(
        image_size >= 32 and image_size % member.size_multiple == 0,
        f"--image-size is {image_size}; use 32 or more, and a multiple of {member.size_multiple}",
    )
    variables = {group: {"backbone": tree} for group, tree in backbone.variables.items()}
    variables["params"] |= _layers(kernel, bias, meaning)
    spec = model.Spec(architecture, image_size, crop.side(image_size), pooling)
    # The median grade is the number of cumulative outputs that are above a half.
    rule = "likeliest" if meaning.kind == head_outputs.SOFTMAX else "median"
    return model.Grader(spec, variables, origin, Decision(rule))


def usual_size(architecture: family.Architecture, preprocessor: Mapping[str, Any]) -> int:
    """Returns the input's side by transformers' `preprocessor_config.json`, or else 224."""
    is_cropped = preprocessor.get("do_center_crop") and "crop_size" in preprocessor
    size = preprocessor.get("crop_size" if is_cropped else "size")
    if isinstance(size, Mapping):
        size = size.get("height", size.get("shortest_edge"))
    if isinstance(size, int):
        return size
    if isinstance(architecture, vit.Architecture):
        side = architecture.grid_size * architecture.patch_size
        errors.require(
            side == _USUAL_SIZE,
            f"the positions are for {side or 'any number of'} px; give the size that it graded at "
            "as --image-size",
        )
    return _USUAL_SIZE


def _layers(kernel: np.ndarray, bias: np.ndarray, meaning: head_outputs.Meaning) -> records.Tree:
    """Returns the classifier's layers above the backbone."""
    if meaning.kind == head_outputs.SOFTMAX:
        places = np.argsort(meaning.order)
        return {"head": {"kernel": kernel[:, places], "bias": bias[places]}}
    count = records.NUM_GRADES - 1
    if meaning.kind == head_outputs.REGRESSION:
        kernel = _REGRESSION_SLOPE * np.repeat(kernel, count, 1)
        bias = _REGRESSION_SLOPE * (bias - np.array(meaning.cuts, np.float32))
    # Of five cumulative outputs, the first says "at least grade 0", which always holds.
    cumulative = {"kernel": kernel[:, -count:], "bias": bias[-count:]}
    identity = np.eye(records.NUM_GRADES, dtype=np.float32)
    return {
        classifier.CUMULATIVE: cumulative,
        "head": {"kernel": identity, "bias": 0 * identity[0]},
    }


def _head(rest: family.Tensors, kind: str) -> tuple[np.ndarray, np.ndarray]:
    widths = " or ".join(map(str, head_outputs.WIDTHS[kind]))
    errors.require(
        heads(rest, kind), f"no layer has {widths} outputs, as a {kind} head does; check --outputs"
    )
    name, *others = heads(rest, kind)
    if others:
        raise errors.DrjaxError(
            f"both {name}weight and {others[0]}weight could be the head; leave one out with "
            f"--ignore, or {_AS_BACKBONE}"
        )
    kernel = rest.pop(f"{name}weight").T
    bias = rest.pop(f"{name}bias", np.zeros(kernel.shape[1], np.float32))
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
            f"say what it computes; if grading does not use it, add --ignore {unplaced[0]}, or "
            f"{_AS_BACKBONE}"
        )
    return kernel, bias


def _is_unused(key: str, tensor: np.ndarray) -> bool:
    """Returns whether it is left over from pretraining, or a number that the script kept."""
    is_last_layer = re.search(r"(^|\.)(head|head_dist|fc|classifier(\.1)?)\.(weight|bias)$", key)
    is_imagenet_head = is_last_layer and tensor.shape[:1] == (_IMAGENET_CLASSES,)
    return bool(is_imagenet_head) or key.endswith("mask_token") or tensor.ndim == 0
