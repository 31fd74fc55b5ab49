"""Takes photographs from a folder, each once it is whole, and changes nothing there.

The system's notices only hasten the next look, as a network share sends none.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import watchfiles

from drjax.data import folders
from drjax.data.images import photographs, signatures
from drjax.data.labels import tables
from drjax.identity import eyes, patterns
from drjax.runtime import files
from drjax.screening import intake
from drjax.service import arrivals, log, refusals
from drjax.service.clinic import Clinic

SENDER = "the watched folder"
STILL_SECONDS = 0.5  # A file must have stayed the same so long,
PATIENCE_SECONDS = 60  # or so long if it looks cut short. It is then taken as damaged.
_LOOK_MILLISECONDS, _TAKING_SECONDS = 250, 1
_MAX_SHARE_LOOKING = 0.1  # Of the time, in a large folder of which the system tells nothing
_SMALL = 32  # The side at which a file is decoded on trial
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"


class _Version(NamedTuple):
    name: str
    size: int
    modified_ns: int


class Watcher:
    def __init__(
        self, clinic: Clinic, folder: Path, forms: Sequence[patterns.Pattern], words: eyes.Spellings
    ) -> None:
        self._clinic, self._folder, self._forms, self._words = clinic, folder, forms, words
        self._done: set[_Version] = set()
        self._first_seen: dict[_Version, float] = {}
        self._cut_short: set[_Version] = set()
        self._fault = ""
        self._warn_once = functools.cache(log.warn)

    def watch(self, stop: threading.Event) -> None:
        noticed = threading.Event()
        threading.Thread(target=self._listen, args=(noticed, stop), daemon=True).start()
        while not stop.is_set():
            noticed.clear()
            seconds = self._look_or_warn()
            if not stop.wait(max(_LOOK_MILLISECONDS / 1000, seconds)) and not self._first_seen:
                noticed.wait(seconds / _MAX_SHARE_LOOKING)

    def look(self) -> float:
        """Takes what has become whole, the newest first. Gives the seconds that listing took."""
        start = time.monotonic()
        new = self._new_files()
        now = time.monotonic()
        self._first_seen = {version: self._first_seen.get(version, now) for version in new}
        self._cut_short &= self._first_seen.keys()
        for version in sorted(new, key=lambda x: -x.modified_ns):
            # Looking again soon lets a new photograph overtake a folder of old ones.
            if time.monotonic() - now > max(_TAKING_SECONDS, (now - start) / _MAX_SHARE_LOOKING):
                return 0
            if self._take_if_whole(version, now - self._first_seen[version]):
                self._done.add(version)
                del self._first_seen[version]
        return now - start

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

    def _new_files(self) -> list[_Version]:
        contents, found = folders.scan(self._folder, keeps_any_name=True), set()
        self._warn_of(contents.others)
        # A picture of a type that is not read may hide disease, and so must count in its visit.
        unread = [
            name
            for name, reason in contents.others.items()
            if reason != folders.SYSTEM_FILE and intake.UNREAD_PICTURES.fullmatch(Path(name).suffix)
        ]
        for name in contents.photographs + unread:
            with contextlib.suppress(OSError):
                found.add(self._version(name))
        self._done &= found
        query = "SELECT 1 FROM taken WHERE stamp = ?"
        with self._clinic.store.reading() as db:
            for version in found - self._done - self._first_seen.keys():
                if db.execute(query, [_stamp(version)]).fetchone():
                    self._done.add(version)
        return list(found - self._done)

    def _warn_of(self, others: dict[str, str]) -> None:
        """`predict` would read the one and name the other. Their names may be patients'."""
        if any("/" not in x and Path(x).suffix.lower() in tables.SUFFIXES for x in others):
            self._warn_once(
                "The watched folder's tables are not read; say with --names whose a file is."
            )
        if folders.FORBIDDEN in others.values():
            self._warn_once("There is no permission to read the watched folder, or one within it.")

    def _take_if_whole(self, version: _Version, still_seconds: float) -> bool:
        if still_seconds < (PATIENCE_SECONDS if version in self._cut_short else STILL_SECONDS):
            return False
        content = self._read(version)
        if still_seconds < PATIENCE_SECONDS and (content is None or _is_cut_short(content)):
            self._cut_short.add(version)
            return False
        name = version.name.encode(errors="backslashreplace").decode()
        stated = [claim for form in self._forms if (claim := form.read(name, ""))][:1]
        place = arrivals.Place(name, version.modified_ns / 1e9, self._folder.name)
        # One that cannot be read is stored empty, so that its visit is not cleared without it.
        with contextlib.suppress(refusals.NoPhotograph):
            arrival = arrivals.of_file(content or b"", place, stated, self._words)
            arrivals.take(self._clinic, arrival, SENDER)
        if content is None:
            log.warn(f"A watched file cannot be read, or has over {arrivals.MAX_BYTES:,} bytes.")
            return True
        with self._clinic.store.writing() as db:
            db.execute("INSERT OR IGNORE INTO taken VALUES (?)", [_stamp(version)])
        return True

    def _read(self, version: _Version) -> bytes | None:
        if version.size > arrivals.MAX_BYTES:
            return None
        try:
            with photographs.open_source(self._folder / version.name) as file:
                content = file.read(version.size)
            return content if self._version(version.name) == version else None
        except OSError:  # Windows lets nobody read a file that is being written.
            return None

    def _version(self, name: str) -> _Version:
        stat = (self._folder / name).stat()
        return _Version(name, stat.st_size, stat.st_mtime_ns)


def _is_cut_short(content: bytes) -> bool:
    """A copy may first give a file its full size, and a JPEG that ends in zeros still decodes."""
    if content.startswith(_JPEG_START) and content.rfind(_JPEG_END) < content.rfind(_JPEG_SCAN):
        return True
    status = photographs.read(lambda: content, _SMALL).status
    is_of_another_type = signatures.REMEDIES.get(status) == signatures.EXPORT
    return status in (photographs.DAMAGED, *signatures.REMEDIES) and not is_of_another_type


def _stamp(version: _Version) -> str:
    return files.digest_of(tuple(version))[:32]
