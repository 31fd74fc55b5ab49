"""What a photographer needs to know of a visit: whether each eye is done. It tells no grade."""

from typing import NamedTuple

from drjax.identity import eyes
from drjax.screening import blockers, groups, results
from drjax.service import lists, photographs, verdicts, visits
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.visits import Visit

DONE, WAITING, AGAIN, MISSING, CHECK = "done", "waiting", "again", "missing", "check"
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
    withdrawn: list[Photograph]


def recent(db: Db, patient: str | None = None) -> list[Encounter]:
    """Returns the patient's, or else those that the latest photographs are of."""
    if patient:
        found = lists.of_patient(db, patient, _NUM_SHOWN, with_withdrawn=True)
    else:
        query = "SELECT visit FROM photographs ORDER BY id DESC LIMIT ?"
        numbers = dict.fromkeys(number for (number,) in db.execute(query, [10 * _NUM_SHOWN]))
        found = [visits.get(db, number) for number in list(numbers)[:_NUM_SHOWN]]
    stored = [
        (visit, photographs.of_visits(db, [visit.id], with_withdrawn=True)) for visit in found
    ]
    return [_encounter(visit, own) for visit, own in stored if own and own[-1].is_recent]


def _encounter(visit: Visit, stored: list[Photograph]) -> Encounter:
    own = [photograph for photograph in stored if not photograph.is_withdrawn]
    screened = groups.adopt_copies([photograph.result for photograph in own])
    by_side: dict[str, list[Photograph]] = {eyes.RIGHT: [], eyes.LEFT: [], "": []}
    for photograph, result in zip(own, screened, strict=True):
        by_side[result.who.eye].append(photograph)
    others, exhausted = by_side.pop(""), blockers.exhausted_eyes(screened)
    both = []
    for side, of_side in by_side.items():
        state, advice = _state(visit, side, of_side, is_exhausted=side in exhausted)
        both.append(Eye(side, state, advice, of_side))
    return Encounter(visit, both, others, [one for one in stored if one.is_withdrawn])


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
        return CHECK, "it names no patient: move it to the right one"
    if is_exhausted:
        return DONE, "three tries are enough; a reader will look at this eye"
    if side not in verdict.remedies:
        return DONE, ""
    if side in visit.unseen_eyes.split():
        return AGAIN, ": ".join(filter(None, [own[-1].result.fault, verdict.remedies[side]]))
    # From here on the eye is seen well, so another photograph would not help.
    if any(results.may_hide_disease(photograph.result.status) for photograph in own):
        return CHECK, "one file cannot be read: withdraw it"
    if verdict.conflicts:
        return (
            CHECK,
            "the picture is good, but its record is in doubt: move or withdraw what is wrong",
        )
    return DONE, "a reader will look at the other picture of this eye"
