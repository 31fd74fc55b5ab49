"""What a photographer needs to know of a visit: whether each eye is done. It tells no grade."""

import time
from typing import NamedTuple

from drjax.identity import eyes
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


class Sitting(NamedTuple):
    visit: Visit
    eyes: list[Eye]  # The right one first, as one faces the patient
    others: list[Photograph]  # Which name no eye


def recent(db: Db, patient: str | None = None) -> list[Sitting]:
    """The patient's, or else those that the latest photographs are of."""
    if patient:
        found = visits.latest(db, _NUM_SHOWN, patient=patient)
    else:
        query = "SELECT visit FROM photographs ORDER BY id DESC LIMIT ?"
        numbers = dict.fromkeys(x for (x,) in db.execute(query, [10 * _NUM_SHOWN]))
        found = [visits.get(db, number) for number in list(numbers)[:_NUM_SHOWN]]
    sittings = [(x, photographs.of_visits(db, [x.id])) for x in found]
    return [_sitting(visit, own) for visit, own in sittings if own and is_recent(own[-1])]


def is_recent(photograph: Photograph) -> bool:
    return time.time() - photograph.arrived < _RECENT_SECONDS


def _sitting(visit: Visit, own: list[Photograph]) -> Sitting:
    by_side = {side: [x for x in own if x.result.who.eye == side] for side in (*eyes.BOTH, "")}
    both = [Eye(x, *_state(visit, x, by_side[x]), by_side[x]) for x in reversed(eyes.BOTH)]
    return Sitting(visit, both, by_side[""])


def _state(visit: Visit, side: str, own: list[Photograph]) -> tuple[str, str]:
    verdict = visit.by_grader
    if verdict.eyes[side].lack == verdicts.ABSENT:
        return DONE, "it cannot be photographed"
    if not own:
        return MISSING, "take a photograph"
    if any(x.result.status == photographs.WAITING for x in own):
        return WAITING, ""
    if not visit.patient:
        return AGAIN, "it names no patient: enter the id, and take it again"
    if verdict.eyes[side].lack == verdicts.UNGRADABLE:
        return DONE, "three tries are enough; a reader will look at this eye"
    if side in verdict.remedies:
        return AGAIN, ": ".join(filter(None, [own[-1].result.fault, verdict.remedies[side]]))
    return DONE, ""
