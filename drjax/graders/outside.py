"""The calibration of a grader that is not drjax's: a function, or a table of its probabilities.

The folder names no code, so opening one runs none. The user names the function each time.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from drjax import errors
from drjax.graders import batching, black_box, drift, model
from drjax.graders.decision import Decision
from drjax.runtime import files, user_code

FORMAT_VERSION = 1
FILE = "calibration.json"
_BATCH_SIZE = 16
_FLOOR = 1e-4  # Tables round small probabilities to 0.


class Calibration(NamedTuple):
    scale: float  # Multiplies the logarithms of the probabilities
    biases: Sequence[float]
    decision: Decision
    origin: dict[str, Any]
    image_size: int = 0  # Of a function's input; 0 for a table
    digest: str = ""  # Of a function's code

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        return special.softmax(self.scale * logits(probabilities) + self.biases, 1)


@dataclasses.dataclass(frozen=True)
class CalledGrader:
    """A function with what `predict` needs of a grader."""

    call: black_box.Checked
    calibration: Calibration | None = None
    kinds: None = None
    check_names: Sequence[str] = ()
    summaries: Sequence[drift.Summary] = ()

    @property
    def crop_size(self) -> int:
        return self.call.side

    @property
    def decision(self) -> Decision:
        return self.calibration.decision if self.calibration else Decision()

    @property
    def origin(self) -> dict[str, Any]:
        return self.calibration.origin if self.calibration else {}

    def answer_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[model.Answers]:
        for batch in batching.groups(crops, _BATCH_SIZE):
            given = self.call(np.stack(batch), np.ones(len(batch), bool))
            yield model.Answers(self.calibration.apply(given) if self.calibration else given, {})


def logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _FLOOR))


def function(reference: str, image_size: int, flag: str) -> black_box.Checked:
    loaded = user_code.load(reference, "grader", flag)
    return black_box.Checked(reference, loaded, image_size, needs_probabilities=True)


def is_in(folder: Path) -> bool:
    return (folder / FILE).is_file()


def write_into(calibration: Calibration, folder: Path) -> None:
    content = calibration._asdict() | {"decision": calibration.decision._asdict()}
    files.write_json(folder / FILE, content, FORMAT_VERSION)


def load(folder: Path) -> Calibration:
    content = files.read_json(folder / FILE, FORMAT_VERSION)
    try:
        return Calibration(decision=Decision(**content.pop("decision")), **content)
    except (KeyError, TypeError) as error:
        raise errors.DrjaxError(f"{folder / FILE} is damaged; calibrate again") from error
