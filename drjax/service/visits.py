"""A visit's row in the database: its state, the verdict that stands, and its place in the queue."""

import random
import sqlite3
import time
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from drjax import records
from drjax.data.images.photographs import NOT_FOUND
from drjax.identity import dates, words
from drjax.identity.record import Identity
from drjax.service import refusals, verdicts
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.verdicts import Verdict

UNSIGNED, SIGNED = "unsigned", "signed"
REOPENED, SECOND_READING, DISPUTED = "reopened", "second reading", "disputed"
# The places in the queue. The last is a list apart, of visits that lack a gradable picture.
URGENT, ROUTINE, DOUBTFUL, SAMPLED, INCOMPLETE = range(5)
LAST_ID = 2**63 - 1
# Before an unsigned report is sent, so that the other eye or a retake can arrive first
QUIET_SECONDS, RETAKE_SECONDS = 10, 600
_NIGHT_SECONDS = 3 * 3600  # So near to midnight, a photograph joins a visit on its other side.
_CONFLICT = "the records conflict on whose photographs these are, or of which eye or day"


class Visit(NamedTuple):
    """As `schema.sql` describes it."""

    id: int
    uid: str
    scope: str
    patient: str
    folded: str
    visit: str
    camera: str
    month: str
    arrived: float
    chance: float
    is_drawn: bool
    version: int
    changed: float
    state: str
    waiting: int
    by_grader: Verdict
    standing: Verdict
    place: int | None
    sent: str | None
    issuer: str

    @property
    def is_signed(self) -> bool:
        return self.state == SIGNED

    @property
    def is_withdrawn(self) -> bool:
        """Such a visit has no photograph, and stays only until the archive has been told."""
        return self.by_grader.reason == verdicts.WITHDRAWN.reason

    @property
    def remarks(self) -> list[str]:
        """Returns what a report adds to the outcome. The grader's reason has its conflicts."""
        verdict = self.standing
        warning = _CONFLICT if verdict.reader and self.by_grader.conflicts else ""
        return [text for text in (verdict.reason, warning, verdict.note) if text]

    @property
    def day(self) -> str:
        """Returns it as `2025-03-01`, if the visit is named for one day beyond doubt."""
        return dates.sure_day(self.visit)


def get(db: Db, number: int) -> Visit:
    found = where(db, "id = ?", [number])
    if not found:
        raise refusals.NotFound("there is no such visit")
    return found[0]


def where(db: Db, clauses: str, values: Sequence[Any] = ()) -> list[Visit]:
    return list(map(_visit, db.execute(f"SELECT * FROM visits WHERE {clauses}", values)))


def latest(db: Db, count: int, before: int = LAST_ID, patient: str | None = None) -> list[Visit]:
    if patient is None:
        return where(db, "id < ? ORDER BY id DESC LIMIT ?", [before, count])
    values = [words.folded(patient), before, count]
    return where(db, "folded = ? AND id < ? ORDER BY id DESC LIMIT ?", values)


def readings(db: Db, number: int) -> list[Verdict]:
    rows = db.execute("SELECT verdict FROM readings WHERE visit = ? ORDER BY id", [number])
    return [Verdict.from_json(verdict) for (verdict,) in rows]


def last_signed_photograph(db: Db, number: int) -> int:
    """Returns the number of the newest photograph that a reader has signed for, or 0."""
    query = "SELECT coalesce(max(last_photograph), 0) FROM readings WHERE visit = ?"
    return db.execute(query, [number]).fetchone()[0]


def rests_on(db: Db, photograph: Photograph) -> bool:
    """Returns whether a signature rests on it."""
    return photograph.id <= last_signed_photograph(db, photograph.visit)


def with_file_day(db: Db, who: Identity, written: float | None = None) -> Identity:
    """Adds the day on which a file was written, which by default is today.

    Without it, next year's `left.jpg` would join this year's `right.jpg`.
    """
    if not who.patient:
        return who
    written = time.time() if written is None else written
    moments = written, written - _NIGHT_SECONDS, written + _NIGHT_SECONDS
    days = dict.fromkeys(time.strftime("%Y-%m-%d", time.localtime(moment)) for moment in moments)
    dated = [who._replace(file_day=day) for day in days]
    return next((who for who in dated if len(dated) > 1 and _find(db, who)), dated[0])


def with_latest_day(db: Db, who: Identity) -> Identity:
    """An unfinished copy lacks its true time, and so joins a visit that has just been arriving.

    A file that is listed and not there has no time at all, and so is passed over.
    """
    query = """SELECT visits.visit FROM visits JOIN photographs ON visits.id = photographs.visit
        WHERE scope = ? AND folded = ? AND photographs.arrived > ?
        AND json_extract(result, '$.status') != ? ORDER BY photographs.id DESC"""
    row = db.execute(query, [*who.patient_key, time.time() - _NIGHT_SECONDS, NOT_FOUND]).fetchone()
    return who._replace(file_day=row["visit"]) if row and who.patient and not who.visit else who


