"""What `predict` has found out about files, kept beside its table so that no work is done twice.

It is one SQLite file. Entries are keyed by a photograph's content and by the grader, and each is
safe on disk within a second.
"""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.data.images import cache, photographs
from drjax.runtime import files

FORMAT_VERSION = 1
_COMMIT_SECONDS = 1


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._used = connection, set[str]()
        self._pending: dict[str, str] = {}
        self._saved_at = time.monotonic()

    def get(self, *key: str) -> Any:
        self._used.add(name := " ".join(key))
        row = self._connection.execute("SELECT value FROM entries WHERE key = ?", [name]).fetchone()
        value = self._pending.get(name) or (row and row[0])
        return json.loads(value) if value else None

    def put(self, *key: str, value: Any) -> None:
        self._used.add(name := " ".join(key))
        self._pending[name] = json.dumps(value)
        if time.monotonic() - self._saved_at > _COMMIT_SECONDS:
            self.save()

    def save(self) -> None:
        with self._connection:
            self._connection.executemany(
                "REPLACE INTO entries VALUES (?, ?)", self._pending.items()
            )
        self._pending, self._saved_at = {}, time.monotonic()

    def drop_unused(self, kind: str) -> None:
        """Forgets the entries whose key starts with `kind`, and that this run has not asked for."""
        keys = self._connection.execute("SELECT key FROM entries WHERE key GLOB ?", [f"{kind} *"])
        unused = [row for row in keys if row[0] not in self._used]
        with self._connection:
            self._connection.executemany("DELETE FROM entries WHERE key = ?", unused)

    def digests(self, paths: Sequence[Path]) -> list[str]:
        """The SHA-256 of each file, or nothing if it cannot be read. Unchanged files are not."""
        stamps = [_stamp(path) for path in paths]
        known = [self.get("stamp", stamp) if stamp else None for stamp in stamps]
        new = [place for place, digest in enumerate(known) if not digest]
        for place, digest in zip(
            new, photographs.in_parallel(lambda place: _digest(paths[place]), new), strict=True
        ):
            known[place] = digest
            if digest and stamps[place] and stamps[place] == _stamp(paths[place]):
                self.put("stamp", stamps[place], value=digest)
        return [digest or "" for digest in known]


def beside(table: Path) -> Path:
    return table.with_name(f".drjax-{table.name}.sqlite")


@contextlib.contextmanager
def opened(path: Path | None) -> Iterator[Ledger]:
    """Without a path, nothing is kept. Opening shows at once whether the folder can be written."""
    try:
        with contextlib.closing(sqlite3.connect(path or ":memory:")) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            files.check_version(str(path), version or FORMAT_VERSION, FORMAT_VERSION)
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value)")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            ledger = Ledger(connection)
            try:
                yield ledger
            finally:
                ledger.save()
    except sqlite3.Error as error:
        raise errors.DrjaxError(
            f"cannot use {path} ({error}); if its folder can be written and has room, delete it"
        ) from error


def _stamp(path: Path) -> str:
    """Nothing for a file that is gone, or so young that it could change unnoticed."""
    try:
        stamp, is_settled = cache.stamp(path)
    except OSError:
        return ""
    return stamp.hex() if is_settled else ""


def _digest(path: Path) -> str:
    try:
        return files.digest(path) if path.is_file() else ""
    except OSError:
        return ""
