"""The patients for whom somebody must act: those who are referred, and those to call back."""

import datetime
import time
from typing import NamedTuple

from drjax import records
from drjax.service import lists, log, refusals, verdicts, visits
from drjax.service.store import Db
from drjax.service.visits import Visit

KINDS = REFERRAL, RETAKE = "referral", "retake"
STATUSES = OPEN, OVERDUE, DONE = "open", "overdue", "done"
DAYS = {records.URGENT: 7, records.ROUTINE: 90, RETAKE: 30}  # From the visit until it is overdue
# A retake needs no call once the patient has had a later visit that lacks nothing.
_IS_OPEN = f"""gravity > done_gravity AND NOT (kind = '{RETAKE}' AND EXISTS (
    SELECT 1 FROM visits AS later INDEXED BY visits_by_patient
    WHERE (later.folded, later.scope) = (visits.folded, visits.scope)
    AND (later.day, later.id) > (visits.day, visits.id)
    AND NOT (later.is_withdrawn OR later.waiting) AND later.unseen_eyes = ''
    AND json_array_length(later.by_grader, '$.conflicts') = 0))"""
_CONDITIONS = {
    OPEN: f"{_IS_OPEN} ORDER BY due, follow_ups.visit",
    OVERDUE: f"due < date('now', 'localtime') AND {_IS_OPEN} ORDER BY due, follow_ups.visit",
    DONE: "done_gravity >= max(gravity, 1) ORDER BY done_at DESC",
}
_JOINED = "follow_ups CROSS JOIN visits ON follow_ups.visit = visits.id"


class FollowUp(NamedTuple):
    visit: Visit
    kind: str
    status: str
    due: str
    note: str
    done_at: float | None = None
    done_by: str | None = None


def eyes_to_retake(visit: Visit) -> list[str]:
    """An eye that a reader has graded, or has found to be absent, needs no other photograph."""
    by_reader = visit.standing.eyes if visit.is_signed else {}
    return [
        side
        for side in visit.unseen_eyes.split()
        if side not in by_reader or by_reader[side].lack == verdicts.UNGRADABLE
    ]


def update(db: Db, visit: Visit) -> None:
    """One that was ticked off opens again if it becomes graver."""
    verdict = visit.standing
    needs_retake = bool(visit.patient and not visit.waiting and eyes_to_retake(visit))
    of_referral = verdict.gravity if verdict.outcome == records.REFER else 0
    for kind, gravity, days in [
        (REFERRAL, of_referral, DAYS[verdict.urgency or records.ROUTINE]),
        (RETAKE, int(needs_retake), DAYS[RETAKE]),
    ]:
        if gravity:
            due = datetime.date.fromisoformat(visit.day) + datetime.timedelta(days)
            query = """INSERT INTO follow_ups (visit, kind, gravity, due) VALUES (?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET gravity = excluded.gravity, due = excluded.due"""
            db.execute(query, [visit.id, kind, gravity, due.isoformat()])
        else:
            query = "UPDATE follow_ups SET gravity = 0 WHERE visit = ? AND kind = ?"
            db.execute(query, [visit.id, kind])


def listed(
    db: Db, kind: str, status: str, wanted: lists.Filter, count: int = -1, skip: int = 0
) -> list[FollowUp]:
    """Lists what is due first, or what was done last. The open ones include the overdue ones."""
    condition, values = wanted.as_sql()
    query = f"""SELECT visits.*, due, done_at, done_by, note FROM {_JOINED}
        WHERE kind = ? AND {condition} AND {_CONDITIONS[status]} LIMIT ? OFFSET ?"""
    found, today = [], time.strftime("%Y-%m-%d")
    for row in db.execute(query, [kind, *values, count, skip]):
        own = OVERDUE if status == OPEN and row["due"] < today else status
        follow_up = FollowUp(visits.of_row(row), kind, own, row["due"], row["note"])
        if status == DONE:
            follow_up = follow_up._replace(done_at=row["done_at"], done_by=row["done_by"])
        found.append(follow_up)
    return found


def length(db: Db, kind: str) -> int:
    query = f"SELECT count(*) FROM (SELECT 1 FROM {_JOINED} WHERE kind = ? AND {_IS_OPEN} LIMIT ?)"
    return db.execute(query, [kind, lists.MAX_COUNTED]).fetchone()[0]


def tick_off(db: Db, actor: str, number: int, kind: str, note: str) -> None:
    query = """UPDATE follow_ups SET done_gravity = gravity, done_at = ?, done_by = ?, note = ?
        WHERE visit = ? AND kind = ? AND gravity"""
    if not db.execute(query, [time.time(), actor, note, visits.get(db, number).id, kind]).rowcount:
        raise refusals.Conflict(f"this visit needs no {kind} now; reload the list")
    log.record(db, actor, f"ticked off the {kind}", number)


def open_again(db: Db, actor: str, number: int, kind: str) -> None:
    query = "UPDATE follow_ups SET done_gravity = 0 WHERE visit = ? AND kind = ? AND done_gravity"
    if not db.execute(query, [visits.get(db, number).id, kind]).rowcount:
        raise refusals.Conflict(f"this visit has no {kind} that is ticked off; reload the list")
    log.record(db, actor, f"opened the {kind} again", number)
