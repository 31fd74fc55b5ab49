"""Sends each visit's latest report to the archive, until the archive has taken it."""

import sqlite3
import time

import pydicom
import pynetdicom
from pynetdicom import status

from drjax.service import log, refusals, structured_report, visits
from drjax.service.clinic import TITLE, Clinic
from drjax.service.store import Db
from drjax.service.visits import Visit

_FIRST_DELAY, _LONGEST_DELAY, _PATIENCE = 5, 900, 15  # Seconds
_AT_ONCE = 50  # Reports in one association
_UNREACHED = "the archive cannot be reached, or refuses drjax or its reports"


def send_due(clinic: Clinic) -> None:
    archive = clinic.archive
    assert archive
    query = "SELECT visit FROM outbox WHERE due <= ? ORDER BY due LIMIT ?"
    with clinic.store.reading() as db:
        due = [number for (number,) in db.execute(query, [time.time(), _AT_ONCE])]
    if not due:
        return
    sender = pynetdicom.AE(TITLE)
    sender.add_requested_context(pydicom.uid.ComprehensiveSRStorage)
    sender.connection_timeout = sender.acse_timeout = sender.dimse_timeout = _PATIENCE
    try:
        association = sender.associate(archive.host, archive.port, ae_title=archive.title)
    except OSError:  # Its name does not resolve.
        association = None
    try:
        for number in due:
            _send(clinic, association, number)
    finally:
        if association:
            association.release()


def failing(db: Db, count: int) -> list[sqlite3.Row]:
    return db.execute("SELECT * FROM outbox WHERE tries ORDER BY due LIMIT ?", [count]).fetchall()


def size(db: Db) -> int:
    return db.execute("SELECT count(*) FROM outbox").fetchone()[0]


def retry_now(db: Db) -> None:
    db.execute("UPDATE outbox SET due = 0 WHERE tries")


def _send(clinic: Clinic, association: pynetdicom.Association | None, number: int) -> None:
    with clinic.store.reading() as db:
        due = "id = (SELECT visit FROM outbox WHERE visit = ? AND due <= ?)"
        found = visits.where(db, due, [number, time.time()])
    if not found:  # It has been erased or changed since.
        return
    (visit,) = found
    if association and association.is_established:
        fault = _store(clinic, association, visit)
    else:
        fault = _UNREACHED
    with clinic.store.writing() as db:
        _note(db, visit, fault)


def _store(clinic: Clinic, association: pynetdicom.Association, visit: Visit) -> str:
    """What went wrong, if anything."""
    try:
        with clinic.store.reading() as db:
            report = structured_report.of(db, clinic.store, visit)
        code = association.send_c_store(report).get("Status")
    except refusals.Refusal as refusal:
        return str(refusal)
    except Exception as error:  # One odd visit must not hold up the others.
        log.failure(f"Sending visit {visit.id}", error)
        return "the report could not be written"
    if code is None:
        return "the archive did not answer"
    is_taken = status.code_to_category(code) in (status.STATUS_SUCCESS, status.STATUS_WARNING)
    return "" if is_taken else f"the archive refused it, with the status {code:04X}"


def _note(db: Db, visit: Visit, fault: str) -> None:
    """If the visit has changed meanwhile, its next version stays due."""
    unchanged = "visit = (SELECT id FROM visits WHERE id = :id AND version = :version)"
    values = {"id": visit.id, "version": visit.version, "fault": fault, "now": time.time()}
    if fault:
        delay = f"min({_LONGEST_DELAY}, {_FIRST_DELAY} << min(tries, 10))"
        changes = f"tries = tries + 1, fault = :fault, due = :now + {delay}"
        db.execute(f"UPDATE outbox SET {changes} WHERE {unchanged}", values)
        return
    db.execute(f"DELETE FROM outbox WHERE {unchanged}", values)
    db.execute("UPDATE visits SET sent_version = :version WHERE id = :id", values)
    kind = "signed" if visit.is_signed else "preliminary"
    log.record(db, log.SERVICE, f"sent the {kind} report", visit.id)
