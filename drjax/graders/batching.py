"""A compiled function over any number of items, in batches of one shape."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from drjax.models import families
from drjax.models.families import family
from drjax.records import Tree
from drjax.runtime import batches, mesh

_MEMORY_SHARE = 1 / 8  # Validation runs beside the training state and photographs.
_MAX_PER_DEVICE = 256


def size(architecture: family.Architecture, image_size: int, local: bool = False) -> int:
    """Returns the images in a batch, over the devices of all hosts or of this one.

    An accelerator takes the largest power of two that fits a share of its memory.
    """
    num_devices, memory = mesh.split(local).num_devices, mesh.memory()
    member = families.of(architecture)
    if not memory:
        return member.cpu_batch_size * num_devices
    fitting = _MEMORY_SHARE * memory / member.bytes_per_image(architecture, image_size)
    return 2 ** int(math.log2(min(max(fitting, 1), _MAX_PER_DEVICE))) * num_devices


def each(
    function: Callable[[Any], Tree], items: Iterable[np.ndarray], count: int, local: bool = False
) -> Iterator[Tree]:
    """Yields the function's results for batches of `count`, without those of the padding.

    All hosts share the work, unless it is `local`.
    """
    running: list[tuple[Tree, int]] = []

    def finish(values: Tree, length: int) -> Tree:
        return jax.tree.map(lambda leaf: leaf[:length].copy(), mesh.get(values))

    for number, batch in enumerate(batches.of(items, count)):
        if number == 0 and mesh.memory():  # One visit should not cost an accelerator a whole batch.
            count = min(count, _fitting(len(batch), mesh.split(local).num_devices))
        padded = mesh.read_split(count, functools.partial(_stack, batch), local)
        running.append((function(padded), len(batch)))
        if len(running) > 1:  # Keeps one batch in flight, and no more.
            yield finish(*running.pop(0))
    for last in running:
        yield finish(*last)


def _fitting(length: int, num_devices: int) -> int:
    """Returns the least of a few sizes that holds so many, as each size is compiled."""
    count = num_devices
    while count < length:
        count *= 4
    return count


def _stack(batch: list[np.ndarray], places: np.ndarray) -> np.ndarray:
    return np.stack([batch[place] for place in places.clip(max=len(batch) - 1)])


def join(results: Iterable[Tree]) -> Tree:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)
