"""What the convolutional families share: PyTorch's tensors, and the sizes of their maps."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.models import imagenet, stages
from drjax.models.families import family
from drjax.records import Tree
from drjax.runtime import platforms

_MIN_HEAT_MAP_SIDE = 7  # The last stage's at 224 px
_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class Layout(NamedTuple):
    """How one architecture lies in a file."""

    title: str  # For messages
    remedy: str
    torch_name: Callable[[Sequence[str]], str]  # Of the layer at a path of our module
    own_names: str  # A pattern for the start of every name that belongs to the backbone


def take(file: family.File, module: nn.Module, layout: Layout) -> Tree:
    """Moves the module's variables out of the file, where none of its kind may remain."""
    name, tensors, prefix = file.name, file.tensors, file.prefix
    _require_imagenet_pixels(file)
    variables = {}
    for path, expected in traverse_util.flatten_dict(_shapes(module)).items():
        key = prefix + _key(path, layout)
        errors.require(key in tensors, f"{name} lacks the tensor {key}; {layout.remedy}")
        tensor = tensors.pop(key).astype(np.float32)
        if expected.ndim == 2 and tensor.shape[2:] == (1, 1):  # A 1x1 convolution, used as dense
            tensor = tensor[:, :, 0, 0]
        tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
        errors.require(
            tensor.shape == expected.shape,
            f"{key} in {name} has the wrong shape for {layout.title}; {layout.remedy}",
        )
        variables[path] = tensor
    for key in sorted(tensors):
        if key.endswith("num_batches_tracked"):
            del tensors[key]
        # A deeper network has every tensor of a shallower one, and would load as nonsense.
        elif re.match(re.escape(prefix) + layout.own_names, key):
            raise errors.DrjaxError(
                f"{name} has the tensor {key}, which {layout.title} lacks; {layout.remedy}"
            )
    return traverse_util.unflatten_dict(variables)


def rename(file: family.File, replacements: Mapping[str, str]) -> None:
    """Gives the backbone's tensors other names, as `family.renamed` does."""
    for key in [key for key in file.tensors if key.startswith(file.prefix)]:
        name = family.renamed(key.removeprefix(file.prefix), replacements)
        file.tensors[file.prefix + name] = file.tensors.pop(key)


def to_tensors(variables: Tree, layout: Layout) -> family.Tensors:
    return {
        _key(path, layout): np.transpose(tensor, (3, 2, 0, 1) if tensor.ndim == 4 else None)
        for path, tensor in traverse_util.flatten_dict(variables).items()
    }


def shape(file: family.File, key: str, remedy: str) -> tuple[int, ...]:
    key = file.prefix + key
    errors.require(key in file.tensors, f"{file.name} lacks the tensor {key}; {remedy}")
    return file.tensors[key].shape


def count(file: family.File, group: str) -> int:
    """Returns the number of blocks whose names are the group's, and then a number."""
    pattern = re.compile(re.escape(f"{file.prefix}{group}.") + r"(\d+)\.")
    return len({match[1] for key in file.tensors if (match := pattern.match(key))})


def heat_map_stages(image_size: int, pooling: str) -> int:
    """Returns the number of stages up to the last one whose map is fine enough."""
    return 1 + max(n for n in stages.ALL if image_size >= _MIN_HEAT_MAP_SIDE * 2 ** (n + 1))


def _key(path: Sequence[str], layout: Layout) -> str:
    _, *layers, leaf = path
    return f"{layout.torch_name(layers)}.{_LEAVES.get(leaf, leaf)}"


def _shapes(module: nn.Module) -> Tree:
    def init() -> Tree:
        return module.init(jax.random.key(0), jnp.zeros((1, 32, 32, 3)), False, jnp.ones(1, bool))

    with platforms.assume(platforms.STOCK):  # It is the quickest to trace.
        return jax.eval_shape(init)


def _require_imagenet_pixels(file: family.File) -> None:
    mean, std = family.pixel_statistics(file.settings)
    errors.require(
        np.allclose(mean, imagenet.MEAN) and np.allclose(std, imagenet.STD),
        f"{file.name} takes pixels that are not normalized as for ImageNet; use other weights",
    )
