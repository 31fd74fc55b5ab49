"""How many visits each signed one stands for.

Readers see every referral and a share of the rest, the urgent ones first. Scored as they are, their
grades would hold all the disease that the grader found, and little of what it missed.
"""

import collections
from collections.abc import Iterable
from typing import NamedTuple

from drjax import records
from drjax.service.visits import Visit

_NAMES = {
    records.URGENT: "urgent referrals",
    records.ROUTINE: "routine referrals",
    records.CLEAR: "cleared visits",
}


class Weights(NamedTuple):
    by_visit: dict[int, float]  # Of the signed ones
    blind_spot: str  # Why they cannot stand for all, if they cannot


def of(visits: Iterable[Visit]) -> Weights:
    """Within each of the grader's outcomes, the signed visits stand for the unsigned ones too.

    A visit that a reader chose, or that lacks a gradable picture, stands only for itself.
    """
    weights, kinds = {}, collections.defaultdict(list)
    for visit in visits:
        kind = visit.by_grader.urgency or visit.by_grader.outcome
        is_queued = kind in _NAMES and (kind != records.CLEAR or visit.is_drawn)
        if visit.is_signed and not is_queued:
            weights[visit.id] = 1.0
        elif kind in _NAMES:
            kinds[kind].append(visit)
    unseen = []
    for kind, own in kinds.items():
        signed = [visit for visit in own if visit.is_signed]
        odds = {visit.id: 1 / visit.chance if kind == records.CLEAR else 1 for visit in signed}
        if total := sum(odds.values()):
            weights |= {number: share * len(own) / total for number, share in odds.items()}
        else:
            unseen.append(_NAMES[kind])
    which = " or ".join(unseen)
    return Weights(weights, f"none of the {which} in the queue is signed" if unseen else "")
