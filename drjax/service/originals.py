"""The photographs' files. Each has a random name, so that nothing a sender says becomes a path."""

import contextlib
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from drjax.screening import intake
from drjax.service import refusals
from drjax.service import store as storing
from drjax.service.photographs import Photograph
from drjax.service.store import Db, Store

RESERVE_BYTES = 200_000_000  # Left free, so that grading, signing and erasing go on


def path(store: Store, file: str) -> Path:
    return store.folder / storing.PHOTOGRAPHS / file


def is_lost(store: Store, photograph: Photograph) -> bool:
    """A file that has been cut short is lost too, although a browser would show its first rows."""
    file = path(store, photograph.file)
    return not file.is_file() or file.stat().st_size < photograph.size


def require(store: Store, photograph: Photograph) -> Path:
    if is_lost(store, photograph):
        raise refusals.Conflict(
            f"the file of photograph {photograph.id} is missing from the service's folder, or cut "
            "short; send it again, or copy it back from a backup"
        )
    return path(store, photograph.file)


def for_screening(store: Store, these: Iterable[Photograph]) -> list[intake.Photograph]:
    return [
        intake.Photograph(own.result.image, path(store, own.file), own.result.who) for own in these
    ]


@contextlib.contextmanager
def adding(store: Store, content: bytes, suffix: str) -> Iterator[str]:
    """Yields the name of a file that is safe on disk. It stays only if `keep` is committed."""
    if store.free_bytes() < len(content) + RESERVE_BYTES:
        raise refusals.NoRoom(storing.NO_ROOM)
    name = uuid.uuid4().hex
    file = f"{name[:2]}/{name}{suffix}"
    with store.writing() as db:
        condemn(db, [file])
    try:
        with storing.needing_room():
            _write(path(store, file), content)
        yield file
    except BaseException:
        path(store, file).unlink(missing_ok=True)
        raise


def keep(db: Db, store: Store, photograph: int, file: str) -> None:
    query = "UPDATE photographs SET file = ?, size = ? WHERE id = ?"
    if not db.execute(query, [file, path(store, file).stat().st_size, photograph]).rowcount:
        raise refusals.NotFound("this photograph has just been erased")
    db.execute("DELETE FROM pending_deletes WHERE file = ?", [file])


def replace(db: Db, store: Store, photograph: Photograph, file: str) -> None:
    """Gives it a file that is being added, and condemns the one that it had."""
    keep(db, store, photograph.id, file)
    condemn(db, [photograph.file])


def condemn(db: Db, names: Iterable[str]) -> None:
    """Once this is committed they will go, by `delete` or else at the next start."""
    db.executemany("REPLACE INTO pending_deletes VALUES (?)", [[file] for file in names])


def delete(store: Store, condemned: list[str]) -> None:
    for file in condemned:
        if path(store, file).exists():
            path(store, file).unlink()
            _flush_folder(path(store, file).parent)
    with store.writing() as db:
        db.executemany("DELETE FROM pending_deletes WHERE file = ?", [[file] for file in condemned])


def sweep(store: Store) -> None:
    """Deletes what a crash has left. Call it only while nothing arrives."""
    with store.reading() as db:
        condemned = [file for (file,) in db.execute("SELECT file FROM pending_deletes")]
    delete(store, condemned)


def _write(target: Path, content: bytes) -> None:
    for folder in target.parents[1], target.parent:
        if not folder.exists():
            folder.mkdir(0o700, exist_ok=True)
            _flush_folder(folder.parent)
    target.touch(0o600)
    with target.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    _flush_folder(target.parent)


def _flush_folder(folder: Path) -> None:
    if sys.platform == "win32":  # It cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
