"""Sends the reports that are due to the archive, by DICOM C-STORE."""

import pydicom
import pynetdicom
from pynetdicom import status

from drjax.service import log, outbox, refusals, structured_report, verdicts, visits
from drjax.service.clinic import TITLE, Clinic
from drjax.service.standing import Review
from drjax.service.store import Db
from drjax.service.visits import Visit

PATIENCE_SECONDS = 15
_AT_ONCE = 50  # Reports in one association
_IN_DOUBT = verdicts.WITHDRAWN._replace(
    reason="this id is in use for two people, so no earlier result holds until that is settled"
)


def send_due(clinic: Clinic) -> None:
    with clinic.store.reading() as db:
        due = outbox.due(db, _AT_ONCE)
    if not due:
        return
    association = _connect(clinic)
    try:
        if association and association.is_established:
            outbox.mark_sending(clinic.store)
        for visit in due:
            try:
                _send(clinic, association, visit)
            except refusals.Refusal as refusal:
                _postpone(clinic, visit, str(refusal))
            except Exception as error:  # One odd visit must not hold up the others.
                log.failure(f"Sending visit {visit.id}", error)
                _postpone(clinic, visit, "the report could not be written; the console says where")
    finally:
        if association:
            association.release()


def _connect(clinic: Clinic) -> pynetdicom.Association | None:
    archive, sender = clinic.archive, pynetdicom.AE(TITLE)
    assert archive
    sender.add_requested_context(pydicom.uid.ComprehensiveSRStorage)
    sender.connection_timeout = sender.acse_timeout = sender.dimse_timeout = PATIENCE_SECONDS
    tls = (archive.tls, archive.host) if archive.tls else None
    try:
        return sender.associate(archive.host, archive.port, ae_title=archive.title, tls_args=tls)
    except OSError:  # Its name does not resolve.
        return None


def _send(clinic: Clinic, association: pynetdicom.Association | None, visit: Visit) -> None:
    """A visit of two people has no report, but an earlier one of it must not go on standing."""
    if not visit.has_two_people:
        _store(clinic, association, visit)
        return
    with clinic.store.reading() as db:
        last = outbox.last_report(db, visit.id)
    if last and not (last["is_taken"] and last["digest"] == _IN_DOUBT.reason):
        as_if_empty = visit._replace(standing=_IN_DOUBT, review=Review(), is_withdrawn=True)
        _store(clinic, association, as_if_empty._replace(report=_IN_DOUBT.reason))
    raise refusals.Conflict(structured_report.TWO_PEOPLE)


def _store(clinic: Clinic, association: pynetdicom.Association | None, visit: Visit) -> None:
    if not (association and association.is_established):
        causes = "refuses drjax or its reports"
        if clinic.archive and clinic.archive.tls:
            causes += ", or has a certificate that is not trusted"
        raise refusals.Refusal(f"the archive cannot be reached, or {causes}")
    with clinic.store.reading() as db:
        if not _is_unchanged(db, visit):
            return
        report = structured_report.of(db, clinic.store, visit)
    with clinic.store.writing() as db:
        if not _is_unchanged(db, visit):
            return
        number = outbox.note_attempt(db, visit, visit.report, structured_report.header(report))
    code = association.send_c_store(report).get("Status")
    if code is None:
        raise refusals.Refusal("the archive did not answer")
    if status.code_to_category(code) not in (status.STATUS_SUCCESS, status.STATUS_WARNING):
        raise refusals.Refusal(f"the archive refused it, with the status {code:04X}")
    with clinic.store.writing() as db:
        db.execute("UPDATE reports SET is_taken = 1 WHERE id = ?", [number])
        kind = "signed" if visit.is_signed else "preliminary"
        action = "retracted the report" if visit.is_withdrawn else f"sent the {kind} report"
        log.record(db, log.SERVICE, action, visit.id)
        for now in visits.where(db, "id = ?", [visit.id]):  # It may have changed, or been erased.
            outbox.update(db, now)


def _postpone(clinic: Clinic, visit: Visit, fault: str) -> None:
    with clinic.store.writing() as db:
        if _is_unchanged(db, visit):
            outbox.postpone(db, visit, fault)


def _is_unchanged(db: Db, visit: Visit) -> bool:
    """An erased visit counts as changed."""
    return bool(visits.where(db, "id = ? AND version = ?", [visit.id, visit.version]))
