"""What a backbone's frozen stages give for a crop, computed once and kept in the cache.

A folder belongs to one set of frozen weights at one input size. It has a float16 `.npy` file for
each view of a crop, named for the crop's SHA-256, so runs with other targets or heads share it.
"""

import functools
import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from drjax.augment import views
from drjax.graders import batching
from drjax.models import classifier, imagenet, stages
from drjax.models.families import family
from drjax.records import Tree
from drjax.runtime import batches, console, files, mesh

FORMAT_VERSION = 1


class View(NamedTuple):
    """It depends on its fields alone, so all runs and seeds share its maps."""

    crop: np.ndarray
    number: int = 0  # 0 is the crop as it is.
    policy: views.Policy = views.Policy()

    def name(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.crop).data).hexdigest()
        if not self.number:
            return digest
        settings = hashlib.sha256(repr(self.policy).encode()).hexdigest()[:8]
        return f"{digest}-{settings}-{self.number}"

    def pixels(self) -> np.ndarray:
        if not self.number:
            return self.crop
        seed = int.from_bytes(hashlib.sha256(self.name().encode()).digest()[:4])
        return np.asarray(_augmented(self.policy, np.uint32(seed), self.crop))


class StoredViews(NamedTuple):
    """Training shows a photograph as it is or in one of its views, each equally often."""

    policy: views.Policy
    num_views: int

    def all_of(self, crops: Iterable[np.ndarray]) -> list[View]:
        numbers = range(self.num_views + 1)
        return [View(crop, number, self.policy) for crop in crops for number in numbers]

    def drawn(self, crops: Iterable[np.ndarray], step: int, places: np.ndarray) -> list[View]:
        """Returns a view of each crop, by its place in the step's batch."""
        chosen = []
        for crop, place in zip(crops, places, strict=True):
            number = np.random.default_rng([step, place]).integers(self.num_views + 1)
            chosen.append(View(crop, int(number), self.policy))
        return chosen


class FrozenMaps:
    arithmetic = ""  # If it is not float32's. It is part of the folder's name.

    def __init__(
        self, network: classifier.Classifier, params: Tree, num_stages: int, image_size: int
    ) -> None:
        """`params` are the backbone's, and its first `num_stages` stages never change."""
        self.num_stages, self.image_size = num_stages, image_size
        self._batch_size = batching.size(network.architecture, image_size, local=True)
        frozen = {name: tree for name, tree in params.items() if stages.of(name) < num_stages}
        reads_cells = network.pooling == "attention" or any(network.findings)
        is_pooled = num_stages == len(stages.ALL) and not reads_cells
        settings = network.architecture, num_stages, image_size, is_pooled
        # The folders of version 1 are named without the fields that were added, at their defaults.
        key = repr(settings) + self.arithmetic
        for field, default in getattr(network.architecture, "_field_defaults", {}).items():
            key = key.replace(f", {field}={default!r}", "")
        digest = hashlib.sha256(key.encode())
        for weight in jax.tree.leaves(frozen):
            digest.update(np.ascontiguousarray(weight).data)
        self.folder = files.cache_folder() / f"maps-v{FORMAT_VERSION}" / digest.hexdigest()[:32]
        self.frozen = mesh.put(frozen, mesh.replicated(local=True))
        self.of_views = functools.partial(_of_views, network.architecture, num_stages, is_pooled)
        self._compute = functools.partial(_maps, *settings, self.frozen)

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        return self.of([View(crop) for crop in crops])

    def of(self, wanted: Sequence[View]) -> np.ndarray:
        paths = [self._path(view) for view in wanted]
        new = {path: view for path, view in zip(paths, wanted, strict=True) if not path.exists()}
        self._add(new, new.values())
        return np.stack([self._load(*pair) for pair in zip(paths, wanted, strict=True)])

    def each(self, crops: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yields the maps of any number of crops, and computes the missing ones in batches."""
        for group in batches.of(crops, self._batch_size):
            yield from self(group)

    def require_room(self, wanted: Sequence[View]) -> None:
        """Refuses a disk that cannot hold what is missing for all the views of a run."""
        count = len({path for path in map(self._path, wanted) if not path.exists()})
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = 2 * count * math.prod(jax.eval_shape(self._compute, wanted[0].crop[None]).shape)
        files.require_room(
            self.folder,
            needed,
            "the frozen stages' outputs",
            "point DRJAX_CACHE at a larger disk, or use --config.network.precompute=false",
        )

    def fill(self, wanted: Sequence[View]) -> None:
        """Computes those that are missing."""
        new = {path: view for view in wanted if not (path := self._path(view)).exists()}
        self._add(new, console.progress(new.values(), "Frozen stages", len(new), "photograph"))

    def computed(self, crops: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        # Each host has its own cache, and so its own gaps to fill.
        for batch in batching.each(self._compute, crops, self._batch_size, local=True):
            yield from batch

    def _load(self, path: Path, view: View) -> np.ndarray:
        try:
            return np.load(path)
        except (EOFError, ValueError):  # It has been cut short.
            self._add([path], [view])
            return np.load(path)

    def _path(self, view: View) -> Path:
        return self.folder / f"{view.name()}.npy"

    def _add(self, paths: Collection[Path], wanted: Iterable[View]) -> None:
        if not paths:
            return
        for path, maps in zip(paths, self.computed(view.pixels() for view in wanted), strict=True):
            with files.atomic(path) as partial, partial.open("wb") as file:
                np.save(file, maps)


@functools.partial(jax.jit, static_argnums=0)
def _augmented(policy: views.Policy, seed: jax.Array, crop: jax.Array) -> jax.Array:
    view = views.random(jax.random.key(seed), crop[None], len(crop), policy)[0]
    return (255 * view.clip(0, 1)).round().astype(np.uint8)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _maps(
    architecture: family.Architecture,
    num_stages: int,
    image_size: int,
    is_pooled: bool,
    frozen: Tree,
    images: jax.Array,
) -> jax.Array:
    view = imagenet.normalize(views.plain(images, image_size))
    return _of_views(architecture, num_stages, is_pooled, frozen, view).astype(jnp.float16)


def _of_views(
    architecture: family.Architecture,
    num_stages: int,
    is_pooled: bool,
    frozen: Tree,
    view: jax.Array,
) -> jax.Array:
    network = classifier.Classifier(architecture).bind({"params": {"backbone": frozen}})
    maps = network.maps(view, stages.ALL[:num_stages])
    if is_pooled:  # All that is read of the patches is their mean, so one patch stands for them.
        cells = network.cells(maps)
        if maps.ndim == 4:  # A transformer has tokens, some of which are no cells.
            return cells.mean((1, 2), keepdims=True)
        leading = maps[:, : -cells.shape[1] * cells.shape[2]]
        maps = jnp.concatenate([leading, cells.mean((1, 2))[:, None]], 1)
    return maps
