"""Which cleared visits the readers see, and how many visits each signed one stands for.

Readers see every referral and a share of the rest, the urgent ones first. Scored as they are, their
grades would hold all the disease that the grader found, and little of what it missed.
"""

import collections
import random
from collections.abc import Iterable
from typing import NamedTuple

from drjax import records
from drjax.service.store import Db
from drjax.service.visits import Visit

MIN_DRAWN = 5  # Of each camera's cleared visits in each month, so that a small one has figures
_NAMES = {
    records.URGENT: "urgent referrals",
    records.ROUTINE: "routine referrals",
    records.CLEAR: "cleared visits",
}


class Weights(NamedTuple):
    by_visit: dict[int, float]  # Of those that have been read
    blind_spots: dict[str, str]  # For each camera whose read visits cannot stand for all, why not


def drawn(db: Db, visit: Visit, share: float) -> Visit:
    """Draws the lot of a visit that the grader has just cleared for the first time."""
    query = """SELECT 1 FROM visits WHERE camera = ? AND month = ? AND is_drawn
        AND json_extract(by_grader, '$.outcome') = ? LIMIT ?"""
    earlier = db.execute(query, [visit.camera, visit.month, records.CLEAR, MIN_DRAWN]).fetchall()
    chance = share if len(earlier) == MIN_DRAWN else 1.0
    return visit._replace(chance=chance, is_drawn=random.SystemRandom().random() < chance)


def weights_of(visits: Iterable[Visit]) -> Weights:
    """Among a camera's visits with one outcome, those that are read stand for the others too.

    A visit that a reader chose, or that lacks a gradable picture, stands only for itself.
    """
    weights, strata = {}, collections.defaultdict(list)
    for visit in visits:
        kind = visit.by_grader.urgency or visit.by_grader.outcome
        is_queued = kind in _NAMES and (kind != records.CLEAR or visit.is_drawn)
        if visit.review.verdict and not is_queued:
            weights[visit.id] = 1.0
        elif kind in _NAMES:
            strata[visit.camera, kind].append(visit)
    unread = collections.defaultdict(list)
    for (camera, kind), own in strata.items():
        read = [visit for visit in own if visit.review.verdict]
        odds = {visit.id: 1 / visit.chance if kind == records.CLEAR else 1 for visit in read}
        if total := sum(odds.values()):
            weights |= {number: share * len(own) / total for number, share in odds.items()}
        else:
            unread[camera].append(_NAMES[kind])
    reasons = {
        camera: f"none of the {' or '.join(kinds)} in the queue is signed"
        for camera, kinds in unread.items()
    }
    return Weights(weights, reasons)
