"""All that the rest of drjax needs to know of a family of backbones."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from drjax.models import blocks, imagenet
from drjax.records import Tree

Architecture = Any  # One member of a family: a hashable value of the family's `architecture_type`
Tensors = dict[str, np.ndarray]


class File(NamedTuple):
    """A file of pretrained weights, in which a family has found one of its signatures."""

    name: str  # For messages
    tensors: Tensors
    prefix: str  # Of the backbone's names
    settings: Mapping[str, Any]  # From the JSON files beside it, and from drjax's own tensors
    depth: int  # The blocks to keep, or 0 for all


class Family(NamedTuple):
    name: str  # As stored in `model.json`
    architecture_type: type
    untrained: Mapping[str, Architecture]  # For `random:NAME`

    # Recognizing and loading
    # For each layout, the name of a tensor that identifies it, and the JSON files to read
    signatures: Mapping[str, tuple[str, ...]]
    take: Callable[[File], tuple[Architecture, Tree]]  # It removes the tensors that it reads.

    # Storing
    to_tensors: Callable[[Tree, Architecture], Tensors]  # From variables, for `take`
    to_json: Callable[[Architecture], Any]
    from_json: Callable[[Any], Architecture]

    # Building. The module is called with `(x, train, valid, stages)`, and gives the maps. Its
    # layers are named as `drjax.models.stages` says.
    module: Callable[[Architecture, blocks.Training], nn.Module]
    has_batch_statistics: bool  # Then an image's maps depend on its batch, in training.
    normalization_layers: tuple[str, ...]  # How their names start

    # Using
    heat_map_stages: Callable[[int, str], int]  # Those below Grad-CAM, by image size and pooling
    is_rectified: bool  # Whether zero in a map means that nothing is there
    bytes_per_image: Callable[[Architecture, int], int]  # Of float32 activations alive at once
    cpu_batch_size: int

    # Most families leave these as they are.
    size_multiple: int = 1  # The input's side must be a multiple of it.
    # Whether there is one, which is then the first of the maps
    has_class_token: Callable[[Architecture], bool] = lambda _: False
    low_rank_layers: tuple[str, ...] = ()  # Those that can take low-rank factors
    # From the maps to their part that is [B, H, W, C]
    cells: Callable[[jax.Array, Architecture], jax.Array] = lambda maps, _: maps
    # From values for the `cells` to a map that covers the image, with a number for any gaps
    in_place: Callable[[jax.Array, Architecture, float], jax.Array] = lambda values, *_: values


def renamed(key: str, replacements: Mapping[str, str]) -> str:
    """Returns a tensor's name with each pattern replaced, in order."""
    for pattern, replacement in replacements.items():
        key = re.sub(pattern, replacement, key)
    return key


def pixel_statistics(settings: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the deviation by which a file's pixels are normalized."""
    timm = settings.get("pretrained_cfg", {})
    mean = settings.get("image_mean", timm.get("mean", imagenet.MEAN))
    return np.array(mean), np.array(settings.get("image_std", timm.get("std", imagenet.STD)))
