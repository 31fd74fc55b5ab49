"""The service's folder: one SQLite database, beside the photographs as they arrived."""

import contextlib
import errno
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from drjax import errors
from drjax.runtime import files
from drjax.service import refusals

FORMAT_VERSION = 3
DATABASE, PHOTOGRAPHS = "drjax.sqlite", "photographs"
NO_ROOM = "the service's disk is full, so nothing was stored; try again once there is room"
_PATIENCE_SECONDS = 60
_SCRUB_SECONDS = 1  # A rewrite of the database that takes longer gives way to any other writer.
_PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON"

Db = sqlite3.Connection


class Store:
    """Threads may share it. What `writing` has committed survives a power cut."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path, self._turn = folder, folder / DATABASE, threading.Lock()
        self._is_wanted = threading.Event()  # By a writer who has yet to have its turn
        _make_private(folder)
        os.close(os.open(self._path, os.O_CREAT, 0o600))
        try:
            self._writer = self._connect()
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._create_or_check()
        except sqlite3.DatabaseError as error:
            raise errors.DrjaxError(
                f"cannot use {self._path} ({error}); if its disk has room, restore it from a backup"
            ) from error

    @contextlib.contextmanager
    def reading(self) -> Iterator[Db]:
        """Yields one moment's view, for which no writer waits."""
        with contextlib.closing(self._connect()) as db:
            db.executescript("PRAGMA query_only = ON; BEGIN")
            yield db

    @contextlib.contextmanager
    def writing(self) -> Iterator[Db]:
        """Yields one transaction, which is committed whole or not at all."""
        self._is_wanted.set()
        with self._turn, needing_room(), self._writer:
            self._is_wanted.clear()
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def scrub(self) -> bool:
        """Rewrites the database, as copies of deleted rows may linger in its pages and its log.

        Returns False if that must be tried again: it gave way, had no room, or a backup is reading.
        """
        with contextlib.closing(self._connect()) as db:
            db.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_autocheckpoint = 0")
            if not self._empty_log(db):
                return False
            with self._turn:
                end = time.monotonic() + _SCRUB_SECONDS
                db.set_progress_handler(
                    lambda: self._is_wanted.is_set() and time.monotonic() > end, 1000
                )
                try:
                    db.execute("VACUUM")
                except sqlite3.OperationalError:
                    return False
                db.set_progress_handler(None, 0)
            return self._empty_log(db)

    @contextlib.contextmanager
    def holding_temporary_files(self) -> Iterator[None]:
        """Keeps the process's temporary files here. Large uploads and `scrub`'s copy must not pass
        through the system's temporary folder, whose disk may be small or not encrypted."""

        def use(folder: str) -> None:
            tempfile.tempdir, quoted = folder, folder.replace("'", "''")
            with self._turn:
                self._writer.execute(f"PRAGMA temp_store_directory = '{quoted}'")

        usual = tempfile.gettempdir()
        use(str(self.folder.resolve()))
        try:
            yield
        finally:
            use(usual)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def close(self) -> None:
        with self._turn:
            self._writer.close()

    def _empty_log(self, db: Db) -> bool:
        """No writer waits for a reader here. Only one that reads for long makes it fail."""
        end = time.monotonic() + _SCRUB_SECONDS
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()["busy"]:
            if time.monotonic() > end:
                return False
            time.sleep(0.02)
        return True

    def _connect(self) -> Db:
        db = sqlite3.connect(
            self._path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
        )
        db.row_factory = sqlite3.Row
        db.executescript(_PRAGMAS)
        return db

    def _create_or_check(self) -> None:
        with self.writing() as db:  # `drjax token` may be starting at the same moment.
            schema = Path(__file__).with_name("schema.sql").read_text().split(";\n")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if 0 < version < FORMAT_VERSION:
                from drjax.service import migration  # It builds on the modules that build on this.

                migration.upgrade(db, self.folder, version, schema)
            elif version:
                files.check_version(self._path, version, FORMAT_VERSION)
                return
            else:
                for statement in schema:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@contextlib.contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise refusals.NoRoom(NO_ROOM) from error
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE):
            raise
        raise refusals.NoRoom(NO_ROOM) from error


def _make_private(folder: Path) -> None:
    errors.require(not folder.is_file(), f"--data is {folder}, which is a file; name a folder")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    present = {path.name for path in folder.iterdir()} - {"lost+found"}
    errors.require(
        not present or DATABASE in present,
        f"{folder} holds other files, and no {DATABASE}; give --data a new or empty folder",
    )
    folder.chmod(0o700)
