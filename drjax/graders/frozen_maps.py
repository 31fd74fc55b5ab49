"""What a backbone's frozen stages give for a crop, computed once and kept in the cache.

A folder belongs to one set of frozen weights at one input size. It has a float16 `.npy` file for
each crop, named for the crop's SHA-256, so runs with other targets or heads share it.
"""

import functools
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from drjax.augment import views
from drjax.graders import batching
from drjax.models import classifier, families, imagenet, stages
from drjax.models.families import family
from drjax.records import Tree
from drjax.runtime import batches, console, files, mesh

FORMAT_VERSION = 1


class FrozenMaps:
    def __init__(
        self, network: classifier.Classifier, params: Tree, num_stages: int, image_size: int
    ) -> None:
        """`params` are the backbone's, and its first `num_stages` stages never change."""
        self.num_stages = num_stages
        self._batch_size = batching.size(network.architecture, image_size, local=True)
        frozen = {name: x for name, x in params.items() if stages.of(name) < num_stages}
        reads_cells = network.pooling == "attention" or any(network.findings)
        is_pooled = num_stages == len(stages.ALL) and not reads_cells
        settings = network.architecture, num_stages, image_size, is_pooled
        # The folders of version 1 are named without the fields that were added, at their defaults.
        key = repr(settings)
        for added in ("antialias=False", "pools_first=False", "corners=True"):
            key = key.replace(f", {added}", "")
        digest = hashlib.sha256(key.encode())
        for weight in jax.tree.leaves(frozen):
            digest.update(np.ascontiguousarray(weight).data)
        self.folder = files.cache_folder() / f"maps-v{FORMAT_VERSION}" / digest.hexdigest()[:32]
        on_devices = mesh.put(frozen, mesh.replicated(local=True))
        self._compute = functools.partial(_maps, *settings, on_devices)

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        paths = [self._path(crop) for crop in crops]
        self._add({path: x for path, x in zip(paths, crops, strict=True) if not path.exists()})
        return np.stack([self._load(*pair) for pair in zip(paths, crops, strict=True)])

    def each(self, crops: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """For any number of crops. Those that are missing are computed in batches."""
        for group in batches.of(crops, self._batch_size):
            yield from self(group)

    def require_room(self, crops: Sequence[np.ndarray]) -> None:
        """Refuses a disk that cannot hold what is missing for all the crops of a run."""
        count = len({path for path in map(self._path, crops) if not path.exists()})
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = 2 * count * math.prod(jax.eval_shape(self._compute, crops[0][None]).shape)
        files.require_room(
            self.folder,
            needed,
            "the frozen stages' outputs",
            "point DRJAX_CACHE at a larger disk, or use --config.network.precompute=false",
        )

    def fill(self, crops: Sequence[np.ndarray]) -> None:
        """Computes those that are missing, in whole batches."""
        new = [(path, crop) for crop in crops if not (path := self._path(crop)).exists()]
        groups = list(batches.of(new, self._batch_size))
        for group in console.progress(groups, "Frozen stages", len(groups), "batch"):
            self._add(dict(group))

    def _load(self, path: Path, crop: np.ndarray) -> np.ndarray:
        try:
            return np.load(path)
        except (EOFError, ValueError):  # It has been cut short.
            self._add({path: crop})
            return np.load(path)

    def _path(self, crop: np.ndarray) -> Path:
        return self.folder / f"{hashlib.sha256(np.ascontiguousarray(crop).data).hexdigest()}.npy"

    def _add(self, crops: dict[Path, np.ndarray]) -> None:
        # Each host has its own cache, and so its own gaps to fill.
        computed = batching.each(self._compute, crops.values(), self._batch_size, local=True)
        for path, maps in zip(crops, (x for batch in computed for x in batch), strict=True):
            with files.atomic(path) as partial, partial.open("wb") as file:
                np.save(file, maps)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _maps(
    architecture: family.Architecture,
    num_stages: int,
    image_size: int,
    is_pooled: bool,
    frozen: Tree,
    images: jax.Array,
) -> jax.Array:
    network = classifier.Classifier(architecture)
    network = network.bind({"params": {"backbone": frozen}})
    view = imagenet.normalize(views.plain(images, image_size))
    maps = network.maps(view, stages.ALL[:num_stages])
    if is_pooled:  # All that is read of the patches is their mean, so one patch stands for them.
        cells = network.cells(maps)
        if not families.of(architecture).has_class_token:
            return cells.mean((1, 2), keepdims=True).astype(jnp.float16)
        leading = maps[:, : -cells.shape[1] * cells.shape[2]]
        maps = jnp.concatenate([leading, cells.mean((1, 2))[:, None]], 1)
    return maps.astype(jnp.float16)
