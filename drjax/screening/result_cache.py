"""What has been found out about photographs, kept so that no work is done twice.

It is one SQLite file in the cache, which all commands share. An entry belongs to a file's content
and to one `edition`, and is safe on disk within a second.
"""

import base64
import contextlib
import functools
import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from drjax import errors
from drjax.data.images import photographs
from drjax.runtime import files

FORMAT_VERSION = 2
_COMMIT_SECONDS, _PATIENCE_SECONDS = 1, 60
# The packages that turn a file into a crop, if they are installed
_DECODERS = "numpy pillow opencv-python-headless opencv-python pydicom imagecodecs"
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp, digest);
CREATE TABLE IF NOT EXISTS entries (digest, kind, edition, value, UNIQUE (digest, kind, edition));
"""


class ResultCache:
    """Without a path, it lasts as long as the object. Threads may share it."""

    def __init__(self, path: Path | None = None) -> None:
        self._connection = sqlite3.connect(
            path or "", timeout=_PATIENCE_SECONDS, check_same_thread=False
        )
        self._connection.executescript(_SCHEMA)
        self._lock = threading.RLock()
        self._pending: dict[tuple[str, str], str] = {}
        self._saved_at = time.monotonic()

    def get(self, digest: str, kind: str) -> Any:
        """Returns what was `put`, with lists for tuples; or None."""
        query = "SELECT value FROM entries WHERE digest = ? AND kind = ? AND edition = ?"
        with self._lock:
            stored = self._connection.execute(query, [digest, kind, edition()]).fetchone()
            text = self._pending.get((digest, kind)) or (stored and stored[0])
        return json.loads(text, object_hook=_as_array) if text else None

    def put(self, digest: str, kind: str, value: Any) -> None:
        """The value may hold what JSON does, and arrays."""
        with self._lock:
            self._pending[digest, kind] = json.dumps(value, default=_as_json)
            if time.monotonic() - self._saved_at > _COMMIT_SECONDS:
                self.save()

    def save(self) -> None:
        with self._lock, self._connection:
            rows = [(*key, edition(), text) for key, text in self._pending.items()]
            self._connection.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            self._pending, self._saved_at = {}, time.monotonic()

    def close(self) -> None:
        with contextlib.closing(self._connection):
            self.save()

    def digests(self, sources: Sequence[photographs.Source]) -> list[str]:
        """Returns the SHA-256 of each, or nothing if it is unreadable. It reads only new files."""
        stamps = [_stamp(source) for source in sources]
        digests = [self._digest_at(*pair) for pair in zip(sources, stamps, strict=True)]
        new = [place for place, digest in enumerate(digests) if not digest]
        rows = []
        read = photographs.in_parallel(_digest, (sources[place] for place in new))
        for place, digest in zip(new, read, strict=True):
            digests[place], source = digest, sources[place]
            if isinstance(source, Path) and digest:
                stamp = stamps[place] if stamps[place] == _stamp(source) else ""
                rows.append((_name(source), stamp, digest))
        with self._lock, self._connection:
            self._connection.executemany("REPLACE INTO files VALUES (?, ?, ?)", rows)
        return digests

    def has_changed(self, source: photographs.Source, digest: str) -> bool:
        """Returns whether the file has changed since `digests` gave that digest."""
        if not isinstance(source, Path):
            return not digest
        return not digest or digest != (self._digest_at(source, _stamp(source)) or _digest(source))

    def forget_lost_files(self) -> None:
        """Drops the entries of files that are gone or replaced, and those of other editions."""
        self.save()
        with self._lock:
            names = self._connection.execute("SELECT path FROM files").fetchall()
        lost = [row for row in names if not os.path.exists(row[0])]  # noqa: PTH110, as it never raises
        with self._lock, self._connection:
            self._connection.executemany("DELETE FROM files WHERE path = ?", lost)
            self._connection.execute(
                "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries "
                "WHERE edition != ? OR digest NOT IN (SELECT digest FROM files))",
                [edition()],
            )

    def keep_only(self, digests: Collection[str]) -> None:
        self.save()
        with self._lock, self._connection:
            for table in "files", "entries":
                self._connection.execute(
                    f"DELETE FROM {table} WHERE digest NOT IN (SELECT value FROM json_each(?))",
                    [json.dumps(list(digests))],
                )

    def _digest_at(self, source: photographs.Source, stamp: str) -> str:
        if not stamp or not isinstance(source, Path):
            return ""
        query = "SELECT digest FROM files WHERE path = ? AND stamp = ?"
        with self._lock:
            row = self._connection.execute(query, [_name(source), stamp]).fetchone()
        return row[0] if row else ""


@contextlib.contextmanager
def opened() -> Iterator[ResultCache]:
    """Opens the commands' cache. When they are done, it forgets the files that are gone."""
    path = files.cache_folder() / f"ledger-v{FORMAT_VERSION}.sqlite"
    files.require_writable(path, "point DRJAX_CACHE at another folder")
    os.close(os.open(path, os.O_CREAT, 0o600))
    try:
        with contextlib.closing(ResultCache(path)) as result_cache:
            yield result_cache
            result_cache.forget_lost_files()
    except sqlite3.Error as error:
        raise errors.DrjaxError(
            f"cannot use {path} ({error}); if its folder can be written and has room, delete it"
        ) from error


@functools.cache
def edition() -> str:
    """It changes with drjax's code, which holds its version, and with any decoder."""
    return files.digest_of([files.code_version(), *map(files.package_version, _DECODERS.split())])[
        :16
    ]


def _name(path: Path) -> bytes:
    return os.fsencode(path.absolute())


def _stamp(source: photographs.Source) -> str:
    """Returns nothing for a file that is gone, or so young that it could change unnoticed."""
    try:
        stamp, is_stable = files.stamp(source) if isinstance(source, Path) else (b"", False)
    except OSError:
        return ""
    return stamp.hex() if is_stable else ""


def _digest(source: photographs.Source) -> str:
    try:
        with photographs.open_source(source) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    except OSError:
        return ""


def _as_json(array: np.ndarray) -> dict[str, Any]:
    content = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": array.shape, "base64": content}


def _as_array(fields: dict[str, Any]) -> Any:
    if "base64" not in fields:
        return fields
    content = base64.b64decode(fields["base64"])
    return np.frombuffer(content, fields["dtype"]).reshape(fields["shape"])
