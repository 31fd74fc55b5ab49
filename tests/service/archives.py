"""An archive on loopback, which keeps each report and can be slow, full or shut."""

import shutil
import sqlite3

import pydicom
import pynetdicom

from drjax.service import archive, outbox, store
from drjax.service.clinic import Peer

OUTCOMES = "clear", "retake", "refer-routine", "refer-urgent"


class Archive:
    def __init__(self, tls=None):
        self.reports, self.refusals, self.meanwhile = [], [], None
        self.is_slow = False
        self._entity = pynetdicom.AE("PACS")
        self._entity.add_supported_context(pydicom.uid.ComprehensiveSRStorage)
        handlers = [(pynetdicom.evt.EVT_C_STORE, self._store)]
        self._server = self._entity.start_server(("127.0.0.1", 0), False, tls, handlers)
        self.peer = Peer("PACS", *self._server.server_address)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def shut(self, is_shut=True):
        self._entity.require_calling_aet = ["OTHER"] if is_shut else []

    def outcomes(self, patient):
        return [outcome(report) for report in self.reports if report.PatientID == patient]

    def _store(self, event):
        """A slow archive keeps the report, and its sender never hears of that."""
        if self.refusals:
            return self.refusals.pop()
        self.reports.append(event.dataset)
        if self.meanwhile:
            self.meanwhile()
        if self.is_slow:
            event.assoc.abort()
        return 0


def send(service):
    with service.store.writing() as db:
        outbox.retry_now(db)
    archive.send_due(service.clinic)


def values(report, keyword):
    return [element.value for element in report.iterall() if element.keyword == keyword]


def outcome(report):
    (code,) = set(values(report, "CodeValue")) & set(OUTCOMES)
    return code


def replaced(report):
    return {
        uid
        for study in report.get("PredecessorDocumentsSequence", ())
        for uid in values(study, "ReferencedSOPInstanceUID")
    }


def back_up(folder, backup):
    """Does as the manual says."""
    backup.mkdir(0o700)
    db = sqlite3.connect(folder / store.DATABASE)
    db.execute("VACUUM INTO ?", [str(backup / store.DATABASE)])
    db.close()
    if (folder / store.PHOTOGRAPHS).exists():
        shutil.copytree(folder / store.PHOTOGRAPHS, backup / store.PHOTOGRAPHS)
    return backup
