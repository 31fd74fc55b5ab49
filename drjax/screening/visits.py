"""One outcome for each patient and visit, from those of the photographs."""

import collections
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from drjax import records
from drjax.data import patients
from drjax.screening import results
from drjax.screening.results import Result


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


def visits(screened: Sequence[Result]) -> list[Visit]:
    """A photograph without a patient is a visit of its own."""
    places: dict[object, list[int]] = collections.defaultdict(list)
    for place, result in enumerate(screened):
        who = result.who
        places[(who.scope, who.patient, who.visit) if who.patient else place].append(place)
    groups = [[screened[place] for place in members] for members in places.values()]
    return list(map(_summary, groups, places.values(), _doubts(groups)))


def _summary(visit: list[Result], members: list[int], doubts: list[str]) -> Visit:
    first, who = visit[0], visit[0].who
    referred = [x for x in visit if x.outcome == records.REFER]
    if not who.patient:
        outcome = records.REFER if referred else records.RETAKE
        reasons = [f"{_name(first)} has no patient", first.reason]
    elif referred:
        outcome, reasons = records.REFER, [_about(x) for x in _worst_of_each_eye(referred)]
    else:
        reasons = [*_gaps(visit), *doubts]
        outcome = records.RETAKE if reasons else records.CLEAR
    left, right = (_worst_grade([x for x in visit if x.who.eye == eye]) for eye in patients.EYES)
    grade = None if outcome == records.RETAKE else _worst_grade(visit)
    reason = "; ".join(dict.fromkeys(filter(None, reasons)))
    return Visit(who.patient, who.visit, outcome, grade, reason, left, right, who.scope, members)


def _gaps(visit: list[Result]) -> list[str]:
    """Why a visit without a referral cannot be cleared."""
    gaps = [f"{_name(x)}: {x.reason}" for x in visit if results.may_hide_disease(x.status)]
    unplaced = [x for x in visit if not x.who.eye]
    only_eyes = {x.who.only_eye for x in visit} - {""}
    for eye in patients.EYES:
        own = [x for x in visit if x.who.eye == eye]
        if any(x.outcome == records.CLEAR for x in own):
            continue
        if own:
            gaps += [_about(x) for x in own if not results.may_hide_disease(x.status)]
        elif not only_eyes or eye in only_eyes:
            gaps += [f"{_name(x)}: which eye it shows is not known" for x in unplaced]
            gaps += [] if unplaced else [f"{eye} eye: no photograph"]
    return gaps


class _Register:
    """The numbers of the visits that have a patient, by where a stray photograph could belong."""

    def __init__(self, groups: list[list[Result]]) -> None:
        self._owners = [visit[0].who for visit in groups]
        self._by_folder: dict[str, dict[str, set[int]]] = collections.defaultdict(dict)
        self._by_person: dict[tuple[str, str], set[int]] = collections.defaultdict(set)
        for number, visit in enumerate(groups):
            for result in visit:
                if patient := result.who.patient:
                    in_folder = self._by_folder[patients.home(result.image)]
                    in_folder.setdefault(patient.lower(), set()).add(number)
                    self._by_person[result.who.scope, patient].add(number)

    def of_namesakes(self, result: Result) -> set[int]:
        """The visits with its id, in its folder or scope, that no date or issuer sets apart."""
        who = result.who
        in_folder = self._by_folder[patients.home(result.image)][who.patient.lower()]
        namesakes = in_folder | self._by_person[who.scope, who.patient]
        return {number for number in namesakes if _may_be_one(who, self._owners[number])}

    def of_neighbours(self, result: Result) -> set[int]:
        """The visits of its folder's only patient, or of those there whose id is in its name."""
        in_folder = self._by_folder[patients.home(result.image)]
        ids = list(in_folder) if len(in_folder) == 1 else re.split(r"[\W_]+", _name(result).lower())
        return {number for patient in ids for number in in_folder.get(patient, ())}


def _doubts(groups: list[list[Result]]) -> list[list[str]]:
    """For each visit, the photographs outside it that are not clear, and may be that patient's."""
    register = _Register(groups)
    doubts: list[list[str]] = [[] for _ in groups]
    for number, visit in enumerate(groups):
        for result in visit:
            if result.outcome == records.CLEAR:
                continue
            find = register.of_namesakes if result.who.patient else register.of_neighbours
            for other in find(result) - {number}:
                doubts[other].append(f"{_name(result)} may be of this visit, and is not clear")
    return doubts


def _may_be_one(a: patients.Identity, b: patients.Identity) -> bool:
    have_two_dates = a.visit and b.visit and a.visit != b.visit
    have_two_issuers = a.issuer and b.issuer and a.issuer != b.issuer
    return not have_two_dates and not have_two_issuers


def _worst_of_each_eye(referred: list[Result]) -> list[Result]:
    worst = {x.who.eye: x for x in sorted(referred, key=lambda x: x.grade or 0)}
    return [worst[eye] for eye in sorted(worst)]


def _worst_grade(visit: list[Result]) -> int | None:
    """A retake's grade says too little to stand for an eye."""
    grades = [x.grade for x in visit if x.outcome != records.RETAKE and x.grade is not None]
    return max(grades, default=None)


def _about(result: Result) -> str:
    what = f"{result.who.eye} eye" if result.who.eye else _name(result)
    return f"{what}: {result.reason}"


def _name(result: Result) -> str:
    return posixpath.basename(result.image)
