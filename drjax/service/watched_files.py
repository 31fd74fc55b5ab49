"""Brings the service's photographs in line with one file of the watched folder at a time.

The table `watched` has a row for each version of a file that was taken. It holds digests and no
names, so it can outlive an erasure, and keep the erased file from being taken again.
"""

import contextlib
import hashlib
import os
import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from drjax import records
from drjax.data import folders
from drjax.data.images import photographs as reading
from drjax.data.images import signatures
from drjax.identity import candidates, dates, ids, names, record
from drjax.identity.record import Candidate, Identity
from drjax.runtime import files
from drjax.screening import results
from drjax.screening.results import Result
from drjax.service import arrivals, erasure, judging, originals, photographs, refusals, visits
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db

SENDER = "the watched folder"
_CORRECTION_SECONDS = 6 * 3600  # After this, a table that names another patient makes a conflict.
_TOO_LARGE = f"over {arrivals.MAX_BYTES // 10**6} MB"
# Under these, a table's row or a closed folder stands for a file.
_ABSENT = reading.NOT_FOUND, *folders.CLOSED


class Version(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int  # Unlike the time of modification, no program can restore it.

    @classmethod
    def of(cls, path: str | Path) -> "Version":
        stat = os.stat(path)  # noqa: PTH116, as a Path takes longer to make than this takes
        return cls(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


class File(NamedTuple):
    name: str  # Its path below the watched folder
    path: Path
    version: Version
    who: Identity
    status: str  # As `intake` gives it
    is_listed: bool  # Whether a table has a row for it

    @property
    def stamp(self) -> str:
        if self.status in _ABSENT:
            return self.row_stamp
        return files.digest_of((self.name, self.version.size, self.version.modified_ns))[:32]

    @property
    def row_stamp(self) -> str:
        """Returns what a table's row shares with its file, however it spells the path."""
        return files.digest_of([ids.loose(names.stem(self.name)), *self.who.patient_key])[:32]


def announce(clinic: Clinic, due: Sequence[File]) -> list[File]:
    """Lets the files that are not taken yet count in their visits. Returns those that are news."""
    unknown = [file for file in due if not clinic.incoming.has(file.name, file.who)]
    if not unknown:
        return []
    with clinic.store.writing() as db:
        new = [file for file in unknown if not _row(db, file.stamp)]
        for file in new:
            who = _dated(db, file)
            clinic.incoming.put(
                Result(results.COPYING, records.RETAKE, results.COPYING, image=file.name, who=who)
            )
    return new


def hold_back(clinic: Clinic, announced: Sequence[File]) -> None:
    if announced:
        with clinic.store.writing() as db:
            waiting = [clinic.incoming.get(file.name) for file in announced]
            judging.recompute(db, clinic, judging.group(db, list(filter(None, waiting))))


def forget_what_is_gone(
    clinic: Clinic, present: Mapping[str, File], patients: Collection[Candidate]
) -> None:
    """Ends the wait for files that are gone, and for rows that their table no longer has.

    If the patient's other rows are gone too, the table was replaced and not corrected.
    """
    stamps = {file.stamp for file in present.values() if file.status in _ABSENT}
    with clinic.store.writing() as db:
        _stop_waiting(db, clinic, [name for name in clinic.incoming.names() if name not in present])
        query = "SELECT stamp, photograph FROM watched WHERE content = '' AND photograph NOT NULL"
        gone = [
            photographs.get(db, number)
            for stamp, number in db.execute(query)
            if stamp not in stamps
        ]
    for photograph in gone:
        who = photograph.result.who
        if candidates.of(who) in patients or (present and not who.patient):
            _remove(clinic, photograph)


def take(
    clinic: Clinic, file: File, camera: str, patients: Collection[Candidate], takes_any: bool
) -> bool:
    """Returns False for a file that may not be whole yet, unless it `takes_any`.

    `patients` are those who have a file in the folder.
    """
    with clinic.store.reading() as db:
        row = _row(db, file.stamp)
    if row and (file.status in _ABSENT or row["changed"] == file.version.changed_ns):
        return _restate(clinic, file, row, camera, patients)
    content, status = _read(file)
    content_hash = "" if status in _ABSENT else hashlib.sha256(content).hexdigest()
    if row and row["content"] in (None, content_hash):
        with clinic.store.writing() as db:
            query = "UPDATE watched SET changed = ?, content = ? WHERE stamp = ?"
            db.execute(query, [file.version.changed_ns, content_hash, file.stamp])
        return _restate(clinic, file, row, camera, patients)
    digest, decoded = arrivals.decode(content)
    if not takes_any and _may_be_cut_short(status, decoded):
        return False
    with clinic.store.reading() as db:
        who = _dated(db, file)
    arrival = arrivals.of_file(content, file.name, who, camera, digest, status)
    number = arrivals.take(clinic, arrival, SENDER)
    with clinic.store.writing() as db:
        superseded = _earlier_parts(db, clinic, file, content)
        values = [
            file.stamp,
            _name(file),
            file.version.changed_ns,
            content_hash,
            file.is_listed,
            number,
        ]
        db.execute("REPLACE INTO watched VALUES (?, ?, ?, ?, ?, ?)", values)
        _note_the_row(db, file)
        _stop_waiting(db, clinic, [file.name])
    for photograph in superseded:
        if photograph.id != number:
            _remove(clinic, photograph)
    return True


def _restate(
    clinic: Clinic, file: File, row: sqlite3.Row, camera: str, patients: Collection[Candidate]
) -> bool:
    """Files a photograph anew if the folder now says more of it, as when its table comes late.

    A file or a table that has left the folder takes nothing back.
    """
    if row["is_listed"] and not file.is_listed:
        return True
    with clinic.store.writing() as db:
        _note_the_row(db, file)
        if not (stored := photographs.find(db, row["photograph"])):
            return True
        old, is_signed = stored.result.who, visits.rests_on(db, stored)
        kept = [
            candidate
            for candidate in old.candidates
            if candidate.scope is not None and candidate not in patients
        ]
        who = _dated(db, file)
        who = who._replace(candidates=tuple(dict.fromkeys([*who.candidates, *kept])))
        db.execute("UPDATE watched SET is_listed = ? WHERE stamp = ?", [file.is_listed, file.stamp])
        if file.status not in _ABSENT or not file.version.modified_ns:
            who = who._replace(file_day=old.file_day or who.file_day)
        restated = stored.result._replace(who=who)
        if photographs.sameness(restated) == photographs.sameness(stored.result):
            is_for_a_signed_one = is_signed and record.UNREAD_TABLE in who.conflict
            if restated.who != old and stored.result.image == file.name and not is_for_a_signed_one:
                photographs.store_result(db, stored.id, restated)
                affected = judging.group(db, [stored.result, restated]) | {stored.visit}
                judging.recompute(db, clinic, affected)
            return True
    if not _is_better(file, old, is_signed):
        return True
    content = originals.path(clinic.store, stored.file).read_bytes()
    status = "" if stored.result.file_hash else stored.result.status
    arrival = arrivals.of_file(content, file.name, who, camera, stored.result.digest, status)
    number = arrivals.take(clinic, arrival, SENDER)
    with clinic.store.writing() as db:
        db.execute("UPDATE watched SET photograph = ? WHERE stamp = ?", [number, file.stamp])
        is_anothers = db.execute(
            "SELECT 1 FROM watched WHERE photograph = ?", [stored.id]
        ).fetchone()
    # A new list that uses an old file's name again must not take that file from its patient.
    is_a_correction = time.time() - stored.arrived < _CORRECTION_SECONDS
    if not is_anothers and (is_a_correction or not row["is_listed"] or file.status in _ABSENT):
        _remove(clinic, stored)
    return True


def _is_better(file: File, old: Identity, is_signed: bool) -> bool:
    """Returns whether the file's identity is to replace the stored one, from which it differs.

    A signed photograph is filed again only if the two contradict each other.
    """
    new = file.who
    agrees = (
        ids.agree(new.patient, old.patient)
        and new.eye == old.eye
        and dates.may_be_one(new.visit, old.visit)
    )
    if not old.patient:
        return bool(new.patient or file.is_listed)
    if is_signed and agrees:
        return False
    # One more name in the folder has shown whether the day or the month comes first.
    is_date_decided = agrees and new.patient_key == old.patient_key and dates.is_decided(new.visit)
    return file.is_listed or is_date_decided


def _read(file: File) -> tuple[bytes, str]:
    """Returns the content, and the status of a file that is not to be graded."""
    if file.status in _ABSENT:
        return b"", file.status
    if file.version.size > arrivals.MAX_BYTES:
        return b"", _TOO_LARGE
    try:
        with reading.open_source(file.path) as opened:
            content = opened.read(file.version.size)
        is_unchanged = Version.of(file.path) == file.version
    except OSError:  # Windows lets nobody read a file that is being written.
        return b"", results.UNREADABLE
    return (content, file.status) if is_unchanged else (b"", results.UNREADABLE)


def _may_be_cut_short(status: str, decoded: str) -> bool:
    """A name such as `a.jpg.part` may be that of a copy in progress too."""
    if status == _TOO_LARGE or signatures.REMEDIES.get(decoded) == signatures.EXPORT:
        return False
    return bool(status) or decoded in (reading.DAMAGED, *signatures.REMEDIES)


def _earlier_parts(db: Db, clinic: Clinic, file: File, content: bytes) -> list[Photograph]:
    """Returns what was stored of this file while it was missing or cut short."""
    query = """SELECT photograph FROM watched
        WHERE (name = ? OR (stamp = ? AND content = '')) AND photograph NOT NULL"""
    numbers = [number for (number,) in db.execute(query, [_name(file), file.row_stamp])]
    earlier = [photographs.get(db, number) for number in set(numbers)]
    return [
        photograph
        for photograph in earlier
        if not photograph.result.digest
        and content.startswith(
            originals.path(clinic.store, photograph.file).read_bytes().rstrip(b"\0")
        )
    ]


def _note_the_row(db: Db, file: File) -> None:
    """A listed file that has been taken is not missed when it leaves the folder."""
    if file.is_listed and file.status not in _ABSENT:
        db.execute("INSERT OR IGNORE INTO watched (stamp) VALUES (?)", [file.row_stamp])


def _stop_waiting(db: Db, clinic: Clinic, waited_for: Sequence[str]) -> None:
    ended = list(filter(None, map(clinic.incoming.pop, waited_for)))
    judging.recompute(db, clinic, judging.group(db, ended))


def _remove(clinic: Clinic, photograph: Photograph) -> None:
    with contextlib.suppress(refusals.Conflict, refusals.NotFound):  # It is signed for, or gone.
        erasure.withdraw(clinic, SENDER, photograph.id, may_remove_a_referral=True)


def _dated(db: Db, file: File) -> Identity:
    return visits.with_file_day(db, file.who, file.version.modified_ns / 1e9 or None)


def _row(db: Db, stamp: str) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM watched WHERE stamp = ?", [stamp]).fetchone()


def _name(file: File) -> str:
    return files.digest_of(file.name)[:32]
