"""Which visits the archive must be told of: those whose report differs from the last that it took.

This is kept whether or not an archive is named. `archive` does the sending.
"""

import json
import secrets
import sqlite3
import time
from pathlib import Path

from drjax import records
from drjax.runtime import files
from drjax.service import log, visits
from drjax.service.store import Db, Store
from drjax.service.visits import Visit

# Before an unsigned report is sent, so that the other eye or a retake can arrive first
QUIET_SECONDS, RETAKE_SECONDS = 10, 600
_FIRST_DELAY, _LONGEST_DELAY = 5, 900  # Seconds, before a report is tried again
_MARKER = "sending.marker"
_LOST_VERSIONS = 1000  # More than a visit can have had between a backup and its restoring


def update(db: Db, visit: Visit) -> None:
    """A visit that has no photograph, and of which the archive knows nothing, needs no report."""
    last = last_report(db, visit.id)
    is_known = bool(last and last["is_taken"] and last["digest"] == visit.report)
    if is_known or visit.waiting or not visit.patient or (visit.is_withdrawn and not last):
        db.execute("DELETE FROM outbox WHERE visit = ?", [visit.id])
        return
    quiet = (
        RETAKE_SECONDS if visit.standing.outcome == records.RETAKE and not last else QUIET_SECONDS
    )
    due = time.time() + (0 if visit.is_signed or visit.is_withdrawn else quiet)
    db.execute("REPLACE INTO outbox (visit, due) VALUES (?, ?)", [visit.id, due])


def due(db: Db, count: int) -> list[Visit]:
    """Returns the newest first, so that today's reports never wait for a backlog of old ones."""
    is_due = "id IN (SELECT visit FROM outbox WHERE due <= ? ORDER BY visit DESC LIMIT ?)"
    return visits.where(db, f"{is_due} ORDER BY id DESC", [time.time(), count])


def last_report(db: Db, number: int) -> sqlite3.Row | None:
    query = "SELECT * FROM reports WHERE visit = ? ORDER BY id DESC LIMIT 1"
    return db.execute(query, [number]).fetchone()


def replaced(db: Db, visit: Visit) -> list[str]:
    """Returns the headers of the last earlier report that was taken, and of those tried since."""
    query = """SELECT header, is_taken FROM reports
        WHERE visit = ? AND version < ? AND header NOT NULL ORDER BY id DESC"""
    headers = []
    for header, is_taken in db.execute(query, [visit.id, visit.version]):
        headers.append(header)
        if is_taken:
            break
    return headers


def note_attempt(db: Db, visit: Visit, digest: str, header: str) -> int:
    """Returns the report's number. From now on, the archive may have it."""
    if (last := last_report(db, visit.id)) and last["header"] == header:
        return last["id"]
    query = "INSERT INTO reports (visit, version, digest, header) VALUES (?, ?, ?, ?)"
    number = db.execute(query, [visit.id, visit.version, digest, header]).lastrowid
    assert number
    return number


def postpone(db: Db, visit: Visit, fault: str) -> None:
    delay = f"min({_LONGEST_DELAY}, {_FIRST_DELAY} << min(tries, 10))"
    query = f"UPDATE outbox SET tries = tries + 1, fault = ?, due = ? + {delay} WHERE visit = ?"
    db.execute(query, [fault, time.time(), visit.id])


def failing(db: Db, count: int) -> list[sqlite3.Row]:
    return db.execute("SELECT * FROM outbox WHERE tries ORDER BY due LIMIT ?", [count]).fetchall()


def fault(db: Db, number: int) -> str:
    row = db.execute("SELECT fault FROM outbox WHERE visit = ?", [number]).fetchone()
    return row["fault"] if row else ""


def size(db: Db) -> int:
    return db.execute("SELECT count(*) FROM outbox").fetchone()[0]


def retry_now(db: Db) -> None:
    db.execute("UPDATE outbox SET due = 0 WHERE tries")


def mark_sending(store: Store) -> None:
    """Rewrites a file beside the database, and notes in the database that it did.

    A backup's database then no longer fits that file, and no copy of the file has its time of
    change. The token is noted first, so that a crash in between is not taken for a restore.
    """
    token = secrets.token_hex(16)
    with store.writing() as db:
        _note_marker(db, _noted_marker(db) | {"next": token})
    files.write_text(store.folder / _MARKER, token)
    (store.folder / _MARKER).chmod(0o600)
    with store.writing() as db:
        _note_marker(db, _marker(store.folder / _MARKER))


def resend_if_restored(store: Store) -> bool:
    """After a restore, the archive may have a later report of any visit than the database knows."""
    found = _marker(store.folder / _MARKER)
    with store.writing() as db:
        noted = _noted_marker(db)
        was_interrupted = found and noted.pop("next", None) == found["token"]
        is_restored = bool(noted) and noted != found and not was_interrupted
        if is_restored:
            _resend_all(db)
    if is_restored or not noted:
        mark_sending(store)
    return is_restored


def _resend_all(db: Db) -> None:
    """A visit that is withdrawn here may have been restored and reported since."""
    db.execute("""INSERT INTO reports (visit, version, digest)
        SELECT id, version, '' FROM visits WHERE patient != '' """)
    query = "UPDATE visits SET version = version + ?, changed = ? WHERE patient != ''"
    db.execute(query, [_LOST_VERSIONS, time.time()])
    db.execute("""REPLACE INTO outbox (visit, due)
        SELECT id, 0 FROM visits WHERE patient != '' AND NOT waiting""")
    log.record(db, log.SERVICE, "found the folder restored, so every report is to be sent again")


def _marker(path: Path) -> dict[str, object]:
    return {"token": path.read_text(), "changed": path.stat().st_ctime_ns} if path.exists() else {}


def _noted_marker(db: Db) -> dict[str, object]:
    row = db.execute("SELECT value FROM facts WHERE name = 'marker'").fetchone()
    return json.loads(row["value"]) if row else {}


def _note_marker(db: Db, marker: dict[str, object]) -> None:
    db.execute("REPLACE INTO facts VALUES ('marker', ?)", [json.dumps(marker)])
