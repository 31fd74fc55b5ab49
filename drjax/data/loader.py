"""Shuffled batches from the cache, delivered to the devices ahead of the step."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import grain
import jax
import numpy as np

from drjax import errors, records
from drjax.runtime import mesh

_DEVICE_SHARE = 0.25


class Examples(NamedTuple):
    """Photographs, as rows of the cache. Unlabelled ones have 0 for grade and domain."""

    pixels: np.ndarray
    rows: np.ndarray
    grades: np.ndarray
    domains: np.ndarray
    oedema: np.ndarray | None = None  # As in a batch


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

    Each host reads its own part of a batch. If all photographs fit on a device, they stay there.
    """
    count = batch_size * len(parts)
    padded, length = mesh.round_up(count), stop - start
    sizes = [len(part.rows) for part in parts]
    offsets = np.cumsum([0, *sizes[:-1]])
    rows = np.concatenate([part.rows for part in parts])
    grades = np.concatenate([part.grades for part in parts])
    domains = np.concatenate([part.domains for part in parts])
    oedema = parts[0].oedema  # Only grading has it, and grading has one part.
    owners = np.repeat(np.arange(len(parts)), sizes)

    def order(number: int, size: int) -> grain.MapDataset:
        shuffled = grain.MapDataset.range(size).shuffle(seed + number)
        return shuffled.repeat(math.ceil(stop * batch_size / size))

    orders = [order(number, size) for number, size in enumerate(sizes)]

    def images(at: np.ndarray) -> np.ndarray:
        if len(parts) == 1:
            return parts[0].pixels[rows[at]]
        return np.stack([parts[int(owners[x])].pixels[rows[x]] for x in at])

    shape = parts[0].pixels.shape[1:]
    # An upload pays only if photographs are drawn again.
    stays = not maps and length * count > len(rows) and len(rows) * math.prod(shape) <= _room()

    def read(step: int, places: np.ndarray) -> records.Batch:
        drawn = (divmod(int(place) % count, batch_size) for place in places)
        at = np.array([offsets[n] + orders[n][step * batch_size + x] for n, x in drawn], np.int32)
        image = at if stays else images(at)
        labels = grades[at].astype(np.int32), domains[at].astype(np.int32)
        batch = records.Batch(image, places < count, *labels, maps(image) if maps else None)
        return batch if oedema is None else batch._replace(oedema=oedema[at].astype(np.int32))

    dataset = grain.MapDataset.range(start, stop).map(
        lambda step: mesh.read_split(padded, functools.partial(read, step))
    )
    ahead = dataset.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=4))
    if not stays:
        yield from ahead
        return
    # Flat, as a TPU would pad an axis of three channels to 128.
    stored = mesh.put(images(np.arange(len(rows))).reshape(len(rows), -1), mesh.replicated())
    take = jax.jit(lambda x, at: x[at].reshape(-1, *shape), out_shardings=mesh.split())
    for batch in ahead:
        yield batch._replace(image=take(stored, batch.image))


def _room() -> float:
    """The bytes that photographs may take on each device."""
    if given := os.environ.get("DRJAX_DEVICE_DATA_GB"):
        errors.require(
            given.replace(".", "", 1).isdecimal(),
            f"DRJAX_DEVICE_DATA_GB is {given!r}; use a number",
        )
        return 1e9 * float(given)
    return _DEVICE_SHARE * mesh.memory()
