"""Takes one file of the watched folder at a time, and remembers which were taken.

The table `watched` has a row for each version of a file that was taken. It holds digests and no
names, so it can outlive an erasure, and keep the erased file from being taken again.
"""

import dataclasses
import functools
import hashlib
import os
import posixpath
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drjax import records
from drjax.data import folders
from drjax.data.images import photographs as reading
from drjax.data.images import signatures
from drjax.identity import candidates, ids, names, record
from drjax.identity.record import Candidate, Identity
from drjax.runtime import files
from drjax.screening import results
from drjax.screening.results import Result
from drjax.service import arrivals, judging, log, originals, photographs, readings, visits
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db

SENDER = "the watched folder"
_TOO_LARGE = f"over {arrivals.MAX_BYTES // 10**6} MB"
# Under these, a table's row or a closed folder stands for a file.
ABSENT = reading.NOT_FOUND, *folders.CLOSED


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
        if self.status in ABSENT:
            return self.row_stamp
        return files.digest_of((self.name, self.version.size, self.version.modified_ns))[:32]

    @property
    def row_stamp(self) -> str:
        """Returns what a table's row shares with its file, however it spells the path."""
        return files.digest_of([ids.loose(names.stem(self.name)), *self.who.patient_key])[:32]


@dataclasses.dataclass(frozen=True)
class Folder:
    """The watched folder as it was last read."""

    name: str
    files: Mapping[str, File]

    @functools.cached_property
    def patients(self) -> set[Candidate]:
        return {candidates.of(file.who) for file in self.files.values()}

    @functools.cached_property
    def stamps(self) -> set[str]:
        return {file.stamp for file in self.files.values()}


class Known(NamedTuple):
    row: sqlite3.Row
    is_renamed: bool = False


def announce(clinic: Clinic, due: Sequence[File]) -> list[File]:
    """Lets the files that are not taken yet count in their visits. Returns those that are news."""
    unknown = [file for file in due if not clinic.incoming.has(file.name, file.who)]
    if not unknown:
        return []
    with clinic.store.writing() as db:
        new = [file for file in unknown if not _row(db, file.stamp)]
        for file in new:
            who = dated(db, file)
            clinic.incoming.put(
                Result(results.COPYING, records.RETAKE, results.COPYING, image=file.name, who=who)
            )
    return new


def hold_back(clinic: Clinic, left_over: Sequence[File]) -> None:
    """A copy gets its true time only at the end, so it may be of any visit of its patient."""
    with clinic.store.writing() as db:
        waiting = list(filter(None, (clinic.incoming.get(file.name) for file in left_over)))
        for result in waiting:
            clinic.incoming.put(result._replace(who=result.who._replace(file_day="")))
        judging.recompute(db, clinic, judging.group(db, waiting))


def forget_what_is_gone(clinic: Clinic, folder: Folder) -> None:
    """Ends the wait for files that are gone, and for rows that their table no longer has.

    If the patient's other rows are gone too, the table was replaced and not corrected.
    """
    with clinic.store.writing() as db:
        _stop_waiting(
            db, clinic, [name for name in clinic.incoming.names() if name not in folder.files]
        )
        absent = _left(db, folder, "content = ''")
    for _, photograph in absent:
        who = photograph.result.who
        if candidates.of(who) in folder.patients or (folder.files and not who.patient):
            remove(clinic, photograph)


def take(clinic: Clinic, file: File, folder: Folder, takes_any: bool) -> Known | bool:
    """Returns whether it stored the file, or the row of one that was taken before.

    A file that may not be whole yet is left, unless it `takes_any`.
    """
    with clinic.store.reading() as db:
        row = _row(db, file.stamp)
    if row and (file.status in ABSENT or row["changed"] == file.version.changed_ns):
        return Known(row)
    content, status = _read(file)
    content_hash = "" if status in ABSENT else hashlib.sha256(content).hexdigest()
    is_renamed = False
    if not (row and row["content"] in (None, content_hash)):
        with clinic.store.reading() as db:
            earlier = _left(db, folder, "content = ?", content_hash)
        row = next((row for row, stored in earlier if stored.result.digest and not status), None)
        is_renamed = row is not None
    if row:
        with clinic.store.writing() as db:
            db.execute("DELETE FROM watched WHERE stamp = ?", [row["stamp"]])
            _record(db, clinic, file, content_hash, row["is_listed"], row["photograph"])
        return Known(row, is_renamed)
    with clinic.store.writing() as db:
        if _is_erased(db, file, content_hash):
            _record(db, clinic, file, content_hash, file.is_listed, None)
            return True
    digest, decoded = arrivals.decode(content)
    is_unfinished = _may_be_cut_short(status, decoded)
    if is_unfinished and not takes_any:
        return False
    with clinic.store.reading() as db:
        who = dated(db, file)
        if is_unfinished and status not in ABSENT:
            who = visits.with_latest_day(db, who)
    arrival = arrivals.of_file(content, file.name, who, folder.name, digest, status)
    number = arrivals.take(clinic, arrival, SENDER)
    with clinic.store.writing() as db:
        superseded = _earlier_parts(db, clinic, file, folder, content, number)
        _record(db, clinic, file, content_hash, file.is_listed, number)
    for photograph in superseded:
        remove(clinic, photograph)
    return True


