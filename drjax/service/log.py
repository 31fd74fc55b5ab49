"""Who did what, and what went wrong. Neither the database's log nor the console names a patient."""

import contextlib
import datetime
import logging
import sqlite3
import time
import traceback
from collections.abc import Iterator

from drjax.service import refusals
from drjax.service.store import Db

SERVICE = "drjax"  # The actor of what nobody asked for
_LOGGER = logging.getLogger("drjax.service")


def record(db: Db, actor: str, action: str, visit: int | None = None) -> None:
    db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", [time.time(), actor, action, visit])


def of_visit(db: Db, visit: int) -> list[sqlite3.Row]:
    return db.execute("SELECT * FROM events WHERE visit = ? ORDER BY id", [visit]).fetchall()


def latest(db: Db, before: int, count: int) -> list[sqlite3.Row]:
    query = "SELECT * FROM events WHERE id < ? ORDER BY id DESC LIMIT ?"
    return db.execute(query, [before, count]).fetchall()


def instant(seconds: float) -> str:
    """Returns the time as ISO 8601, in the machine's zone."""
    return datetime.datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def warn(message: str) -> None:
    _LOGGER.warning("%s %s", instant(time.time()), message)


def failure(task: str, error: BaseException) -> None:
    """Tells where it happened, without the error's own words, which may quote a name."""
    if isinstance(error, refusals.NoRoom):
        warn(f"{task} failed, as the disk is full.")
        return
    kind = getattr(error, "strerror", None) or type(error).__name__
    warn(f"{task} failed ({kind}):\n{''.join(traceback.format_tb(error.__traceback__)).rstrip()}")


@contextlib.contextmanager
def surviving(task: str) -> Iterator[None]:
    """Logs a failure of work in the background, which is tried again later."""
    try:
        yield
    except Exception as error:
        failure(task, error)
