"""A photograph's result: its grade, its outcome, and the reason for that in plain words."""

from typing import NamedTuple

import numpy as np

from drjax import records
from drjax.data.images import dicom, photographs, signatures
from drjax.identity.record import Identity
from drjax.screening import drift, engine, fields, quality
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined

UNREAD, NOT_FINITE = "file type not read", "the model gave NaN"
UNREADABLE = "could not be read"
WAITING, COPYING = "waiting to be graded", "still being copied"  # In the service
NOT_LOOKED_AT = WAITING, COPYING, photographs.NOT_FOUND  # These count as no try.
NOT_MACULAR = {
    fields.DISC: "centred on the disc",
    fields.OTHER: "not seen to be centred on the macula",
}
_REMEDIES = {
    **quality.REMEDIES,
    **signatures.REMEDIES,
    **dict.fromkeys(
        NOT_MACULAR.values(), "take a picture centred on the macula, with the disc in view"
    ),
    dicom.FRAMES: "export each frame as a file of its own",
    dicom.NO_DECODER: "export the picture without compression",
    dicom.NO_PHOTOGRAPH: "take a colour photograph of the fundus",
    photographs.NOT_FOUND: "add the file, or correct the table",
    photographs.BLANK: "check the flash, and that the eye is open",
    photographs.DAMAGED: "copy or export the file again",
    UNREAD: signatures.EXPORT,
    COPYING: "wait for the rest of the file",
}
UNUSUAL = "a retina that looks unlike healthy ones"
_UNFAMILIAR = quality.GREY, quality.FILTERED
_OEDEMA_THRESHOLD = 0.5
_URGENT_GRADE = 3  # A proliferative eye is often given 3.


class Result(NamedTuple):
    status: str  # OK, or why it has no grade
    outcome: str
    reason: str
    defect: str = ""  # A slight one, which leaves it its grade
    grade: int | None = None  # The grade, `refers` and the answer need the status OK.
    refers: bool | None = None  # By the model's answer alone
    answer: Answer | None = None  # With the probabilities as any anchoring has shifted them
    image: str = ""
    who: Identity = Identity()
    file_hash: str = ""  # Its key in the result cache, if it could be read
    is_new: bool = True  # Whether it was looked at now, and not found in the result cache
    urgency: str = ""  # Of a referral
    field: str = ""  # From here on, they are as the photograph was `Examined`.
    disc_side: int = 0
    digest: str = ""
    fingerprint: str = ""
    day: str = ""

    @property
    def is_gradable(self) -> bool:
        """Returns whether disease would show in it. It may be of any field."""
        return self.status == records.OK and not self.defect

    @property
    def is_seen_well(self) -> bool:
        return self.is_gradable and self.field == fields.MACULA

    @property
    def is_healthy(self) -> bool:
        return self.is_gradable and self.outcome != records.REFER

    @property
    def is_doubtful(self) -> bool:
        """Returns whether the model saw disease in a kind of picture that it may not know."""
        return bool(self.refers) and self.outcome != records.REFER

    @property
    def fault(self) -> str:
        """Returns why it does not show the eye well, if it does not."""
        if self.status != records.OK:
            return self.status
        return self.defect or NOT_MACULAR.get(self.field, "")


def decide(metadata: ModelMetadata, examined: Examined, answer: Answer | None) -> Result:
    """Turns a photograph's defects and a grader's answer into an outcome, for every caller."""
    status = status_of(examined, answer)
    result = Result(status, records.RETAKE, "")._replace(
        field=fields.OTHER if status == quality.NO_FUNDUS else examined.field,
        disc_side=examined.disc_side,
        digest=examined.digest,
        fingerprint=examined.fingerprint,
        day=examined.day,
    )
    if status != records.OK or answer is None:
        return result._replace(reason=advice(status))
    defect = examined.defect or (quality.POOR_QUALITY if is_poor(answer) else "")
    answer = _as_read(metadata, answer, defect)
    grade, findings = _grade_and_findings(metadata, answer)
    result = result._replace(defect=defect, grade=grade, refers=bool(findings), answer=answer)
    if findings and defect not in _UNFAMILIAR:
        return result._replace(
            outcome=records.REFER,
            reason=f"{findings} ({defect})" if defect else findings,
            urgency=urgency(grade, answer),
        )
    if result.fault:
        return result._replace(reason=advice(result.fault))
    return result._replace(outcome=records.CLEAR)


