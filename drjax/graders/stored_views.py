"""Augmented views that are drawn once, so that the frozen stages' maps of them can be stored."""

import functools
import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np

from drjax.augment import views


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


@functools.partial(jax.jit, static_argnums=0)
def _augmented(policy: views.Policy, seed: jax.Array, crop: jax.Array) -> jax.Array:
    view = views.random(jax.random.key(seed), crop[None], len(crop), policy)[0]
    return (255 * view.clip(0, 1)).round().astype(np.uint8)
