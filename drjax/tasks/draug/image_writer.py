"""Writes generated images to files, batch by batch, and skips those that are there."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drjax import errors
from drjax.data.images import photographs
from drjax.diffusion import img2img, loading, spots
from drjax.records import Tree
from drjax.runtime import console, files, mesh, run_mirror
from drjax.tasks import workload

_PUBLISH_EVERY_BATCHES = 50


class Order(NamedTuple):
    path: Path
    parent: np.ndarray  # uint8 [S, S, 3]
    prompt: np.ndarray  # Tokens
    seed: int
    keeps_spots: bool = False  # Whether the parent's smallest lesions are put back
    latents: np.ndarray | None = None  # The parent's, if they are known


class ImageWriter:
    """One compiled loop, for any weights of the model's shapes."""

    def __init__(
        self,
        model: loading.DiffusionModel,
        settings: img2img.Sampling,
        batch_size: int,
        negative: str,
    ) -> None:
        self._networks = model.networks
        self._generate = img2img.make(model.networks, settings)
        self._batch_size = mesh.round_up(batch_size)
        (self._negative,) = model.tokenizer([negative])

    def write(self, orders: Sequence[Order], weights: Callable[[], Tree], label: str) -> None:
        """Batches are formed before any is skipped, so a resumed run gives the same bytes."""
        size = self._batch_size
        batches = [orders[start : start + size] for start in range(0, len(orders), size)]
        left = [batch for batch in batches if not all(order.path.exists() for order in batch)]
        placed = functools.cache(
            lambda: mesh.put(self._networks.frozen(weights()), mesh.replicated())
        )
        done = len(batches) - len(left)
        for number, batch in enumerate(console.progress(left, label, len(batches), "batch", done)):
            padded = list(batch) + [batch[-1]] * (size - len(batch))
            parents = np.stack(
                [order.parent if order.latents is None else order.latents for order in padded]
            )
            tokens = np.array([(self._negative, order.prompt) for order in padded])
            seeds = np.array([order.seed for order in padded], np.int32)
            given = mesh.put((parents, tokens, seeds), mesh.split())
            images = mesh.get(self._generate(placed(), *given))
            errors.require(
                np.isfinite(images).all(),
                "generation stopped: an image is not finite; lower generate.guidance, or set "
                "diffusion.precision to float32, and use a new --workdir",
            )
            pixels = np.round(255 * images).astype(np.uint8)
            for order, image in zip(batch, pixels, strict=False):
                finished = spots.restore(image, order.parent) if order.keeps_spots else image
                with files.atomic(order.path) as partial:
                    partial.write_bytes(photographs.encode(finished))
            if number % _PUBLISH_EVERY_BATCHES == 0:
                run_mirror.publish()


def size(
    model: loading.DiffusionModel, settings: img2img.Sampling, count: int, side: int, title: str
) -> workload.Stage:
    each = workload.operations(
        lambda: img2img.trace(model.networks, settings, mesh.round_up(1), side)
    )
    return workload.Stage(f"{title}, by image", count, each / mesh.round_up(1))
