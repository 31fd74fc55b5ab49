"""Shuffled batches from the cache, delivered to the devices ahead of the step."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import grain
import jax
import numpy as np

from drjax import mesh, records


class Examples(NamedTuple):
    """Photographs, as rows of the cache. Unlabelled ones have 0 for grade and domain."""

    pixels: np.ndarray
    rows: np.ndarray
    grades: np.ndarray
    domains: np.ndarray


def batches(
    parts: Sequence[Examples],
    batch_size: int,
    seed: int,
    start: int,
    stop: int,
    maps: Callable[[Any], np.ndarray] | None = None,
) -> Iterator[records.Batch]:
    """The batches of steps `start` to `stop`, drawn without replacement, epoch after epoch.

    A batch depends only on the seed and its step, so the step is all that a resumed run
    needs. It has `batch_size` photographs of each part, then any padding that the devices
    need. One that ends an epoch is filled from the next. `maps` gives a batch's from its images.
    """
    count = batch_size * len(parts)
    padded = np.arange(mesh.round_up(count))

    def order(number: int, size: int) -> grain.MapDataset:
        shuffled = grain.MapDataset.range(size).shuffle(seed + number)
        return shuffled.repeat(math.ceil(stop * batch_size / size)).batch(batch_size)

    orders = [order(number, len(part.rows)) for number, part in enumerate(parts)]

    def fetch(step: int) -> records.Batch:
        drawn = [(part, order[step]) for part, order in zip(parts, orders, strict=True)]
        columns = [(x.pixels[x.rows[at]], x.grades[at], x.domains[at]) for x, at in drawn]
        image, grade, domain = (
            np.concatenate(x)[padded % count] for x in zip(*columns, strict=True)
        )
        batch = records.Batch(
            image,
            padded < count,
            grade.astype(np.int32),
            domain.astype(np.int32),
            maps and maps(image),
        )
        return jax.device_put(batch, mesh.split())

    dataset = grain.MapDataset.range(start, stop).map(fetch)
    yield from dataset.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=4))
