"""A compiled function over any number of items, in batches of one shape."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from drjax import mesh
from drjax.models import classifier
from drjax.records import Tree


def size(architecture: classifier.Architecture) -> int:
    """One image has tokens enough to keep a CPU busy, and padding would waste seconds."""
    is_single = mesh.on_cpu() and not isinstance(architecture, str)
    return (1 if is_single else 16) * jax.device_count()


def each(
    function: Callable[[Any], Tree],
    items: Iterable[np.ndarray],
    architecture: classifier.Architecture,
) -> list[Tree]:
    """The function's results, batch by batch, without those of the padding."""
    count, stream = size(architecture), iter(items)
    results: list[Tree] = []
    running: list[tuple[Tree, int]] = []

    def finish(values: Tree, length: int) -> None:
        results.append(jax.tree.map(lambda x: np.array(x)[:length], values))

    while batch := list(itertools.islice(stream, count)):
        padded = np.stack(batch + batch[-1:] * (count - len(batch)))
        running.append((function(jax.device_put(padded, mesh.split())), len(batch)))
        if len(running) > 1:  # Keeps one batch in flight, and no more.
            finish(*running.pop(0))
    for last in running:
        finish(*last)
    return results


def join(results: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)
