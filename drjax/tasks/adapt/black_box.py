"""An engine as adapters call it: on padded batches that lie on the devices of all hosts."""

from typing import Any

import jax
import numpy as np

from drjax import errors, records
from drjax.engines.function import FunctionEngine
from drjax.graders import model
from drjax.runtime import hosts, mesh
from drjax.screening import engine as engines


class BlackBox:
    """A `records.BlackBox`. Given the engine's JAX grader, the batch stays on the devices."""

    def __init__(self, engine: engines.Engine, on_devices: model.Grader | None = None) -> None:
        self._engine, self._on_devices = engine, on_devices
        self._last: tuple[Any, Any] = None, None

    @property
    def has_probabilities(self) -> bool:
        return not isinstance(self._engine, FunctionEngine) or self._engine.has_probabilities

    def __call__(self, images: Any, valid: Any) -> np.ndarray:
        # The unadapted grade and an adapter often ask the same, and a call may cost money.
        if images is not self._last[0]:
            if self._on_devices:
                self._last = images, mesh.get(self._on_devices(images))
            else:
                self._last = images, self._share(images, valid)
        return self._last[1]

    def remember(self, images: Any, probabilities: np.ndarray) -> None:
        """For a batch that has been graded already."""
        self._last = images, probabilities

    def _share(self, images: Any, valid: Any) -> np.ndarray:
        """The hosts share the real photographs out, and then their answers or a fault."""
        pixels, valid = mesh.get((images, valid))
        share = np.array_split(np.flatnonzero(valid), jax.process_count())[jax.process_index()]
        probabilities = np.zeros((len(valid), records.NUM_GRADES), np.float32)
        probabilities[share] = np.nan
        try:
            if len(share):
                probabilities[share] = self._grade(pixels[share])
        finally:
            probabilities = hosts.gather(probabilities).sum(0)
        errors.require(
            not np.isnan(probabilities).any(),
            "the grader gave NaN, or failed on another host, whose output names the cause",
        )
        return np.where(valid[:, None], probabilities, np.float32(1 / records.NUM_GRADES))

    def _grade(self, crops: np.ndarray) -> np.ndarray:
        if isinstance(self._engine, FunctionEngine):  # It gets the stream's own batches.
            return self._engine(crops)
        return np.stack([x.probabilities for x in engines.answer_crops(self._engine, crops)])
