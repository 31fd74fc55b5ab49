"""A visit's row in the database."""

import itertools
import json
import sqlite3
import time
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from drjax.data.images.photographs import NOT_FOUND
from drjax.identity import dates, words
from drjax.identity.record import Identity
from drjax.screening import blockers
from drjax.service import refusals, standing
from drjax.service.standing import Review
from drjax.service.store import Db
from drjax.service.verdicts import Verdict

LAST_ID = 2**63 - 1
ALL = ""  # For a month or a camera, in the audit
_NIGHT_SECONDS = 3 * 3600  # So near to midnight, a photograph joins a visit on its other side.
_CONFLICT = "the records conflict on whose photographs these are, or of which eye or day"
_AMENDED = "this result is amended, and replaces an earlier reading"


class Visit(NamedTuple):
    """As `schema.sql` describes it."""

    id: int
    uid: str
    scope: str
    patient: str
    folded: str
    visit: str
    issuer: str
    camera: str
    arrived: float
    day: str
    month: str
    chance: float
    is_drawn: bool
    version: int
    changed: float
    waiting: int
    by_grader: Verdict
    standing: Verdict
    review: Review
    is_withdrawn: bool
    unseen_eyes: str
    place: int | None
    report: str
    words: str

    @property
    def patient_key(self) -> tuple[str, str]:
        return self.scope, self.folded

    @property
    def state(self) -> str:
        return self.review.state

    @property
    def is_signed(self) -> bool:
        return self.state == standing.SIGNED

    @property
    def is_amended(self) -> bool:
        return self.is_signed and self.review.num_readings > 1

    @property
    def has_two_people(self) -> bool:
        return any(text.startswith(blockers.TWO_PEOPLE) for text in self.by_grader.conflicts)

    @property
    def remarks(self) -> list[str]:
        """Returns what a report adds to the outcome. The grader's reason has its conflicts."""
        verdict = self.standing
        warning = _CONFLICT if verdict.reader and self.by_grader.conflicts else ""
        amended = _AMENDED if self.is_amended else ""
        return [text for text in (verdict.reason, warning, amended, verdict.note) if text]

    @property
    def stated_day(self) -> str:
        """Returns it as `2025-03-01`, if the visit is named for one day beyond doubt."""
        return dates.sure_day(self.visit)

    def dicom_uid(self, name: str) -> str:
        """Returns a UID that is this visit's own, and the same for the same name."""
        return f"2.25.{uuid.uuid5(uuid.UUID(self.uid), name).int}"


def get(db: Db, number: int) -> Visit:
    found = where(db, "id = ?", [number])
    if not found:
        raise refusals.NotFound("there is no such visit")
    return found[0]


def where(db: Db, clauses: str, values: Sequence[Any] = ()) -> list[Visit]:
    return list(map(of_row, db.execute(f"SELECT * FROM visits WHERE {clauses}", values)))


def numbered(db: Db, numbers: Iterable[int]) -> list[Visit]:
    among = "id IN (SELECT value FROM json_each(?)) ORDER BY id"
    return where(db, among, [json.dumps(list(numbers))])


def with_id(db: Db, patient: str) -> list[Visit]:
    """Returns the visits under that id in every scope, the withdrawn ones too."""
    return where(db, "folded = ? AND folded != '' ORDER BY id", [words.folded(patient)])


def of_row(row: sqlite3.Row) -> Visit:
    """Only a visit that is being opened has no verdicts."""
    stored = {name: row[name] for name in Visit._fields}
    for name in "by_grader", "standing":
        stored[name] = row[name] and Verdict.from_json(row[name])
    stored["review"] = Review.from_json(row["review"]) if row["review"] else Review()
    return Visit(**stored)


def day_of(name: str, arrived: float) -> str:
    return dates.sure_day(name) or time.strftime("%Y-%m-%d", time.localtime(arrived))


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


def cameras(db: Db) -> list[str]:
    query = "SELECT camera FROM audits WHERE month = :all AND camera != :all ORDER BY camera"
    return [name for (name,) in db.execute(query, {"all": ALL})]


def camera_named(db: Db, name: str) -> str:
    """Returns the name as it was first spelt, as `Room 1` and `room  1` are one camera."""
    known = cameras(db)
    alike = (camera for camera in known if words.folded(camera) == words.folded(name))
    return name if name in known else next(alike, words.tidy(name))


def find_or_open(db: Db, who: Identity, camera: str) -> int:
    """A photograph without a patient is a visit of its own."""
    if who.patient and (number := _find(db, who)):
        return number
    (scope, folded, name), now = who.visit_key, time.time()
    values = {
        "uid": uuid.uuid4().hex,
        "scope": scope,
        "issuer": who.issuer,
        "patient": who.patient,
        "folded": folded,
        "visit": name,
        "camera": camera,
        "arrived": now,
        "day": day_of(name, now),
        "month": day_of(name, now)[: len("2025-03")],
        "changed": now,
        "chance": 0,
        "is_drawn": False,
    }
    query = f"INSERT INTO visits ({', '.join(values)}) VALUES (:{', :'.join(values)})"
    number = db.execute(query, values).lastrowid
    assert number
    return number


def delete_if_unused(db: Db, number: int) -> None:
    """A visit of which the archive may have a report stays, so that this can be retracted."""
    is_unused = """id = ? AND NOT EXISTS (SELECT 1 FROM photographs WHERE visit = visits.id)
        AND NOT EXISTS (SELECT 1 FROM reports WHERE visit = visits.id)"""
    for visit in where(db, is_unused, [number]):
        delete(db, visit)


def delete(db: Db, visit: Visit) -> None:
    db.execute("DELETE FROM visits WHERE id = ?", [visit.id])
    outdate_audit(db, visit)


def outdate_audit(db: Db, visit: Visit) -> None:
    query = """INSERT INTO audits (month, camera) VALUES (?, ?)
        ON CONFLICT DO UPDATE SET changes = changes + 1"""
    db.executemany(query, itertools.product([visit.month, ALL], [visit.camera, ALL]))


def _find(db: Db, who: Identity) -> int | None:
    query = "SELECT id FROM visits WHERE scope = ? AND folded = ? AND visit = ?"
    row = db.execute(query, who.visit_key).fetchone()
    return row["id"] if row else None
