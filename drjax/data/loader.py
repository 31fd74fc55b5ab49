"""Shuffled batches from the cache, delivered to the devices ahead of the step."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import grain
import jax
import numpy as np

from drjax import errors, records
from drjax.runtime import mesh

_DEVICE_SHARE = 0.25
POOLED = "pooled"  # The sampler that draws all photographs equally often
Batches = Callable[[int, int], Iterator[records.Batch]]  # Those from one step up to another
Maps = Callable[[np.ndarray, int, np.ndarray], np.ndarray]  # For images, their step and places


class Examples(NamedTuple):
    """Photographs, as rows of the cache. Unlabelled ones have 0 for grade and domain."""

    pixels: np.ndarray
    rows: np.ndarray
    grades: np.ndarray
    domains: np.ndarray
    oedema: np.ndarray | None = None  # As in a batch
    teacher: np.ndarray | None = None  # As in a batch


def batches(
    parts: Sequence[Examples],
    batch_size: int,
    seed: int,
    start: int,
    stop: int,
    maps: Maps | None = None,
    sampler: str = POOLED,
) -> Iterator[records.Batch]:
    """Yields the batches of steps `start` to `stop`, drawn without replacement, epoch after epoch.

    A batch depends only on the seed and its step, so the step is all that a resumed run
    needs. It has `batch_size` photographs of each part, then any padding that the devices
    need. One that ends an epoch is filled from the next. `maps` gives a batch's from its images.
    With the `sampler` `domain` or `grade`, each of those has an equal share of a batch.

    Each host reads its own part of a batch. If all photographs fit on a device, they stay there.
    """
    count = batch_size * len(parts)
    padded, length = mesh.round_up(count), stop - start
    sizes = [len(part.rows) for part in parts]
    offsets = np.cumsum([0, *sizes[:-1]])
    rows = np.concatenate([part.rows for part in parts])
    grades = np.concatenate([part.grades for part in parts])
    domains = np.concatenate([part.domains for part in parts])
    oedema, teacher = parts[0].oedema, parts[0].teacher  # Only grading, with one part, has them.
    owners = np.repeat(np.arange(len(parts)), sizes)

    orders = [
        _order(_groups(part, sampler), batch_size, stop, seed + number)
        for number, part in enumerate(parts)
    ]

    def images(at: np.ndarray) -> np.ndarray:
        if len(parts) == 1:
            return parts[0].pixels[rows[at]]
        return np.stack([parts[int(owners[place])].pixels[rows[place]] for place in at])

    shape = parts[0].pixels.shape[1:]
    # An upload pays only if photographs are drawn again.
    stays = not maps and length * count > len(rows) and len(rows) * math.prod(shape) <= _room()

    def read(step: int, places: np.ndarray) -> records.Batch:
        drawn = (divmod(int(place) % count, batch_size) for place in places)
        at = np.array([offsets[n] + orders[n](step, slot) for n, slot in drawn], np.int32)
        image = at if stays else images(at)
        labels = grades[at].astype(np.int32), domains[at].astype(np.int32)
        stored = maps(image, step, places) if maps else None
        return records.Batch(
            image,
            places < count,
            *labels,
            maps=stored,
            oedema=None if oedema is None else oedema[at].astype(np.int32),
            teacher=None if teacher is None else teacher[at],
        )

    dataset = grain.MapDataset.range(start, stop).map(
        lambda step: mesh.read_split(padded, functools.partial(read, step))
    )
    ahead = dataset.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=4))
    if not stays:
        yield from ahead
        return
    # Flat, as a TPU would pad an axis of three channels to 128.
    stored = mesh.put(images(np.arange(len(rows))).reshape(len(rows), -1), mesh.replicated())
    take = jax.jit(lambda pixels, at: pixels[at].reshape(-1, *shape), out_shardings=mesh.split())
    for batch in ahead:
        yield batch._replace(image=take(stored, batch.image))


def with_unlabelled(labelled: Batches, others: Examples, batch_size: int, seed: int) -> Batches:
    """Adds so many of the `others` to each batch."""

    def joined(start: int, stop: int) -> Iterator[records.Batch]:
        # With the same seed, a pool of the training photographs would repeat their order.
        drawn = batches([others], batch_size, seed + 1, start, stop)
        for batch, other in zip(labelled(start, stop), drawn, strict=True):
            unlabelled = records.Batch(other.image, other.valid, teacher=other.teacher)
            yield batch._replace(unlabelled=unlabelled)

    return joined


def counts_as_drawn(examples: Examples, sampler: str) -> np.ndarray:
    """Counts the photographs of each domain and grade that are drawn in an epoch: [domains, 5]."""
    groups = _groups(examples, sampler)
    draws = np.empty(len(examples.rows))
    for members in groups:
        draws[members] = len(draws) / len(groups) / len(members)
    counts = np.zeros((examples.domains.max() + 1, records.NUM_GRADES))
    np.add.at(counts, (examples.domains, examples.grades), draws)
    return counts


def _groups(examples: Examples, sampler: str) -> list[np.ndarray]:
    """Returns the places of the photographs in each of the groups that share a batch equally."""
    labels = {POOLED: 0 * examples.rows, "domain": examples.domains, "grade": examples.grades}
    return [np.flatnonzero(labels[sampler] == label) for label in np.unique(labels[sampler])]


def _order(
    groups: Sequence[np.ndarray], batch_size: int, stop: int, seed: int
) -> Callable[[int, int], int]:
    """Maps a step and a place in its batch to a photograph. The groups take turns."""
    epochs = [
        grain.MapDataset.range(len(members))
        .shuffle((seed + 2**20 * number) % 2**32)
        .repeat(math.ceil(stop * batch_size / len(members)))
        for number, members in enumerate(groups)
    ]

    @functools.lru_cache(8)
    def places(step: int) -> np.ndarray:
        """Methods pair neighbours in a batch, so the turns must not show in its order."""
        if len(groups) == 1:
            return np.arange(batch_size)
        return np.random.default_rng([seed, step]).permutation(batch_size)

    def draw(step: int, place: int) -> int:
        turn, group = divmod(step * batch_size + int(places(step)[place]), len(groups))
        return groups[group][epochs[group][turn]]

    return draw


def _room() -> float:
    """Returns the bytes that photographs may take on each device."""
    if given := os.environ.get("DRJAX_DEVICE_DATA_GB"):
        errors.require(
            given.replace(".", "", 1).isdecimal(),
            f"DRJAX_DEVICE_DATA_GB is {given!r}; use a number",
        )
        return 1e9 * float(given)
    return _DEVICE_SHARE * mesh.memory()
