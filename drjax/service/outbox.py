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


def send_due(clinic: Clinic) -> None:
    archive = clinic.archive
    assert archive
    longest_due = "id IN (SELECT visit FROM outbox WHERE due <= ? ORDER BY due LIMIT ?)"
    with clinic.store.reading() as db:
        due = visits.where(db, longest_due, [time.time(), _AT_ONCE])
    if not due:
        return
    _forget_withdrawn(clinic, due)
    sender = pynetdicom.AE(TITLE)
    sender.add_requested_context(pydicom.uid.ComprehensiveSRStorage)
    sender.connection_timeout = sender.acse_timeout = sender.dimse_timeout = _PATIENCE
    try:
        association = sender.associate(archive.host, archive.port, ae_title=archive.title)
    except OSError:  # Its name does not resolve.
        association = None
    try:
        for visit in due:
            _send(clinic, association, visit)
    finally:
        if association:
            association.release()


def failing(db: Db, count: int) -> list[sqlite3.Row]:
    return db.execute("SELECT * FROM outbox WHERE tries ORDER BY due LIMIT ?", [count]).fetchall()


def size(db: Db) -> int:
    return db.execute("SELECT count(*) FROM outbox").fetchone()[0]


def retry_now(db: Db) -> None:
    db.execute("UPDATE outbox SET due = 0 WHERE tries")


def _send(clinic: Clinic, association: pynetdicom.Association | None, visit: Visit) -> None:
    with clinic.store.reading() as db:
        if not _is_unchanged(db, visit):
            return
    try:
        header = _store(clinic, association, visit)
    except refusals.Refusal as refusal:
        _postpone(clinic, visit, str(refusal))
    except Exception as error:  # One odd visit must not hold up the others.
        log.failure(f"Sending visit {visit.id}", error)
        _postpone(clinic, visit, "the report could not be written")
    else:
        _note(clinic, visit, header)


def _store(clinic: Clinic, association: pynetdicom.Association | None, visit: Visit) -> str:
    """Gives the header of the report that the archive has taken."""
    if not (association and association.is_established):
        raise refusals.Refusal("the archive cannot be reached, or refuses drjax or its reports")
    with clinic.store.reading() as db:
        report = structured_report.of(db, clinic.store, visit)
    code = association.send_c_store(report).get("Status")
    if code is None:
        raise refusals.Refusal("the archive did not answer")
    if status.code_to_category(code) not in (status.STATUS_SUCCESS, status.STATUS_WARNING):
        raise refusals.Refusal(f"the archive refused it, with the status {code:04X}")
    return structured_report.header(report)


def _postpone(clinic: Clinic, visit: Visit, fault: str) -> None:
    delay = f"min({_LONGEST_DELAY}, {_FIRST_DELAY} << min(tries, 10))"
    query = f"UPDATE outbox SET tries = tries + 1, fault = ?, due = ? + {delay} WHERE visit = ?"
    with clinic.store.writing() as db:
        if _is_unchanged(db, visit):
            db.execute(query, [fault, time.time(), visit.id])


def _note(clinic: Clinic, visit: Visit, header: str) -> None:
    with clinic.store.writing() as db:
        db.execute("UPDATE visits SET sent = ? WHERE id = ?", [header, visit.id])
        kind = "signed" if visit.is_signed else "preliminary"
        log.record(db, log.SERVICE, f"sent the {kind} report", visit.id)
        if not _is_unchanged(db, visit):  # What the archive has just taken is outdated.
            db.execute("UPDATE outbox SET due = 0 WHERE visit = ?", [visit.id])
        elif visit.is_withdrawn:
            visits.delete(db, visit)
        else:
            db.execute("DELETE FROM outbox WHERE visit = ?", [visit.id])


def _forget_withdrawn(clinic: Clinic, due: list[Visit]) -> None:
    """The archive need not hear of a visit of which it has no report."""
    for visit in due:
        if visit.is_withdrawn and not visit.sent:
            with clinic.store.writing() as db:
                if _is_unchanged(db, visit):
                    visits.delete(db, visit)


def _is_unchanged(db: Db, visit: Visit) -> bool:
    """An erased visit counts as changed."""
    return bool(visits.where(db, "id = ? AND version = ?", [visit.id, visit.version]))
