"""Reads a folder as `predict` would, takes each file once it is whole, and changes nothing there.

The system's notices only hasten the next look, as a network share sends none.
"""

import contextlib
import functools
import threading
import time
from pathlib import Path

import watchfiles

from drjax.data import folders
from drjax.data.images import photographs
from drjax.identity import patient_tables, patterns, record
from drjax.identity.record import Candidate, Identity
from drjax.screening import intake
from drjax.service import log, refiling, refusals, watched_files
from drjax.service.clinic import Clinic
from drjax.service.watched_files import File, Version

STILL_SECONDS = 0.5  # A file must have stayed the same so long,
PATIENCE_SECONDS = 60  # or so long if it looks cut short. It is then taken as damaged.
_TABLE_SECONDS = 5  # The longest wait for a table that keeps changing
_LOOK_MILLISECONDS, _TAKING_SECONDS = 250, 1
_MAX_SHARE_LOOKING = 0.1  # Of the time, in a large folder of which the system tells nothing


class Watcher:
    def __init__(self, clinic: Clinic, folder: Path, options: patterns.Options) -> None:
        self._clinic, self._folder, self._options = clinic, folder, options
        self._versions: dict[str, Version] = {}
        self._changed_at: dict[str, float] = {}
        self._resolved: dict[str, tuple[intake.Entry, intake.Resolved]] = {}
        self._as_read = watched_files.Folder(folder.name, {})
        self._is_outdated, self._read_at = True, time.monotonic()
        self._open: dict[str, float] = {}  # Those that are not dealt with, and since when
        self._cut_short: set[str] = set()
        self._fault = ""
        self._warn_once = functools.cache(log.warn)

    def watch(self, stop: threading.Event) -> None:
        noticed = threading.Event()
        threading.Thread(target=self._listen, args=(noticed, stop), daemon=True).start()
        while not stop.is_set():
            noticed.clear()
            seconds = self._look_or_warn()
            is_stopped = stop.wait(max(_LOOK_MILLISECONDS / 1000, seconds))
            if not (is_stopped or self._open or self._is_outdated):
                noticed.wait(seconds / _MAX_SHARE_LOOKING)

    def look(self) -> float:
        """Takes what has become whole, the newest first. Returns the seconds that listing took."""
        start = time.monotonic()
        contents = folders.scan(self._folder, keeps_any_name=True)
        self._note_changes(contents)
        seconds = time.monotonic() - start
        if self._is_outdated:
            if self._has_unsteady_table() and start - self._read_at < _TABLE_SECONDS:
                return 0
            self._read(contents)
        now = self._read_at = time.monotonic()
        due = [
            self._as_read.files[name]
            for name, since in self._open.items()
            if now - since >= STILL_SECONDS
        ]
        due.sort(key=lambda file: (not file.who.patient, -file.version.modified_ns))
        announced = watched_files.announce(self._clinic, due)
        try:
            for file in due:
                # Looking again soon lets a new photograph overtake a folder of old ones.
                if time.monotonic() - now > max(
                    _TAKING_SECONDS, (now - start) / _MAX_SHARE_LOOKING
                ):
                    return 0
                if self._take_or_warn(file, now):
                    del self._open[file.name]
        finally:
            if left_over := [file for file in announced if file.name in self._open]:
                watched_files.hold_back(self._clinic, left_over)
        return seconds

    def _listen(self, noticed: threading.Event, stop: threading.Event) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # The regular looks find all the same.
            for _ in watchfiles.watch(self._folder, debounce=_LOOK_MILLISECONDS, stop_event=stop):
                noticed.set()
        noticed.set()

    def _look_or_warn(self) -> float:
        """A fault that lasts, such as a lost share or a full disk, is told once."""
        try:
            seconds, self._fault = self.look(), ""
        except Exception as error:
            if self._fault != type(error).__name__:
                log.failure("Reading the watched folder", error)
            seconds, self._fault = STILL_SECONDS, type(error).__name__
        return seconds

    def _note_changes(self, contents: folders.Contents) -> None:
        versions, now = {}, time.monotonic()
        for name in [*contents.photographs, *contents.others]:
            with contextlib.suppress(OSError):
                versions[_as_text(name).rstrip("/")] = Version.of(f"{self._folder}/{name}")
        for name in versions.keys() | self._versions.keys():
            if versions.get(name) != self._versions.get(name):
                self._is_outdated, self._changed_at[name] = True, now
                self._resolved.pop(name, None)
            if name not in versions:
                del self._changed_at[name]
        self._versions = versions

    def _has_unsteady_table(self) -> bool:
        recent = time.monotonic() - STILL_SECONDS
        changing = (name for name, when in self._changed_at.items() if when > recent)
        return any(map(patient_tables.is_table, changing))

    def _read(self, contents: folders.Contents) -> None:
        """Says anew whose each file is. The console's lines name none, as it may be a patient's."""
        if folders.FORBIDDEN in contents.others.values():
            self._warn_once("There is no permission to read the watched folder, or one within it.")
        entries, _ = intake.in_folder(self._folder, ".", contents, self._options)
        entries = {_as_text(name): entry for name, entry in entries.items() if name != "."}
        resolved = [self._resolve(name, entry) for name, entry in entries.items()]
        found, _ = intake.identified(entries, resolved, self._options)
        if any(record.UNREAD_TABLE in photograph.who.conflict for photograph in found):
            self._warn_once("A table in the watched folder cannot be read; drjax predict says why.")
        files, now = {}, time.monotonic()
        for name, path, who, status in found:
            assert isinstance(path, Path)
            is_listed = any(claim.source == record.TABLE for claim in entries[name].stated)
            version = self._versions.get(name, Version(0, 0, 0))
            files[name] = File(name, path, version, _in_the_service(who), status, is_listed)
        files |= _missing_on_their_days(files)
        for name, file in files.items():
            if file != self._as_read.files.get(name):
                self._open.setdefault(name, now)
                self._cut_short.discard(name)
        self._open = {name: since for name, since in self._open.items() if name in files}
        self._as_read = watched_files.Folder(self._folder.name, files)
        watched_files.forget_what_is_gone(self._clinic, self._as_read)
        self._is_outdated = False

    def _resolve(self, name: str, entry: intake.Entry) -> intake.Resolved:
        """Reads a file's name and tags again only if it has changed, or what is said of it has."""
        earlier, resolved = self._resolved.get(name, (None, None))
        if not (earlier and resolved) or earlier[1:] != entry[1:]:
            resolved = intake.resolve(name, entry._replace(name=name), self._options)
            self._resolved[name] = entry, resolved
        return resolved

    def _take_or_warn(self, file: File, now: float) -> bool:
        """A file that fails goes on holding its visit back, and is tried again a minute later."""
        still_seconds = now - self._changed_at.get(file.name, self._open[file.name])
        if still_seconds < (PATIENCE_SECONDS if file.name in self._cut_short else STILL_SECONDS):
            return False
        try:
            takes_any = still_seconds >= PATIENCE_SECONDS
            taken = watched_files.take(self._clinic, file, self._as_read, takes_any)
            if isinstance(taken, watched_files.Known):
                refiling.restate(self._clinic, file, taken, self._as_read)
            if taken:
                return True
        except refusals.NoRoom:
            raise
        except Exception as error:
            log.failure("Taking a watched file", error)
            self._open[file.name] = now
            if file.name in self._changed_at:
                self._changed_at[file.name] = now
        self._cut_short.add(file.name)
        return False


def _missing_on_their_days(files: dict[str, File]) -> dict[str, File]:
    """Returns the listed files that are not there, each as old as the newest one of its visit."""
    missing = [file for file in files.values() if file.status == photographs.NOT_FOUND]
    newest = dict.fromkeys((file.who.visit_key for file in missing), 0)
    for file in files.values() if missing else ():
        if file.who.visit_key in newest:
            newest[file.who.visit_key] = max(newest[file.who.visit_key], file.version.modified_ns)
    return {
        file.name: file._replace(version=Version(0, newest[file.who.visit_key], 0))
        for file in missing
    }


def _in_the_service(who: Identity) -> Identity:
    """The top of the watched folder has the ids that the forms have, whose scope is empty."""

    def scope(folder: str) -> str:
        return "" if folder == "." else _as_text(folder)

    others = tuple(Candidate(key, folder and scope(folder)) for key, folder in who.candidates)
    return who._replace(scope=scope(who.scope), candidates=others, conflict=_as_text(who.conflict))


def _as_text(name: str) -> str:
    """A name that is not UTF-8 could be neither stored nor shown."""
    return name.encode(errors="backslashreplace").decode()
