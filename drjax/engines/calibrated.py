"""The record of a calibration, and its folder for a function, a table or an ONNX file.

Those graders' weights cannot be changed. The folder names no code, so opening one runs none.
"""

import base64
import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors

from drjax import errors, records
from drjax.runtime import files
from drjax.screening import dust
from drjax.screening.decision import Decision, softmax
from drjax.screening.dust import Maps
from drjax.screening.engine import Answer, Crops, Engine

FORMAT_VERSION = 3  # Version 2 has no kernel or dust maps, and version 1 no anchoring either.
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
    kernel: Sequence[Sequence[float]] = ()  # [E, 5], for a grader that gives embeddings
    method: str = "unchanged"  # Of `calibration.fitting`
    origin: Mapping[str, Any] = {}
    image_size: int = 0  # Of the grader's crops; 0 for a table
    digest: str = ""  # Of a function's code, or of an ONNX file
    dust: Maps = ()

    def logits(self, logits: np.ndarray, embeddings: np.ndarray | None) -> np.ndarray:
        added = embeddings @ np.asarray(self.kernel) if len(self.kernel) else 0
        return self.scale * logits + self.biases + added

    def apply(self, answer: Answer) -> Answer:
        probabilities = answer.probabilities
        if self.scale != 1 or any(self.biases):  # The floor alone could lose a referral.
            logits = np.log(np.maximum(probabilities, FLOOR))
            probabilities = softmax(self.logits(logits, answer.embedding))
        return answer._replace(probabilities=probabilities.astype(np.float32))

    def stored(self) -> dict[str, Any]:
        """Returns the stored fields. A kernel or a dust map is there only if it is used."""
        fields = {name: getattr(self, name) for name in _STORED}
        if len(self.kernel):
            fields["kernel"] = self.kernel
        if self.dust:
            fields["dust"] = base64.b64encode(dust.to_bytes(self.dust)).decode()
        return fields


class CalibratedEngine:
    def __init__(self, inner: Engine, calibration: Calibration) -> None:
        self._inner, self._calibration, self.runtime = inner, calibration, inner.runtime
        # A service knows its model by this digest, so it must not follow the record's fields.
        fields = calibration.stored()
        stored = collections.namedtuple("Calibration", fields)(**fields)
        self.metadata = inner.metadata.with_dust(calibration.dust)._replace(
            digest=files.digest_of([inner.metadata.digest, stored]),
            decision=calibration.decision,
            origin={**inner.metadata.origin, **calibration.origin},
            summaries=(),  # They are of its sources, and would tell of drift at this site.
        )

    def prepare(self) -> None:
        self._inner.prepare()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        return map(self._calibration.apply, self._inner.answer(photographs))


def is_in(folder: Path) -> bool:
    return (folder / FILE).is_file()


def write_into(calibration: Calibration, folder: Path) -> None:
    content = calibration.stored() | {"decision": calibration.decision._asdict()}
    files.write_json(folder / FILE, content, FORMAT_VERSION)


def load(folder: Path) -> Calibration:
    content = files.read_json(folder / FILE, FORMAT_VERSION, earliest=1)
    try:
        if "dust" in content:
            content["dust"] = dust.from_bytes(base64.b64decode(content["dust"]))
        return Calibration(decision=Decision.from_json(content.pop("decision")), **content)
    except (AttributeError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise errors.DrjaxError(f"{folder / FILE} is damaged; calibrate again") from error
