"""A user's function as a grader, whose answers are checked and whose faults are named."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.runtime import batches
from drjax.screening.decision import softmax
from drjax.screening.engine import Answer, Crops, ModelMetadata

_BATCH_SIZE = 16


class FunctionEngine:
    """The function takes uint8 [B, S, S, 3]. One that gives only grades is certain of each."""

    def __init__(
        self,
        name: str,
        function: Callable[[Any], Any],
        metadata: ModelMetadata,
        gives_logits: bool = False,
    ) -> None:
        self.name, self.metadata = name, metadata
        self.runtime = f"function {name.rpartition(':')[2]}"
        self._function, self._gives_logits = function, gives_logits
        self.needs_probabilities = False
        self.has_probabilities = True  # Known from the first call

    def prepare(self) -> None:
        """A function is ready as it is."""

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        for batch in batches.of(photographs, _BATCH_SIZE):
            images = np.stack([crops[self.metadata.crop_size] for crops in batch])
            yield from map(Answer, self(images))

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        """Returns probabilities [B, 5]."""
        try:
            returned = self._function(crops)
        except (Exception, SystemExit) as error:
            raise self.fault(f"raised {type(error).__name__}: {error}") from error
        return self._probabilities(returned, len(crops))

    def fault(self, what: str) -> errors.DrjaxError:
        return errors.DrjaxError(f"the grader {self.name} {what}")

    def _probabilities(self, returned: Any, count: int) -> np.ndarray:
        try:
            values = np.asarray(returned).astype(np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise self.fault(f"returned something that is not numbers ({error})") from error
        self.has_probabilities = values.shape == (count, records.NUM_GRADES)
        if not self.has_probabilities and values.shape not in ((count,), (count, 1)):
            raise self.fault(
                f"returned the shape {values.shape} for {count} photographs, not "
                f"({count}, {records.NUM_GRADES}) probabilities or ({count},) grades"
            )
        if not np.isfinite(values).all():
            raise self.fault("returned NaN or infinity")
        if self.needs_probabilities and not self.has_probabilities:
            raise self.fault("gives only grades, and this use needs probabilities")
        if not self.has_probabilities:
            odd = np.setdiff1d(values, range(records.NUM_GRADES))
            if len(odd):
                raise self.fault(f"returned the grade {odd[0]:g}, not a whole one from 0 to 4")
            return np.eye(records.NUM_GRADES, dtype=np.float32)[values.astype(int).ravel()]
        if self._gives_logits:
            return softmax(values)
        if (values < 0).any() or (np.abs(values.sum(1) - 1) > 0.025).any():
            raise self.fault(
                "returned rows that are not fractions with the sum 1; if they are logits, set "
                "grader.logits"
            )
        return values
