"""One picture is not two eyes, two visits, or two people's."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from drjax import records
from drjax.data.images import duplicates
from drjax.identity import dates
from drjax.screening import evidence
from drjax.screening.evidence import Gap
from drjax.screening.results import Result

_MAX_COMPARED = 500  # Of one patient's photographs, the last so many are compared by their pixels.


def gaps(screened: Sequence[Result]) -> dict[int, Gap]:
    """By the place of each graded photograph that cannot be what it is said to be.

    Between patients only equal files count, and within one also re-encoded or mirrored ones.
    """
    by_file, by_patient = collections.defaultdict(list), collections.defaultdict(list)
    for place, result in enumerate(screened):
        if result.who.patient and result.status == records.OK:
            if result.digest:
                by_file[result.digest].append(place)
            if result.fingerprint:
                by_patient[_patient(result)].append(place)
    found = {}
    for places in by_file.values():
        by_owner = {(*_patient(screened[x]), screened[x].who.eye): screened[x] for x in places}
        for place in places:
            if other := next((x for x in by_owner.values() if _clash(screened[place], x)), None):
                found[place] = _gap(screened[place], other)
    for places in by_patient.values():
        for place, other in _alike(screened, places[-_MAX_COMPARED:]):
            found.setdefault(place, _gap(screened[place], other))
    return found


def _alike(screened: Sequence[Result], places: list[int]) -> Iterator[tuple[int, Result]]:
    """One retina may well be seen at two visits, but is never both eyes."""
    own = [screened[place] for place in places]
    prints = np.array([np.frombuffer(bytes.fromhex(x.fingerprint), np.uint8) for x in own])
    is_one_retina, is_one_picture = duplicates.compare(prints)
    for a, b in zip(*np.nonzero(is_one_retina), strict=True):
        if _are_two_eyes(own[a], own[b]) or (is_one_picture[a, b] and _clash(own[a], own[b])):
            yield places[a], own[b]


def _clash(a: Result, b: Result) -> bool:
    are_two_visits = not dates.may_be_one(a.who.visit, b.who.visit)
    return _patient(a) != _patient(b) or _are_two_eyes(a, b) or are_two_visits


def _are_two_eyes(a: Result, b: Result) -> bool:
    return bool(a.who.eye and b.who.eye and a.who.eye != b.who.eye)


def _patient(result: Result) -> tuple[str, str]:
    return result.who.scope, result.who.patient.casefold()


def _gap(result: Result, other: Result) -> Gap:
    theirs = other.image if evidence.name(other) == evidence.name(result) else evidence.name(other)
    if other.image == result.image:
        theirs = "one that is filed under another patient, eye or day"
    reason = f"{evidence.name(result)} is the same picture as {theirs}"
    return Gap(reason, result.who.eye, "take a new photograph, as this one is a copy", True)
