"""A compiled function over any number of items, in batches of one shape."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from drjax import mesh
from drjax.models import classifier
from drjax.records import Tree


def size(architecture: classifier.Architecture, local: bool = False) -> int:
    """One image has tokens enough to keep a CPU busy, and padding would waste seconds."""
    is_single = mesh.on_cpu() and not isinstance(architecture, str)
    return (1 if is_single else 16) * mesh.split(local).num_devices


def each(
    function: Callable[[Any], Tree],
    items: Iterable[np.ndarray],
    architecture: classifier.Architecture,
    local: bool = False,
) -> list[Tree]:
    """The function's results, batch by batch, without those of the padding.

    All hosts share the work, unless it is `local`.
    """
    count, stream = size(architecture, local), iter(items)
    results: list[Tree] = []
    running: list[tuple[Tree, int]] = []

    def finish(values: Tree, length: int) -> None:
        results.append(jax.tree.map(lambda x: x[:length].copy(), mesh.get(values)))

    while batch := list(itertools.islice(stream, count)):
        padded = mesh.read_split(count, functools.partial(_stack, batch), local)
        running.append((function(padded), len(batch)))
        if len(running) > 1:  # Keeps one batch in flight, and no more.
            finish(*running.pop(0))
    for last in running:
        finish(*last)
    return results


def _stack(batch: list[np.ndarray], places: np.ndarray) -> np.ndarray:
    return np.stack([batch[place] for place in places.clip(max=len(batch) - 1)])


def join(results: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)
