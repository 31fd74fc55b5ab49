"""One outcome for each patient and visit, from those of the photographs."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from drjax import records
from drjax.identity import eyes, record
from drjax.screening import blockers, groups, results
from drjax.screening.blockers import Blocker
from drjax.screening.results import Result

_UNGRADABLE = (
    "ungradable after three pictures or more, as with a cataract or a vitreous haemorrhage"
)
_MAX_WARNINGS = 5


class Visit(NamedTuple):
    scope: str  # The folder or issuer within which the id is one person
    patient: str
    visit: str
    outcome: str
    urgency: str
    reason: str
    grade: int | None
    left_grade: int | None
    right_grade: int | None
    remedies: dict[str, str]  # For each eye to take again, or else for a file
    conflicts: list[str]  # Where the records contradict each other
    members: list[int]  # The places of its photographs among the results
    outsiders: list[int]  # The places of others that keep it from being clear

    @property
    def retake(self) -> str:
        return "; ".join(f"{_called(eye)}: {remedy}" for eye, remedy in self.remedies.items())


def visits(screened: Sequence[Result]) -> list[Visit]:
    """A photograph without a patient is a visit of its own."""
    by_patient = collections.defaultdict(list)
    for result in screened:
        by_patient[result.who.patient_key].append(result)
    two_people = {key: blockers.two_people(own) for key, own in by_patient.items() if key[1]}
    encounters = groups.encounters(screened)
    # A visit with too many photographs has a conflict anyway, so no time is spent on its copies.
    plausible = [members for members in encounters if len(members) <= blockers.MAX_PHOTOGRAPHS]
    copies = groups.clashing_copies(screened, {place for some in plausible for place in some})
    found = []
    for members, outsiders in zip(encounters, groups.outsiders(screened, encounters), strict=True):
        visit = [screened[place] for place in members]
        if not visit[0].who.patient:
            found.append(_of_nobody(visit[0], members))
            continue
        blocking = [
            blockers.of_copy(screened[place], copies[place]) for place in members if place in copies
        ]
        if difference := two_people[visit[0].who.patient_key]:
            blocking += blockers.of_both_eyes(f"{blockers.TWO_PEOPLE} {difference}")
        blocking += blockers.of_visit(visit)
        blocking += [blockers.of_outsider(screened[place]) for place in outsiders]
        found.append(_judged(visit, members, blocking)._replace(outsiders=outsiders))
    return found


def warnings(screened: Sequence[Result], by_visit: Iterable[Visit]) -> list[str]:
    """Returns lines on files without a patient, a few conflicts, and what was not understood."""
    differing: dict[str, str] = {}
    num_withheld, conflicts = 0, {}
    for visit in by_visit:
        own = [screened[place] for place in visit.members]
        if keys := blockers.differences(own):
            num_withheld += 1
            example = " and ".join(dict.fromkeys(result.image for result in (own[0], own[-1])))
            differing |= dict.fromkeys(keys, example) | differing
        if others := [text for text in visit.conflicts if not text.startswith(blockers.DIFFER)]:
            conflicts[visit.patient] = others[0]
    lines = [f"a conflict for patient {patient}: {text}" for patient, text in conflicts.items()]
    if len(lines) > _MAX_WARNINGS:
        more = len(lines) - _MAX_WARNINGS
        lines[_MAX_WARNINGS:] = [f"{more} more patients have a conflict, which their reasons name"]
    if differing:
        example = differing.get(record.FILE_NAME) or next(iter(differing.values()))
        lines.append(
            f"photographs such as {example} may be of two people or days, which withholds clear "
            f"from {num_withheld} of the visits: {blockers.question(list(differing))}"
        )
    unassigned = [result.image for result in screened if not result.who.patient]
    if 0 < len(unassigned) < len(screened):
        lines.insert(0, f"{len(unassigned)} photographs have no patient, such as {unassigned[0]}")
    return [f"Warning: {line}." for line in lines]


def _judged(visit: list[Result], members: list[int], blocking: list[Blocker]) -> Visit:
    """A referral stands beside the advice to take an eye again, until its tries are used up."""
    referred = [result for result in visit if result.outcome == records.REFER]
    exhausted = blockers.exhausted_eyes(visit)
    findings = {eye: f"{eye} eye: {_UNGRADABLE}" for eye in exhausted}
    for result in sorted(referred, key=_gravity):
        subject = _called(result.who.eye or blockers.name(result))
        findings[result.who.eye] = f"{subject}: {result.reason}"
    conflicts = _distinct(blocker.reason for blocker in blocking if blocker.is_conflict)
    urgency = ""
    if findings:
        outcome, reasons = records.REFER, [findings[eye] for eye in sorted(findings)] + conflicts
        is_urgent = any(result.urgency == records.URGENT for result in referred)
        urgency = records.URGENT if is_urgent else records.ROUTINE
    elif blocking:
        outcome, reasons = records.RETAKE, _distinct(blocker.reason for blocker in blocking)
    else:
        outcome, reasons = records.CLEAR, []
    remedies: dict[str, str] = {}
    for blocker in sorted(blocking, key=lambda blocker: blocker.subject):
        if blocker.subject and blocker.subject not in exhausted:
            remedies.setdefault(blocker.subject, blocker.remedy)
    who = visit[0].who
    return Visit(
        scope=who.scope,
        patient=who.patient,
        visit=who.visit or who.file_day,
        outcome=outcome,
        urgency=urgency,
        reason="; ".join(reasons),
        grade=_worst_grade(visit) if referred or outcome == records.CLEAR else None,
        left_grade=_worst_grade(blockers.of_eye(visit, eyes.LEFT)),
        right_grade=_worst_grade(blockers.of_eye(visit, eyes.RIGHT)),
        remedies=remedies,
        conflicts=conflicts,
        members=members,
        outsiders=[],
    )


def _of_nobody(result: Result, members: list[int]) -> Visit:
    """A photograph without a patient can be referred, but is never clear."""
    name, blocking = blockers.name(result), []
    if result.outcome != records.REFER:
        remedy = results.remedy(result.fault) if result.fault else "say whose photograph it is"
        blocking.append(Blocker("", result.who.eye or name, remedy))
    reasons = filter(None, [f"{name} has no patient", result.reason])
    return _judged([result], members, blocking)._replace(reason="; ".join(reasons))


def _gravity(result: Result) -> tuple[bool, int]:
    return result.urgency == records.URGENT, result.grade or 0


def _worst_grade(visit: list[Result]) -> int | None:
    """A defective picture's low grade, or another field's alone, cannot stand for an eye."""
    if all(result.outcome == records.RETAKE for result in visit):
        return None
    counted = [result for result in visit if result.outcome != records.RETAKE or result.is_gradable]
    return max(result.grade or 0 for result in counted)


def _called(subject: str) -> str:
    return f"{subject} eye" if subject in eyes.BOTH else subject


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