def camera_named(db: Db, name: str) -> str:
    """Returns the name as it was first spelt, as `Room 1` and `room  1` are one camera."""
    known = [camera for (camera,) in db.execute("SELECT DISTINCT camera FROM audits")]
    alike = (camera for camera in known if words.folded(camera) == words.folded(name))
    return name if name in known else next(alike, words.tidy(name))


def find_or_open(db: Db, who: Identity, camera: str, sample_share: float) -> int:
    """A photograph without a patient is a visit of its own.

    Whether a visit will be read if it is cleared is drawn now, before anything is known of it.
    """
    if who.patient and (number := _find(db, who)):
        return number
    scope, folded, day = who.visit_key
    values = {
        "uid": uuid.uuid4().hex,
        "scope": scope,
        "issuer": who.issuer,
        "patient": who.patient,
        "folded": folded,
        "visit": day,
        "camera": camera,
        "month": time.strftime("%Y-%m"),
        "arrived": time.time(),
        "changed": time.time(),
        "chance": sample_share,
        "is_drawn": random.SystemRandom().random() < sample_share,
        "state": UNSIGNED,
    }
    query = f"INSERT INTO visits ({', '.join(values)}) VALUES (:{', :'.join(values)})"
    number = db.execute(query, values).lastrowid
    assert number
    return number


def change(db: Db, clinic: Clinic, visit: Visit) -> None:
    """Stores a visit's new `state`, `waiting` and `by_grader`, and all that follows from them."""
    signed, now = readings(db, visit.id), time.time()
    standing = signed[-1] if visit.is_signed else _gravest(visit.by_grader, signed)
    both = visit.by_grader.to_json(), standing.to_json()
    db.execute(
        """UPDATE visits SET version = version + 1, changed = ?, state = ?, waiting = ?,
        by_grader = ?, standing = ?, place = ? WHERE id = ?""",
        [now, visit.state, visit.waiting, *both, _place(visit, standing), visit.id],
    )
    outdate_audit(db, visit)
    if visit.waiting:
        db.execute("DELETE FROM outbox WHERE visit = ?", [visit.id])
    elif clinic.archive and visit.patient:
        due = now + _quiet_seconds(visit, standing)
        db.execute("REPLACE INTO outbox (visit, due) VALUES (?, ?)", [visit.id, due])


def close_if_empty(db: Db, clinic: Clinic, number: int) -> None:
    """The archive may have, or be getting, a result from photographs that have left the visit."""
    if db.execute("SELECT 1 FROM photographs WHERE visit = ?", [number]).fetchone():
        return
    visit = get(db, number)
    if visit.sent or (clinic.archive and visit.patient):
        change(db, clinic, visit._replace(waiting=0, by_grader=verdicts.WITHDRAWN))
    else:
        delete(db, visit)


def delete(db: Db, visit: Visit) -> None:
    db.execute("DELETE FROM visits WHERE id = ?", [visit.id])
    outdate_audit(db, visit)


def outdate_audit(db: Db, visit: Visit) -> None:
    query = """INSERT INTO audits (month, camera) VALUES (?, ?)
        ON CONFLICT DO UPDATE SET changes = changes + 1"""
    db.execute(query, [visit.month, visit.camera])


def _find(db: Db, who: Identity) -> int | None:
    query = "SELECT id FROM visits WHERE scope = ? AND folded = ? AND visit = ?"
    row = db.execute(query, who.visit_key).fetchone()
    return row["id"] if row else None


def _quiet_seconds(visit: Visit, standing: Verdict) -> int:
    """A report that the archive has, and that no longer holds, waits for no retake."""
    if visit.is_signed or visit.is_withdrawn:
        return 0
    return (
        RETAKE_SECONDS if standing.outcome == records.RETAKE and not visit.sent else QUIET_SECONDS
    )


def _gravest(by_grader: Verdict, signed: list[Verdict]) -> Verdict:
    """Until a visit is signed again, no reader's referral is hidden behind a milder verdict."""
    referrals = [verdict for verdict in reversed(signed) if verdict.outcome == records.REFER]
    return max([by_grader, *referrals], key=lambda verdict: verdict.gravity)


def _place(visit: Visit, standing: Verdict) -> int | None:
    if visit.is_signed or visit.is_withdrawn:
        return None
    if standing.outcome == records.REFER:
        return URGENT if standing.urgency == records.URGENT else ROUTINE
    if visit.state != UNSIGNED or standing.conflicts:
        return DOUBTFUL
    if standing.outcome == records.CLEAR:
        return SAMPLED if visit.is_drawn else None
    return None if visit.waiting else INCOMPLETE


def _visit(row: sqlite3.Row) -> Visit:
    """Only a visit that is being opened has no verdicts."""
    stored = dict(row)
    for name in "by_grader", "standing":
        stored[name] = row[name] and Verdict.from_json(row[name])
    return Visit(**stored)
