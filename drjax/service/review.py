"""The readers' queue, and signing."""

import threading
import time
from collections.abc import Mapping, Sequence

from drjax import records
from drjax.identity import eyes
from drjax.screening import blockers, groups
from drjax.screening.results import Result
from drjax.service import log, photographs, refusals, verdicts, visits
from drjax.service.clinic import Clinic
from drjax.service.store import Db
from drjax.service.verdicts import Eye
from drjax.service.visits import Visit

MAX_COUNTED = 1000
_HOLD_SECONDS = 300


class Locks:
    """Who has which visit open, so that two readers are not led to the same one."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[int, float]] = {}
        self._lock = threading.Lock()

    def take(self, reader: str, visit: int) -> None:
        with self._lock:
            self._open[reader] = visit, time.monotonic() + _HOLD_SECONDS

    def of_others(self, reader: str) -> dict[int, str]:
        with self._lock:
            held = [
                (name, visit) for name, (visit, end) in self._open.items() if end > time.monotonic()
            ]
        return {visit: name for name, visit in held if name != reader}


def queue(db: Db, count: int, skip: int = 0, *, incomplete: bool = False) -> list[Visit]:
    """Lists the most urgent first, and among equals the one that has waited longest."""
    clauses = f"{_in_list(incomplete)} ORDER BY place, id LIMIT ? OFFSET ?"
    return visits.where(db, clauses, [count, skip])


def length(db: Db, *, incomplete: bool = False) -> int:
    query = f"SELECT count(*) FROM (SELECT 1 FROM visits WHERE {_in_list(incomplete)} LIMIT ?)"
    return db.execute(query, [MAX_COUNTED]).fetchone()[0]


def next_for(db: Db, locks: Locks, reader: str) -> int | None:
    taken = locks.of_others(reader)
    query = f"SELECT id FROM visits WHERE {_in_list(False)} AND NOT waiting ORDER BY place, id"
    for (number,) in db.execute(query):
        if number not in taken and not needs_another(db, visits.get(db, number), reader):
            locks.take(reader, number)
            return number
    return None


def needs_another(db: Db, visit: Visit, reader: str) -> bool:
    """Returns whether it waits for a second reading, and hers was the first."""
    is_second = visit.state == visits.SECOND_READING
    return is_second and visits.readings(db, visit.id)[-1].reader == reader


def sign(
    db: Db,
    clinic: Clinic,
    reader: str,
    seen: tuple[int, int],
    by_side: Mapping[str, Eye],
    note: str = "",
) -> None:
    """`seen` is the visit's number and the version that the reader had before her.

    A second reading that would change what happens to the patient leaves the visit disputed,
    until someone who has seen both signs it.
    """
    visit = _unchanged(db, *seen)
    if visit.waiting:
        raise refusals.Conflict("a photograph of this visit is being graded; reload the page")
    if needs_another(db, visit, reader):
        raise refusals.Conflict("the second reading needs another reader")
    stored = photographs.of_visits(db, [visit.id])
    own = [photograph.result for photograph in stored]
    if not own:
        raise refusals.Conflict("this visit has no photograph, so there is nothing to sign")
    _check_eyes(own, by_side)
    verdict = verdicts.of_reader(by_side, reader, time.time(), note)
    if verdict.outcome == records.CLEAR and (difference := blockers.two_people(own)):
        raise refusals.Conflict(
            f"these photographs are of two people, who differ in the {difference}; withdraw those "
            "that are filed wrongly, and send them again under the right id"
        )
    earlier = visits.readings(db, visit.id)
    is_disputed = visit.state == visits.SECOND_READING and verdict.gravity != earlier[-1].gravity
    values = [visit.id, verdict.to_json(), stored[-1].id]
    db.execute("INSERT INTO readings VALUES (NULL, ?, ?, ?)", values)
    log.record(db, reader, f"signed reading {len(earlier) + 1}", visit.id)
    state = visits.DISPUTED if is_disputed else visits.SIGNED
    visits.change(db, clinic, visit._replace(state=state))


def ask_for_second(db: Db, clinic: Clinic, reader: str, number: int) -> None:
    visit = visits.get(db, number)
    if not visit.is_signed:
        raise refusals.Conflict("only a signed visit can have a second reading")
    log.record(db, reader, "asked for a second reading", number)
    visits.change(db, clinic, visit._replace(state=visits.SECOND_READING))


def gradable_sides(own: Sequence[Result]) -> set[str]:
    """Returns the eyes of which a reader can see a picture. One without an eye may show either."""
    shown = {
        result.who.eye
        for result in groups.adopt_copies(own)
        if result.field or result.status == photographs.FAILED
    }
    return set(eyes.BOTH) if "" in shown else shown


def _in_list(incomplete: bool) -> str:
    return f"place {'=' if incomplete else '<'} {visits.INCOMPLETE}"


def _unchanged(db: Db, number: int, version: int) -> Visit:
    visit = visits.get(db, number)
    if visit.version != version:
        last = log.of_visit(db, number)[-1]
        raise refusals.Conflict(
            f"this visit has changed since you opened it (last, {last['actor']} {last['action']}), "
            "so your grades were not stored; reload it, and look again"
        )
    return visit


def _check_eyes(own: list[Result], by_side: Mapping[str, Eye]) -> None:
    for side, eye in by_side.items():
        if eye.grade is not None and side not in gradable_sides(own):
            raise refusals.Refusal(f"the {side} eye has no picture to see, so it can have no grade")
        if eye.lack == verdicts.ABSENT and any(result.who.eye == side for result in own):
            raise refusals.Refusal(f"the {side} eye has a photograph, so it cannot be absent")
    if all(eye.lack == verdicts.ABSENT for eye in by_side.values()):
        raise refusals.Refusal("both eyes are marked absent; grade one, or mark it ungradable")