def decide_for_benchmark(
    metadata: ModelMetadata, examined: Examined, answer: Answer | None
) -> Result:
    """A benchmark scores every photograph, so an ungradable one keeps its grade."""
    result = decide(metadata, examined, answer)
    if answer is None or not _is_finite(answer):
        return result
    defect = result.defect if result.status == records.OK else result.status
    answer = _as_read(metadata, answer, defect)
    grade, findings = _grade_and_findings(metadata, answer)
    return result._replace(
        status=records.OK, defect=defect, grade=grade, refers=bool(findings), answer=answer
    )


def status_of(examined: Examined, answer: Answer | None) -> str:
    if examined.status != records.OK or answer is None:
        return examined.status
    if answer.scores.get(engine.FUNDUS, 0) > 0:
        return quality.NO_FUNDUS
    return records.OK if _is_finite(answer) else NOT_FINITE


def is_poor(answer: Answer) -> bool:
    return answer.scores.get(engine.QUALITY, 0) > 0


def other_findings(answer: Answer) -> list[str]:
    """Returns what refers an eye, whatever its grade."""
    findings = []
    if has_oedema(answer):
        findings.append("signs of macular oedema")
    if is_unusual(answer):
        findings.append(UNUSUAL)
    return findings


def anchored(metadata: ModelMetadata, answer: Answer) -> Answer:
    """An eye that is referred stays as it is, for whatever reason it is referred."""
    if other_findings(answer):
        return answer
    return answer._replace(probabilities=metadata.decision.anchored(answer.probabilities[None])[0])


def is_unusual(answer: Answer) -> bool:
    return bool(answer.scores.get(engine.UNUSUAL, 0) > 0)


def has_oedema(answer: Answer) -> bool:
    return bool(answer.scores.get(engine.OEDEMA, 0) > _OEDEMA_THRESHOLD)


def urgency(grade: int, answer: Answer) -> str:
    """Returns the urgency of a referral."""
    return records.URGENT if grade >= _URGENT_GRADE or has_oedema(answer) else records.ROUTINE


def advice(fault: str) -> str:
    return f"{fault}: {_REMEDIES[fault]}" if fault in _REMEDIES else fault


def remedy(fault: str) -> str:
    return _REMEDIES.get(fault, "export the picture again, or take a new one")


def may_hide_disease(status: str) -> bool:
    """Returns whether a file may hold a gradable photograph that nobody has graded.

    One that was looked at and found wanting is superseded by another of the same eye.
    """
    looked_at = {records.OK, photographs.BLANK, dicom.NO_PHOTOGRAPH, *quality.REMEDIES}
    return status not in looked_at - {quality.FIELDS, quality.PAGES, quality.DISCOLOURED}


def summarize(results: list[Result]) -> drift.Summary | None:
    """Returns their summary for `drift`, if enough of them have a projection."""
    answers = [result.answer for result in results if result.answer]
    projections = [answer.projection for answer in answers if answer.projection is not None]
    if len(projections) < drift.MIN_PHOTOGRAPHS:
        return None
    referred = np.mean([result.outcome == records.REFER for result in results if result.answer])
    return drift.summarize(np.array(projections), float(referred))


def _is_finite(answer: Answer) -> bool:
    return bool(np.isfinite([*answer.probabilities, *answer.scores.values()]).all())


def _as_read(metadata: ModelMetadata, answer: Answer, defect: str) -> Answer:
    """Returns the answer anchored, and not unusual where a defect explains its looks."""
    if defect and is_unusual(answer):
        answer = answer._replace(scores={**answer.scores, engine.UNUSUAL: 0.0})
    return anchored(metadata, answer)


def _grade_and_findings(metadata: ModelMetadata, answer: Answer) -> tuple[int, str]:
    """The findings are the reason to refer, or nothing."""
    probabilities = answer.probabilities[None]
    grade, findings = int(metadata.decision.grades(probabilities)[0]), other_findings(answer)
    if grade >= records.REFERABLE_GRADE:
        findings.insert(0, f"{records.GRADE_NAMES[grade].lower()} retinopathy")
    is_risky = metadata.decision.refers(probabilities)[0] or answer.scores.get(engine.MEMBER_REFERS)
    if not findings and is_risky:
        return grade, "the risk of referable retinopathy is above the model's threshold"
    return grade, " with ".join(findings)
