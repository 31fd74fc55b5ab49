"""A user's function or ONNX file as a grader, whose answers are checked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.graders import onnx_files
from drjax.runtime import batches
from drjax.screening.decision import softmax
from drjax.screening.engine import Answer, Crops, ModelMetadata

_BATCH_SIZE = 16
_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8"}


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
            images = np.stack([crop for (crop,) in batch])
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


def of_onnx_file(
    path: Path,
    *,
    image_size: int,
    layout: str,
    pixel_range: float,
    mean: Sequence[float],
    std: Sequence[float],
    output: str,
) -> Callable[[np.ndarray], np.ndarray]:
    """A float input gets `(pixels / 255 * pixel_range - mean) / std`; a uint8 one, the pixels."""
    opened = onnx_files.session(path)
    inputs, outputs = opened.get_inputs(), [entry.name for entry in opened.get_outputs()]
    errors.require(len(inputs) == 1, f"{path} has {len(inputs)} inputs; it must take only images")
    (entry,) = inputs
    errors.require(
        entry.type in (*_TYPES, "tensor(uint8)"), f"{path} takes {entry.type}, not floats or uint8"
    )
    order = ["NHWC".index(axis) for axis in layout.upper()]
    shape = [(None, image_size, image_size, 3)[axis] for axis in order]
    fixed = [side if isinstance(side, int) else None for side in entry.shape]
    errors.require(
        len(fixed) == 4 and all(a in (None, b) for a, b in zip(fixed[1:], shape[1:], strict=True)),
        f"{path} takes the shape {entry.shape}, not {['batch', *shape[1:]]}; set "
        "grader.image_size and grader.layout to fit",
    )
    errors.require(
        output or len(outputs) == 1,
        f"{path} has the outputs {', '.join(outputs)}; name one in grader.output",
    )
    if output and output not in outputs:
        raise errors.unknown("grader.output", output, outputs)

    def grade(images: np.ndarray) -> np.ndarray:
        if entry.type in _TYPES:
            images = ((images * (pixel_range / 255) - mean) / std).astype(_TYPES[entry.type])
        # A file with a fixed batch size gets whole batches, the last one filled with repeats.
        size = fixed[0] or len(images)
        filled = np.resize(images, (len(images) + -len(images) % size, *images.shape[1:]))
        answers = [
            opened.run([output or outputs[0]], {entry.name: batch.transpose(order)})[0]
            for batch in np.split(filled, len(filled) // size)
        ]
        return np.concatenate(answers)[: len(images)]

    return grade
