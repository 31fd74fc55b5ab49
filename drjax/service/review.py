"""Who reads which visit, what she may know of it, and signing."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from drjax import records
from drjax.identity import eyes
from drjax.screening import results
from drjax.service import (
    judging,
    log,
    originals,
    photographs,
    readings,
    refusals,
    standing,
    verdicts,
    visits,
)
from drjax.service.accounts import ADMINISTRATOR, Account
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.verdicts import Eye
from drjax.service.visits import Visit

HOLD_SECONDS = 90  # An open page renews its lock, which a browser may do only once a minute.


class Findings(NamedTuple):
    """What a reader signs."""

    version: int  # Of the visit, as she saw it
    eyes: Mapping[str, Eye]
    note: str = ""
    wants_second: bool = False


class Locks:
    """Who has which visit open, so that two readers are not led to the same one."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[int, float]] = {}
        self._lock = threading.Lock()

    def take(self, reader: str, visit: int) -> None:
        with self._lock:
            self._open[reader] = visit, time.monotonic() + HOLD_SECONDS

    def release(self, reader: str, visit: int) -> None:
        with self._lock:
            if reader in self._open and self._open[reader][0] == visit:
                del self._open[reader]

    def of_others(self, reader: str) -> dict[int, str]:
        with self._lock:
            held = [
                (name, visit) for name, (visit, end) in self._open.items() if end > time.monotonic()
            ]
        return {visit: name for name, visit in held if name != reader}


def next_for(db: Db, locks: Locks, reader: str) -> int | None:
    taken = locks.of_others(reader)
    query = "SELECT * FROM visits WHERE place NOT NULL AND NOT waiting ORDER BY place, id"
    for visit in map(visits.of_row, db.execute(query)):
        if visit.id not in taken and not needs_another(visit, reader):
            locks.take(reader, visit.id)
            return visit.id
    return None


def needs_another(visit: Visit, reader: str) -> bool:
    """Returns whether it waits for a second or a third reader, and she is an earlier one."""
    is_waiting = visit.state in (standing.SECOND_READING, standing.DISPUTED)
    return is_waiting and reader in visit.review.readers


def sign(db: Db, clinic: Clinic, reader: str, number: int, findings: Findings) -> None:
    visit, own = _unchanged(db, number, findings.version), photographs.of_visits(db, [number])
    if visit.waiting:
        raise refusals.Conflict("a photograph of this visit is being graded; try again in a moment")
    if needs_another(visit, reader):
        raise refusals.Conflict("you have read this visit, and it now needs another reader")
    if not own:
        raise refusals.Conflict("this visit has no photograph, so there is nothing to sign")
    for photograph in own:
        originals.require(clinic.store, photograph)
    _check_eyes(own, findings.eyes)
    verdict = verdicts.of_reader(findings.eyes, reader, time.time(), findings.note)
    if verdict.outcome == records.CLEAR and (reason := _why_not_clear(db, visit, own)):
        raise refusals.Conflict(f"this visit cannot be signed as clear, as {reason}")
    reading = standing.Reading(
        verdict=verdict,
        pictures=set(readings.pictures(own)),
        doubts=judging.doubts(db, visit, own),
        is_second=visit.state == standing.SECOND_READING,
        wants_second=findings.wants_second,
    )
    readings.add(db, reading, own)
    log.record(db, reader, f"signed reading {visit.review.num_readings + 1}", number)
    if findings.wants_second:
        log.record(db, reader, "asked for a second reading", number)
    judging.recompute(db, clinic, [number])


def ask_for_second(db: Db, clinic: Clinic, reader: str, number: int) -> None:
    if not visits.get(db, number).is_signed:
        raise refusals.Conflict("only a signed visit can have a second reading")
    log.record(db, reader, "asked for a second reading", number)
    readings.want_second(db, number, True)
    judging.recompute(db, clinic, [number])


def cancel_second(db: Db, clinic: Clinic, account: Account, number: int) -> None:
    visit = visits.get(db, number)
    if visit.state != standing.SECOND_READING:
        raise refusals.Conflict("this visit does not wait for a second reading")
    if account.name not in visit.review.readers and not account.may(ADMINISTRATOR):
        raise refusals.Forbidden("only its first reader or an administrator can cancel that")
    log.record(db, account.name, "cancelled the second reading", number)
    readings.want_second(db, number, False)
    judging.recompute(db, clinic, [number])


def gradable_sides(own: Sequence[Photograph]) -> set[str]:
    """Returns the eyes of which a reader can see a picture. One without an eye may show either."""
    pictures = zip(own, readings.pictures(own), strict=True)
    shown = {picture.eye for photograph, picture in pictures if photograph.has_picture}
    return set(eyes.BOTH) if "" in shown else shown


def _unchanged(db: Db, number: int, version: int) -> Visit:
    visit = visits.get(db, number)
    if visit.version != version:
        events = log.of_visit(db, number)[-1:]
        cause = "".join(f" (last, {event['actor']} {event['action']})" for event in events)
        raise refusals.Conflict(
            f"this visit has changed since you opened it{cause}, so your grades were not stored; "
            "reload it, and look again"
        )
    return visit


def _check_eyes(own: Sequence[Photograph], by_side: Mapping[str, Eye]) -> None:
    photographed = {picture.eye for picture in readings.pictures(own)}
    for side, eye in by_side.items():
        has_finding = eye.grade is not None or eye.oedema or eye.other_disease
        if has_finding and (eye.lack == verdicts.ABSENT or side not in gradable_sides(own)):
            raise refusals.Refusal(
                f"the {side} eye has no picture to see, so it can have no grade or finding"
            )
        if eye.lack == verdicts.ABSENT and side in photographed:
            raise refusals.Refusal(f"the {side} eye has a photograph, so it cannot be absent")
    if all(eye.lack == verdicts.ABSENT for eye in by_side.values()):
        raise refusals.Refusal("both eyes are marked absent; grade one, or mark it ungradable")


def _why_not_clear(db: Db, visit: Visit, own: Sequence[Photograph]) -> str:
    """A referral can be signed in spite of all these."""
    if not visit.patient:
        return "it has no patient; say whose it is"
    if visit.has_two_people:
        return "its id has two people; correct the name, or move one of them to her own id"
    if others := judging.foreign_copies(db, visit, own):
        return f"one of its pictures is also in visit {others[0].id}; withdraw the wrong one"
    for photograph in own:
        if photograph.flag:
            return f"photograph {photograph.id} {photograph.flag}; move it, or confirm it"
        if not photograph.has_picture and results.may_hide_disease(photograph.result.status):
            return f"nobody can see photograph {photograph.id}; have it sent again, or withdraw it"
    return ""
