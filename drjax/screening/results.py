"""A photograph's result: its grade, its outcome, and the reason for that in plain words."""

from typing import NamedTuple

import numpy as np

from drjax import records
from drjax.data import patients
from drjax.data.images import photographs
from drjax.screening import drift, engine, flaws
from drjax.screening.engine import Answer, Card
from drjax.screening.examination import Examined

UNREAD, NOT_FINITE = "file type not read", "the model gave NaN"
_REMEDIES = flaws.REMEDIES | {
    photographs.NOT_FOUND: "add the file, or correct the table",
    photographs.BLANK: "check the flash, and that the eye is open",
    photographs.DAMAGED: "copy or export the file again",
    UNREAD: "export the picture as JPEG, PNG, TIFF or DICOM",
}
_UNFAMILIAR = flaws.GREY, flaws.FILTERED
_OEDEMA_LEVEL = 0.5


class Result(NamedTuple):
    status: str  # OK, or why it has no grade
    outcome: str
    reason: str
    flaw: str = ""  # A slight one, which leaves it its grade
    grade: int | None = None  # This and the next two are there if the status is OK.
    refers: bool | None = None  # By the model's answer alone
    answer: Answer | None = None
    image: str = ""
    who: patients.Identity = patients.Identity()
    digest: str = ""  # The SHA-256 of the file, if it could be read
    is_new: bool = True  # Whether it was looked at now, and not found in the ledger


def decide(card: Card, examined: Examined, answer: Answer | None) -> Result:
    """The one way from a photograph's flaws and a grader's answer to an outcome."""
    status = status_of(examined, answer)
    if status != records.OK or answer is None:
        return Result(status, records.RETAKE, advice(status))
    flaw = examined.flaw or (flaws.POOR_QUALITY if is_poor(answer) else "")
    grade, findings = _grade_and_findings(card, answer)
    if findings and flaw not in _UNFAMILIAR:
        outcome, reason = records.REFER, f"{findings} ({flaw})" if flaw else findings
    elif flaw:
        outcome, reason = records.RETAKE, advice(flaw)
    else:
        outcome, reason = records.CLEAR, ""
    return Result(status, outcome, reason, flaw, grade, bool(findings), answer)


def decide_for_benchmark(card: Card, examined: Examined, answer: Answer | None) -> Result:
    """A benchmark scores every photograph, so a spoiled one keeps its grade beside its outcome."""
    result = decide(card, examined, answer)
    if answer is None or not _is_finite(answer):
        return result
    grade, findings = _grade_and_findings(card, answer)
    return result._replace(status=records.OK, grade=grade, refers=bool(findings), answer=answer)


def status_of(examined: Examined, answer: Answer | None) -> str:
    if examined.status != records.OK or answer is None:
        return examined.status
    if answer.scores.get(engine.FUNDUS, 0) > 0:
        return flaws.NO_FUNDUS
    return records.OK if _is_finite(answer) else NOT_FINITE


def is_poor(answer: Answer) -> bool:
    return answer.scores.get(engine.QUALITY, 0) > 0


def other_findings(answer: Answer) -> list[str]:
    """What refers an eye, whatever its grade."""
    has_oedema = answer.scores.get(engine.OEDEMA, 0) > _OEDEMA_LEVEL
    return ["signs of macular oedema"] if has_oedema else []


def advice(fault: str) -> str:
    return f"{fault}: {_REMEDIES[fault]}" if fault in _REMEDIES else fault


def may_hide_disease(status: str) -> bool:
    """Whether a file may hold a sound photograph that nobody has graded.

    One that was looked at and found wanting is made good by another of the same eye.
    """
    looked_at = {records.OK, photographs.BLANK, *flaws.REMEDIES}
    return status not in looked_at - {flaws.FIELDS, flaws.PAGES, flaws.DISCOLOURED}


def summarize(results: list[Result]) -> drift.Summary | None:
    """For `drift`, if enough of them have a sketch."""
    sketches = [x.answer.sketch for x in results if x.answer and x.answer.sketch is not None]
    if len(sketches) < drift.MIN_PHOTOGRAPHS:
        return None
    outcomes = np.array([x.outcome for x in results])
    referred, retakes = np.mean(outcomes == records.REFER), np.mean(outcomes == records.RETAKE)
    return drift.summarize(np.array(sketches), referred, retakes)


def _is_finite(answer: Answer) -> bool:
    return bool(np.isfinite([*answer.probabilities, *answer.scores.values()]).all())


def _grade_and_findings(card: Card, answer: Answer) -> tuple[int, str]:
    """The findings are the reason to refer, or nothing."""
    probabilities = answer.probabilities[None]
    grade, findings = int(card.decision.grades(probabilities)[0]), other_findings(answer)
    if grade >= records.REFERABLE_GRADE:
        findings.insert(0, f"{records.GRADE_NAMES[grade].lower()} retinopathy")
    if not findings and card.decision.refers(probabilities)[0]:
        return grade, "the risk of referable retinopathy is above the model's threshold"
    return grade, " with ".join(findings)
