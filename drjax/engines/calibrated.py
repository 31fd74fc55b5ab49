"""The calibration of a grader whose weights cannot be changed: a function, a table or an ONNX file.

The folder names no code, so opening one runs none. The user names a function each time.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drjax import errors
from drjax.runtime import files
from drjax.screening.decision import Decision, softmax
from drjax.screening.engine import Answer, Crops, Engine

FORMAT_VERSION = 2  # Version 1 has no anchoring.
FILE = "calibration.json"
EXPORTED = "model.onnx"  # Beside it, if it calibrates such a file
_FLOOR = 1e-4  # Tables round small probabilities to 0.


class Calibration(NamedTuple):
    scale: float  # Multiplies the logarithms of the probabilities
    biases: Sequence[float]
    decision: Decision
    origin: dict[str, Any]
    image_size: int = 0  # Of the grader's crops; 0 for a table
    digest: str = ""  # Of a function's code, or of an ONNX file

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        if self.scale == 1 and not any(self.biases):  # The floor alone could lose a referral.
            return probabilities.astype(np.float32)
        return softmax(self.scale * logits(probabilities) + self.biases).astype(np.float32)


class CalibratedEngine:
    def __init__(self, inner: Engine, calibration: Calibration) -> None:
        self._inner, self._calibration, self.runtime = inner, calibration, inner.runtime
        self.metadata = inner.metadata._replace(
            digest=files.digest_of([inner.metadata.digest, calibration]),
            decision=calibration.decision,
            origin={**inner.metadata.origin, **calibration.origin},
            summaries=(),  # They are of its sources, and would tell of drift at this site.
        )

    def prepare(self) -> None:
        self._inner.prepare()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        for answer in self._inner.answer(photographs):
            yield answer._replace(probabilities=self._calibration.apply(answer.probabilities))


def logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _FLOOR))


def is_in(folder: Path) -> bool:
    return (folder / FILE).is_file()


def write_into(calibration: Calibration, folder: Path) -> None:
    content = calibration._asdict() | {"decision": calibration.decision._asdict()}
    files.write_json(folder / FILE, content, FORMAT_VERSION)


def load(folder: Path) -> Calibration:
    content = files.read_json(folder / FILE, FORMAT_VERSION, earliest=1)
    try:
        return Calibration(decision=Decision.from_json(content.pop("decision")), **content)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise errors.DrjaxError(f"{folder / FILE} is damaged; calibrate again") from error
