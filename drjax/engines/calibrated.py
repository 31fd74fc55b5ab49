"""The record of a calibration, and its folder for a function, a table or an ONNX file.

Those graders' weights cannot be changed. The folder names no code, so opening one runs none.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drjax import errors, records
from drjax.runtime import files
from drjax.screening.decision import Decision, softmax
from drjax.screening.engine import Answer, Crops, Engine

FORMAT_VERSION = 2  # Version 1 has no anchoring.
FILE = "calibration.json"
EXPORTED = "model.onnx"  # Beside it, if it calibrates such a file
ANCHORED = "anchored"  # In the origin of what was fitted without labels
FLOOR = 1e-4  # Tables round small probabilities to 0.
_STORED = "scale", "biases", "decision", "origin", "image_size", "digest"


class Calibration(NamedTuple):
    """The new logits are `scale * logits + biases + embeddings @ kernel`."""

    decision: Decision
    scale: float = 1.0
    biases: Sequence[float] = [0.0] * records.NUM_GRADES
    kernel: np.ndarray | None = None  # Only a model's own head can take it up.
    method: str = "unchanged"  # Of `calibration.fitting`
    sets_threshold: bool = False
    origin: Mapping[str, Any] = {}
    image_size: int = 0  # Of the grader's crops; 0 for a table
    digest: str = ""  # Of a function's code, or of an ONNX file

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        if self.scale == 1 and not any(self.biases):  # The floor alone could lose a referral.
            return probabilities.astype(np.float32)
        logits = np.log(np.maximum(probabilities, FLOOR))
        return softmax(self.scale * logits + self.biases).astype(np.float32)

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED}


class CalibratedEngine:
    def __init__(self, inner: Engine, calibration: Calibration) -> None:
        self._inner, self._calibration, self.runtime = inner, calibration, inner.runtime
        # A service knows its model by this digest, so it must not follow the record's fields.
        stored = collections.namedtuple("Calibration", _STORED)(**calibration.stored())
        self.metadata = inner.metadata._replace(
            digest=files.digest_of([inner.metadata.digest, stored]),
            decision=calibration.decision,
            origin={**inner.metadata.origin, **calibration.origin},
            summaries=(),  # They are of its sources, and would tell of drift at this site.
        )

    def prepare(self) -> None:
        self._inner.prepare()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        for answer in self._inner.answer(photographs):
            yield answer._replace(probabilities=self._calibration.apply(answer.probabilities))


def is_in(folder: Path) -> bool:
    return (folder / FILE).is_file()


def write_into(calibration: Calibration, folder: Path) -> None:
    content = calibration.stored() | {"decision": calibration.decision._asdict()}
    files.write_json(folder / FILE, content, FORMAT_VERSION)


def load(folder: Path) -> Calibration:
    content = files.read_json(folder / FILE, FORMAT_VERSION, earliest=1)
    try:
        return Calibration(decision=Decision.from_json(content.pop("decision")), **content)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise errors.DrjaxError(f"{folder / FILE} is damaged; calibrate again") from error
