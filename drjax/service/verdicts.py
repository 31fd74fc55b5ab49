"""What the grader or a reader says of a visit, in the one form that pages and reports read."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from drjax import records
from drjax.identity import eyes
from drjax.screening import engine, evidence, results, visits
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined
from drjax.screening.results import Result

UNGRADABLE, ABSENT, UNSETTLED = "ungradable", "absent", "no result"
OTHER_DISEASE = "other disease"


class Eye(NamedTuple):
    grade: int | None = None
    oedema: bool | None = None  # None if it was not looked for
    lack: str = ""  # Why it has no grade to report: UNGRADABLE, ABSENT or UNSETTLED
    other_disease: bool = False

    @property
    def label(self) -> str:
        if self.lack or self.grade is None:
            return self.lack.capitalize()
        return f"{records.GRADE_NAMES[self.grade]} (grade {self.grade})"


class Verdict(NamedTuple):
    outcome: str
    urgency: str
    grade: int | None
    reason: str
    eyes: Mapping[str, Eye]
    remedies: Mapping[str, str] = {}  # This and the next three are the grader's.
    retake: str = ""
    conflicts: Sequence[str] = ()
    models: Sequence[str] = ()
    reader: str = ""  # This and the next two are a reader's.
    signed: float | None = None
    note: str = ""

    @property
    def gravity(self) -> int:
        if self.outcome == records.REFER:
            return 3 if self.urgency == records.URGENT else 2
        return int(self.outcome == records.RETAKE)

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"eyes": {side: x._asdict() for side, x in self.eyes.items()}}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str) -> "Verdict":
        stored = json.loads(text)
        return cls(**stored | {"eyes": {side: Eye(**x) for side, x in stored["eyes"].items()}})


WITHDRAWN = Verdict(
    *(records.RETAKE, "", None, "all photographs were withdrawn, so no earlier result holds"),
    dict.fromkeys(eyes.BOTH, Eye(lack=UNSETTLED)),
)


def of_grader(visit: visits.Visit, own: Sequence[Result], models: Sequence[str]) -> Verdict:
    """`own` are the visit's photographs."""

    def eye(side: str, grade: int | None) -> Eye:
        if side in evidence.ungradable_eyes(own):
            return Eye(lack=UNGRADABLE)
        of_side = [x for x in own if x.who.eye == side]
        if not of_side and side not in visit.remedies and any(x.who.only_eye for x in own):
            return Eye(lack=ABSENT)
        if grade is None or side in visit.remedies:
            return Eye(grade, lack=UNSETTLED)
        answers = [x.answer for x in of_side if x.answer and engine.OEDEMA in x.answer.scores]
        return Eye(grade, any(map(results.has_oedema, answers)) if answers else None)

    grades = visit.left_grade, visit.right_grade
    return Verdict(
        *(visit.outcome, visit.urgency, visit.grade, visit.reason),
        {side: eye(side, grade) for side, grade in zip(eyes.BOTH, grades, strict=True)},
        *(visit.remedies, visit.retake, visit.conflicts, models),
    )


def of_reader(by_side: Mapping[str, Eye], reader: str, signed: float, note: str) -> Verdict:
    """An eye that a reader cannot grade is referred."""
    reasons, is_urgent = [], False
    for side, eye in by_side.items():
        found = [UNGRADABLE] * (eye.lack == UNGRADABLE) + [OTHER_DISEASE] * eye.other_disease
        decided = _decided(eye)
        if decided.outcome == records.REFER:
            found.insert(0, decided.reason)
            is_urgent |= decided.urgency == records.URGENT
        if found:
            reasons.append(f"{side} eye: {', '.join(found)}")
    grades = [x.grade for x in by_side.values() if x.grade is not None]
    grade = max(grades, default=None)
    if (
        any(x.lack == UNGRADABLE for x in by_side.values())
        and (grade or 0) < records.REFERABLE_GRADE
    ):
        grade = None  # The other eye's low grade cannot stand for the patient.
    outcome, urgency = records.CLEAR, ""
    if reasons:
        outcome, urgency = records.REFER, records.URGENT if is_urgent else records.ROUTINE
    verdict = Verdict(outcome, urgency, grade, "; ".join(reasons), by_side)
    return verdict._replace(reader=reader, signed=signed, note=note)


def _decided(eye: Eye) -> Result:
    """By the grader's own rule, as if it had been sure of what the reader saw."""
    certain = np.eye(records.NUM_GRADES)[eye.grade or 0]
    answer = Answer(certain, {engine.OEDEMA: float(bool(eye.oedema))})
    return results.decide(ModelMetadata("", 0), Examined(records.OK), answer)
