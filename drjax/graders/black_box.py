"""Any grader as something to call, whose answers are checked and whose faults are named."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import special

from drjax import errors, records
from drjax.runtime import hosts, mesh


@dataclasses.dataclass
class Checked:
    """A `records.BlackBox`. A grader that gives only grades is certain of each."""

    name: str
    function: Callable[[Any], Any]  # Of uint8 [B, side, side, 3]
    side: int
    gives_logits: bool = False
    takes_padding: bool = False  # Otherwise it gets the real photographs alone, in NumPy
    needs_probabilities: bool = False
    has_probabilities: bool = True  # Known from the first call
    _last: tuple[Any, Any] = (None, None)

    def __call__(self, images: Any, valid: Any) -> np.ndarray:
        # The unadapted grade and an adapter often ask the same, and a call may cost money.
        if images is not self._last[0]:
            probabilities = self._call(images) if self.takes_padding else self._share(images, valid)
            self._last = images, probabilities
        return self._last[1]

    def _call(self, images: Any) -> np.ndarray:
        try:
            answer = self.function(images)
        except (Exception, SystemExit) as error:
            raise self._fault(f"raised {type(error).__name__}: {error}") from error
        return self._probabilities(mesh.get(answer) if self.takes_padding else answer, len(images))

    def _share(self, images: Any, valid: Any) -> np.ndarray:
        """The hosts share the photographs out, and then their answers or a fault."""
        pixels, valid = mesh.get((images, valid))
        share = np.array_split(np.flatnonzero(valid), jax.process_count())[jax.process_index()]
        probabilities = np.zeros((len(valid), records.NUM_GRADES), np.float32)
        probabilities[share] = np.nan
        try:
            if len(share):
                probabilities[share] = self._call(pixels[share])
        finally:
            probabilities = hosts.gather(probabilities).sum(0)
        if np.isnan(probabilities).any():
            raise self._fault("failed on another host, whose output names the cause")
        return np.where(valid[:, None], probabilities, np.float32(1 / records.NUM_GRADES))

    def _probabilities(self, answer: Any, count: int) -> np.ndarray:
        try:
            values = np.asarray(answer).astype(np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise self._fault(f"returned something that is not numbers ({error})") from error
        self.has_probabilities = values.shape == (count, records.NUM_GRADES)
        if not self.has_probabilities and values.shape not in ((count,), (count, 1)):
            raise self._fault(
                f"returned the shape {values.shape} for {count} photographs, not "
                f"({count}, {records.NUM_GRADES}) probabilities or ({count},) grades"
            )
        if not np.isfinite(values).all():
            raise self._fault("returned NaN or infinity")
        if self.needs_probabilities and not self.has_probabilities:
            raise self._fault("gives only grades, and this use needs probabilities")
        if not self.has_probabilities:
            odd = np.setdiff1d(values, range(records.NUM_GRADES))
            if len(odd):
                raise self._fault(f"returned the grade {odd[0]:g}, not a whole one from 0 to 4")
            return np.eye(records.NUM_GRADES, dtype=np.float32)[values.astype(int).ravel()]
        if self.gives_logits:
            return special.softmax(values, axis=1)
        if (values < 0).any() or (np.abs(values.sum(1) - 1) > 0.025).any():
            raise self._fault(
                "returned rows that are not fractions with the sum 1; if they are logits, set "
                "grader.logits"
            )
        return values

    def _fault(self, what: str) -> errors.DrjaxError:
        return errors.DrjaxError(f"the grader {self.name} {what}")
