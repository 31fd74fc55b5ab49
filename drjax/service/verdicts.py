"""What the grader or a reader says of a visit, in the one form that pages and reports read."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from drjax import records
from drjax.identity import eyes
from drjax.screening import blockers, engine, results, visits
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined
from drjax.screening.results import Result

UNGRADABLE, ABSENT, NO_RESULT = "ungradable", "absent", "no result"
OTHER_DISEASE = "other disease"


class Eye(NamedTuple):
    grade: int | None = None
    oedema: bool | None = None  # None if it was not looked for
    lack: str = ""  # Why it has no grade to report: UNGRADABLE, ABSENT or NO_RESULT
    other_disease: bool = False

    @property
    def label(self) -> str:
        if self.lack or self.grade is None:
            return self.lack.capitalize()
        return f"{records.GRADE_NAMES[self.grade]} (grade {self.grade})"

    @property
    def is_referable(self) -> bool:
        """Returns whether a reader who finds this refers the patient."""
        has_other_reason = self.oedema or self.other_disease or self.lack == UNGRADABLE
        return (self.grade or 0) >= records.REFERABLE_GRADE or bool(has_other_reason)


class Verdict(NamedTuple):
    outcome: str
    urgency: str
    grade: int | None
    reason: str
    eyes: Mapping[str, Eye]
    remedies: Mapping[str, str] = {}  # From here to `models`, only the grader has them.
    retake: str = ""
    conflicts: Sequence[str] = ()
    models: Sequence[str] = ()
    reader: str = ""  # From here on, only a reader has them.
    signed: float | None = None
    note: str = ""

    @property
    def gravity(self) -> int:
        if self.outcome == records.REFER:
            return 3 if self.urgency == records.URGENT else 2
        return int(self.outcome == records.RETAKE)

    @property
    def refers(self) -> int | None:
        """Returns `patient_refer` of grades.csv."""
        return {records.REFER: 1, records.CLEAR: 0}.get(self.outcome)

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"eyes": {side: eye._asdict() for side, eye in self.eyes.items()}}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Verdict":
        by_side = {side: Eye(**eye) for side, eye in stored["eyes"].items()}
        return cls(**stored)._replace(eyes=by_side)

    @classmethod
    def from_json(cls, text: str) -> "Verdict":
        return cls.from_dict(json.loads(text))


WITHDRAWN = Verdict(
    outcome=records.RETAKE,
    urgency="",
    grade=None,
    reason="all photographs were withdrawn or moved, so no earlier result holds",
    eyes=dict.fromkeys(eyes.BOTH, Eye(lack=NO_RESULT)),
)

# It stands in the place of a result that someone may not see.
HIDDEN = Verdict(
    outcome="",
    urgency="",
    grade=None,
    reason="",
    eyes=dict.fromkeys(eyes.BOTH, Eye()),
)


def of_grader(visit: visits.Visit, own: Sequence[Result], models: Sequence[str]) -> Verdict:
    """`own` are the visit's photographs. A referred eye keeps its grade beside a retake."""

    def eye(side: str, grade: int | None) -> Eye:
        of_side = blockers.of_eye(own, side)
        if not any(result.outcome == records.REFER for result in of_side):
            if side in blockers.exhausted_eyes(own):
                return Eye(lack=UNGRADABLE)
            if side in visit.remedies:
                return Eye(grade, lack=NO_RESULT)
            if not of_side and any(result.who.only_eye for result in own):
                return Eye(lack=ABSENT)
        if grade is None:
            return Eye(lack=NO_RESULT)
        answers = [result.answer for result in of_side if result.answer]
        oedema = [
            results.has_oedema(answer) for answer in answers if engine.OEDEMA in answer.scores
        ]
        return Eye(grade, any(oedema) if oedema else None)

    return Verdict(
        outcome=visit.outcome,
        urgency=visit.urgency,
        grade=visit.grade,
        reason=visit.reason,
        eyes={
            eyes.LEFT: eye(eyes.LEFT, visit.left_grade),
            eyes.RIGHT: eye(eyes.RIGHT, visit.right_grade),
        },
        remedies=visit.remedies,
        retake=visit.retake,
        conflicts=visit.conflicts,
        models=models,
    )


def with_conflicts(verdict: Verdict, conflicts: Sequence[str]) -> Verdict:
    """Returns the grader's verdict under further conflicts. A referral stands, and no `clear`."""
    if not conflicts:
        return verdict
    verdict = verdict._replace(
        reason="; ".join(filter(None, [verdict.reason, *conflicts])),
        conflicts=[*verdict.conflicts, *conflicts],
    )
    if verdict.outcome != records.CLEAR:
        return verdict
    without_result = {side: Eye(eye.grade, lack=NO_RESULT) for side, eye in verdict.eyes.items()}
    return verdict._replace(outcome=records.RETAKE, grade=None, eyes=without_result)


def of_reader(by_side: Mapping[str, Eye], reader: str, signed: float, note: str) -> Verdict:
    """An eye that a reader cannot grade is referred."""
    reasons, is_urgent = [], False
    for side, eye in by_side.items():
        found, decided = [], _decided(eye)
        if decided.outcome == records.REFER:
            found.append(decided.reason)
            is_urgent |= decided.urgency == records.URGENT
        if eye.lack == UNGRADABLE:
            found.append(UNGRADABLE)
        if eye.other_disease:
            found.append(OTHER_DISEASE)
        if found:
            reasons.append(f"{side} eye: {', '.join(found)}")
    grade = max((eye.grade for eye in by_side.values() if eye.grade is not None), default=None)
    has_ungradable_eye = any(eye.lack == UNGRADABLE for eye in by_side.values())
    if has_ungradable_eye and (grade or 0) < records.REFERABLE_GRADE:
        grade = None  # The other eye's low grade cannot stand for the patient.
    outcome, urgency = records.CLEAR, ""
    if reasons:
        outcome, urgency = records.REFER, records.URGENT if is_urgent else records.ROUTINE
    reason = "; ".join(reasons)
    return Verdict(
        outcome, urgency, grade, reason, by_side, reader=reader, signed=signed, note=note
    )


def _decided(eye: Eye) -> Result:
    """Applies the grader's own rule, as if it had been sure of what the reader saw."""
    certain = np.eye(records.NUM_GRADES)[eye.grade or 0]
    answer = Answer(certain, {engine.OEDEMA: float(bool(eye.oedema))})
    return results.decide(ModelMetadata("", 0), Examined(records.OK), answer)