def _read(file: File) -> tuple[bytes, str]:
    """Returns the content, and the status of a file that is not to be graded."""
    if file.status in ABSENT:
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


def _earlier_parts(
    db: Db, clinic: Clinic, file: File, folder: Folder, content: bytes, number: int
) -> list[Photograph]:
    """Returns what was stored of this file while it was missing, or had zeros for some bytes."""
    whole, found = np.frombuffer(content, np.uint8), []
    query = """SELECT photograph, name = :name OR stamp = :row FROM watched WHERE photograph != :new
        AND (name = :name OR stamp = :row OR photograph IN (SELECT id FROM photographs
            WHERE digest IS NULL AND visit = (SELECT visit FROM photographs WHERE id = :new)))"""
    for earlier, is_its_own in db.execute(
        query, {"name": _name(file), "row": file.row_stamp, "new": number}
    ):
        photograph = photographs.get(db, earlier)
        if photograph.result.digest or not (
            is_its_own or photograph.result.image not in folder.files
        ):
            continue
        part = np.fromfile(originals.path(clinic.store, photograph.file), np.uint8)
        (known,) = np.nonzero(part)
        if (
            (is_its_own or len(known))
            and len(part) <= len(whole)
            and (part[known] == whole[known]).all()
        ):
            found.append(photograph)
    return found


def _left(
    db: Db, folder: Folder, condition: str, *values: str
) -> list[tuple[sqlite3.Row, Photograph]]:
    """Returns the rows that fit, and whose files are no longer in the folder as they were."""
    rows = db.execute(f"SELECT * FROM watched WHERE {condition} AND photograph NOT NULL", values)
    return [
        (row, photographs.get(db, row["photograph"]))
        for row in rows
        if row["stamp"] not in folder.stamps
    ]


def _record(
    db: Db, clinic: Clinic, file: File, content_hash: str, is_listed: bool, photograph: int | None
) -> None:
    values = [file.stamp, _name(file), file.version.changed_ns, content_hash, is_listed, photograph]
    db.execute("REPLACE INTO watched VALUES (?, ?, ?, ?, ?, ?)", values)
    note_the_row(db, file)
    _stop_waiting(db, clinic, [file.name])


def note_the_row(db: Db, file: File) -> None:
    """A listed file that has been taken is not missed when it leaves the folder."""
    if file.is_listed and file.status not in ABSENT:
        db.execute("INSERT OR IGNORE INTO watched (stamp) VALUES (?)", [file.row_stamp])


def _stop_waiting(db: Db, clinic: Clinic, waited_for: Sequence[str]) -> None:
    ended = list(filter(None, map(clinic.incoming.pop, waited_for)))
    judging.recompute(db, clinic, judging.group(db, ended))


def remove(clinic: Clinic, superseded: Photograph) -> None:
    """Deletes what the folder has taken back, unless a person has signed for it or corrected it."""
    with clinic.store.writing() as db:
        photograph = photographs.find(db, superseded.id)
        if not photograph or photograph.correction:
            return
        if photograph.has_picture and readings.rest_on(db, photograph):
            return
        photographs.delete(db, [photograph])
        originals.condemn(db, [photograph.file])
        log.record(db, SENDER, f"withdrew photograph {photograph.id}", photograph.visit)
        judging.after_change(db, clinic, [photograph])
        visits.delete_if_unused(db, photograph.visit)
    originals.delete(clinic.store, [photograph.file])


def note_erased(db: Db, erased: Sequence[Photograph]) -> None:
    """Keeps the files of these photographs from being taken again when they are moved."""
    query = "SELECT content FROM watched WHERE photograph = ? AND content != ''"
    for photograph in erased:
        for (content_hash,) in db.execute(query, [photograph.id]).fetchall():
            said = photograph.as_sent.patient_key[1], posixpath.basename(photograph.result.image)
            digests = [[files.digest_of([content_hash, text])] for text in said]
            db.executemany("REPLACE INTO erased VALUES (?)", digests)


def _is_erased(db: Db, file: File, content_hash: str) -> bool:
    """The same picture under another patient is taken, as it may have been hers all along."""
    said = [file.who.patient_key[1]]
    if not file.who.patient or file.who.source == record.NAME:
        said.append(posixpath.basename(file.name))
    query = "SELECT 1 FROM erased WHERE digest = ?"
    digests = [files.digest_of([content_hash, text]) for text in said]
    return any(db.execute(query, [digest]).fetchone() for digest in digests)


def dated(db: Db, file: File) -> Identity:
    return visits.with_file_day(db, file.who, file.version.modified_ns / 1e9 or None)


def _row(db: Db, stamp: str) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM watched WHERE stamp = ?", [stamp]).fetchone()


def _name(file: File) -> str:
    return files.digest_of(file.name)[:32]
