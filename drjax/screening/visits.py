"""One outcome for each patient and visit, from those of the photographs."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from drjax import records
from drjax.identity import eyes
from drjax.screening import copies, evidence, results, strays
from drjax.screening.evidence import Gap
from drjax.screening.results import Result

_UNGRADABLE = (
    "ungradable after three pictures or more, as with a cataract or a vitreous haemorrhage"
)
_MAX_WARNINGS = 5


class Visit(NamedTuple):
    patient: str
    visit: str
    outcome: str
    grade: int | None
    reason: str
    left_grade: int | None
    right_grade: int | None
    scope: str  # The folder or issuer within which the id is one person
    members: list[int]  # The places of its photographs among the results
    urgency: str  # Of a referral
    remedies: dict[str, str]  # For each eye to take again, or else for a file
    conflicts: list[str]  # Where the records contradict each other

    @property
    def retake(self) -> str:
        return "; ".join(f"{_called(eye)}: {remedy}" for eye, remedy in self.remedies.items())


def visits(screened: Sequence[Result]) -> list[Visit]:
    """A photograph without a patient is a visit of its own."""
    places: dict[object, list[int]] = collections.defaultdict(list)
    by_id = collections.defaultdict(list)
    for place, result in enumerate(screened):
        who = result.who
        patient = who.scope, who.patient.casefold()
        places[(patient, who.visit) if who.patient else place].append(place)
        by_id[patient].append(result)
    differences = {x: evidence.two_people(own) for x, own in by_id.items() if x[1]}
    groups = [[screened[place] for place in members] for members in places.values()]
    copied = copies.gaps(screened)
    found = []
    for visit, members, doubts in zip(groups, places.values(), strays.gaps(groups), strict=True):
        who = visit[0].who
        if not who.patient:
            found.append(_of_nobody(visit[0], members))
            continue
        gaps = [copied[place] for place in members if place in copied]
        if key := differences[who.scope, who.patient.casefold()]:
            gaps += evidence.of_both(f"the id has two people, who differ in the {key}")
        found.append(_of_patient(visit, members, gaps + evidence.gaps(visit) + doubts))
    return found


def warnings(by_visit: Iterable[Visit]) -> list[str]:
    """A line for each of the first few patients whose records conflict."""
    lines = {
        x.patient: f"Warning: a conflict for patient {x.patient}: {x.conflicts[0]}."
        for x in by_visit
        if x.conflicts
    }
    shown, more = list(lines.values())[:_MAX_WARNINGS], len(lines) - _MAX_WARNINGS
    if more > 0:
        shown.append(f"Warning: {more} more patients have a conflict, which their reasons name.")
    return shown


def _of_patient(visit: list[Result], members: list[int], gaps: list[Gap]) -> Visit:
    who, referred = visit[0].who, [x for x in visit if x.outcome == records.REFER]
    worst = {x.who.eye: x for x in sorted(referred, key=_gravity)}
    findings = {eye: _about(result) for eye, result in worst.items()}
    findings |= {eye: f"{eye} eye: {_UNGRADABLE}" for eye in evidence.ungradable_eyes(visit)}
    conflicts = _distinct(gap.reason for gap in gaps if gap.is_conflict)
    urgency = ""
    if findings:
        outcome, reasons = records.REFER, [*(findings[x] for x in sorted(findings)), *conflicts]
        is_urgent = any(x.urgency == records.URGENT for x in referred)
        urgency = records.URGENT if is_urgent else records.ROUTINE
    elif gaps:
        outcome, reasons = records.RETAKE, _distinct(gap.reason for gap in gaps)
    else:
        outcome, reasons = records.CLEAR, []
    remedies: dict[str, str] = {}
    for gap in sorted(gaps, key=lambda gap: gap.eye):
        if gap.eye and gap.eye not in findings:
            remedies.setdefault(gap.eye, gap.remedy)
    left, right = (_worst_grade([x for x in visit if x.who.eye == eye]) for eye in eyes.BOTH)
    grade = _worst_grade(visit) if referred or outcome == records.CLEAR else None
    return Visit(
        *(who.patient, who.visit, outcome, grade, "; ".join(reasons), left, right, who.scope),
        *(members, urgency, remedies, conflicts),
    )


def _of_nobody(result: Result, members: list[int]) -> Visit:
    """It can be referred, but is never clear."""
    subject, gaps = result.who.eye or evidence.name(result), []
    if result.outcome != records.REFER:
        remedy = results.remedy(result.fault) if result.fault else "say whose photograph it is"
        gaps = [Gap("", subject, remedy)]
    reasons = filter(None, [f"{evidence.name(result)} has no patient", result.reason])
    return _of_patient([result], members, gaps)._replace(reason="; ".join(reasons))


def _gravity(result: Result) -> tuple[bool, int]:
    return result.urgency == records.URGENT, result.grade or 0


def _worst_grade(visit: list[Result]) -> int | None:
    """A defective picture's low grade, or another field's alone, cannot stand for an eye."""
    if all(x.outcome == records.RETAKE for x in visit):
        return None
    return max(x.grade or 0 for x in visit if x.outcome != records.RETAKE or x.is_gradable)


def _about(result: Result) -> str:
    return f"{_called(result.who.eye or evidence.name(result))}: {result.reason}"


def _called(subject: str) -> str:
    return f"{subject} eye" if subject in eyes.BOTH else subject


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
