"""Files a watched photograph anew when the folder comes to say otherwise of it."""

import posixpath
import time

from drjax.identity import candidates, dates, ids, record
from drjax.identity.record import Identity
from drjax.service import arrivals, judging, originals, photographs, readings, watched_files
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.watched_files import File, Folder

_CORRECTION_SECONDS = 6 * 3600  # After this, another patient for a file makes a conflict.


def restate(clinic: Clinic, file: File, known: watched_files.Known, folder: Folder) -> None:
    """Brings the photograph of a file that was taken before in line with what is said of it now."""
    with clinic.store.writing() as db:
        watched_files.note_the_row(db, file)
        stored = photographs.find(db, known.row["photograph"])
        if not stored or _is_left_alone(db, file, known, stored, folder):
            return
        db.execute("UPDATE watched SET is_listed = ? WHERE stamp = ?", [file.is_listed, file.stamp])
        old, is_signed = stored.result.who, readings.rest_on(db, stored)
        new = _as_restated(db, file, old, folder)
        restated = stored.result._replace(who=new)
        if photographs.sameness(restated) == photographs.sameness(stored.result):
            _update(db, clinic, file, known, stored, new)
            return
        if is_signed and file.is_listed and _agree(new, old):
            # It stays, but the table may yet give its fellow another patient or day.
            said = {"table's patient": new.patient_key[1], "table's visit": new.visit}
            _update(db, clinic, file, known, stored, old._replace(details={**new.details, **said}))
            return
    was_listed = known.row["is_listed"]
    if file.is_listed or was_listed or _is_named_anew(new, old, known.is_renamed, is_signed):
        # A new list that uses an old file's name again must not take that file from its patient.
        is_suspect = (was_listed or known.is_renamed) and file.status not in watched_files.ABSENT
        _file_anew(clinic, file, stored, new, folder, is_suspect and not _is_recent(stored))


def _is_left_alone(
    db: Db, file: File, known: watched_files.Known, stored: Photograph, folder: Folder
) -> bool:
    """A table that has left the folder takes nothing back, but one that was just corrected does."""
    if stored.correction or stored.is_withdrawn:  # What a person has stated overrules the folder.
        return True
    if record.UNREAD_TABLE in file.who.conflict and readings.rest_on(db, stored):
        return True
    if file.is_listed or not known.row["is_listed"]:
        return False
    patient = candidates.of(stored.result.who)
    is_struck_out = patient in folder.patients and patient != candidates.of(file.who)
    return not (is_struck_out and _is_recent(stored))


def _is_named_anew(new: Identity, old: Identity, is_renamed: bool, is_signed: bool) -> bool:
    """A file that has only been moved, as into `done/`, stays where it is filed."""
    is_only_moved = (new.patient_key[1], new.eye, new.visit) == (
        old.patient_key[1],
        old.eye,
        old.visit,
    )
    if not new.patient or is_only_moved:
        return False
    if is_renamed or not old.patient:
        return True
    # One more name in the folder may have shown whether the day or the month comes first.
    return not is_signed and (new.source == record.PATTERN or dates.sure_day(new.visit) != "")


def _is_recent(photograph: Photograph) -> bool:
    return time.time() - photograph.arrived < _CORRECTION_SECONDS


def _as_restated(db: Db, file: File, old: Identity, folder: Folder) -> Identity:
    """A patient whose files have left the folder stays a candidate, and a file keeps its day."""
    who = watched_files.dated(db, file)
    follows_its_fellows = file.status in watched_files.ABSENT and file.version.modified_ns
    if who.patient and old.file_day and not follows_its_fellows:
        who = who._replace(file_day=old.file_day)
    nearby = [other for other in old.candidates if other.scope is not None]
    kept = [other for other in nearby if other not in folder.patients]
    return who._replace(candidates=tuple(dict.fromkeys([*who.candidates, *kept])))


def _update(
    db: Db,
    clinic: Clinic,
    file: File,
    known: watched_files.Known,
    stored: Photograph,
    who: Identity,
) -> None:
    """Of several files with one picture, the one whose name the photograph bears speaks for it."""
    old = stored.result
    is_in_its_folder = posixpath.dirname(file.name) == posixpath.dirname(old.image)
    if (known.is_renamed and is_in_its_folder) or (old.image == file.name and old.who != who):
        new = old._replace(image=file.name, who=who)
        photographs.store_result(db, stored.id, new)
        judging.recompute(db, clinic, judging.group(db, [old, new]) | {stored.visit})


def _agree(new: Identity, old: Identity) -> bool:
    is_one_patient = new.patient and old.patient and ids.agree(new.patient, old.patient)
    return bool(is_one_patient) and new.eye == old.eye and dates.may_be_one(new.visit, old.visit)


def _file_anew(
    clinic: Clinic,
    file: File,
    stored: Photograph,
    who: Identity,
    folder: Folder,
    keeps_the_old: bool,
) -> None:
    """Where the old photograph stays, as under a signature, the two visits are in conflict."""
    content = originals.path(clinic.store, stored.file).read_bytes()
    status = "" if stored.result.file_hash else stored.result.status
    arrival = arrivals.of_file(content, file.name, who, folder.name, stored.result.digest, status)
    number = arrivals.take(clinic, arrival, watched_files.SENDER)
    with clinic.store.writing() as db:
        db.execute("UPDATE watched SET photograph = ? WHERE stamp = ?", [number, file.stamp])
        is_anothers = db.execute(
            "SELECT 1 FROM watched WHERE photograph = ?", [stored.id]
        ).fetchone()
    if not (is_anothers or keeps_the_old):
        watched_files.remove(clinic, stored)
