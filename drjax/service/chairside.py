"""What a photographer needs to know of a visit: whether each eye is done. It tells no grade."""

import time
from typing import NamedTuple

from drjax.identity import eyes
from drjax.screening import blockers, groups, results
from drjax.service import photographs, verdicts, visits
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.visits import Visit

DONE, WAITING, AGAIN, MISSING = "done", "waiting", "again", "missing"
_RECENT_SECONDS = 24 * 3600  # Older visits are not a photographer's to see.
_NUM_SHOWN = 4


class Eye(NamedTuple):
    side: str
    state: str
    advice: str
    photographs: list[Photograph]


class Encounter(NamedTuple):
    visit: Visit
    eyes: list[Eye]  # The right one first, as one faces the patient
    others: list[Photograph]  # Which name no eye


def recent(db: Db, patient: str | None = None) -> list[Encounter]:
    """Returns the patient's, or else those that the latest photographs are of."""
    if patient:
        found = visits.latest(db, _NUM_SHOWN, patient=patient)
    else:
        query = "SELECT visit FROM photographs ORDER BY id DESC LIMIT ?"
        numbers = dict.fromkeys(number for (number,) in db.execute(query, [10 * _NUM_SHOWN]))
        found = [visits.get(db, number) for number in list(numbers)[:_NUM_SHOWN]]
    with_photographs = [(visit, photographs.of_visits(db, [visit.id])) for visit in found]
    return [_encounter(visit, own) for visit, own in with_photographs if own and is_recent(own[-1])]


def is_recent(photograph: Photograph) -> bool:
    return time.time() - photograph.arrived < _RECENT_SECONDS


def _encounter(visit: Visit, own: list[Photograph]) -> Encounter:
    screened = groups.adopt_copies([photograph.result for photograph in own])
    by_side: dict[str, list[Photograph]] = {eyes.RIGHT: [], eyes.LEFT: [], "": []}
    for photograph, result in zip(own, screened, strict=True):
        by_side[result.who.eye].append(photograph)
    others, exhausted = by_side.pop(""), blockers.exhausted_eyes(screened)
    both = []
    for side, of_side in by_side.items():
        state, advice = _state(visit, side, of_side, is_exhausted=side in exhausted)
        both.append(Eye(side, state, advice, of_side))
    return Encounter(visit, both, others)


def _state(visit: Visit, side: str, own: list[Photograph], is_exhausted: bool) -> tuple[str, str]:
    verdict = visit.by_grader
    if verdict.eyes[side].lack == verdicts.ABSENT:
        return DONE, "it cannot be photographed"
    if not own:
        return MISSING, "take a photograph"
    is_being_graded = any(photograph.result.status == results.WAITING for photograph in own)
    if is_being_graded or verdict.remedies.get(side) == results.remedy(results.COPYING):
        return WAITING, ""
    if not visit.patient:
        return AGAIN, "it names no patient: enter the id, and take it again"
    if is_exhausted:
        return DONE, "three tries are enough; a reader will look at this eye"
    if side in verdict.remedies:
        return AGAIN, ": ".join(filter(None, [own[-1].result.fault, verdict.remedies[side]]))
    return DONE, ""
