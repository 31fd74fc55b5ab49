"""The order in which photographs are graded.

Each sender has a lane, and the lanes take turns, so that one camera never waits for another's
archive. A photograph whose patient is in the chair goes before all of them.
"""

from collections.abc import Collection

from drjax.service.store import Db

_AT_ONCE = 0  # A turn before any lane's


def join(db: Db, photograph: int, lane: str, is_chairside: bool = False) -> None:
    query = """SELECT coalesce(
        (SELECT max(turn) + 1 FROM backlog WHERE lane = :lane AND turn > :first),
        (SELECT min(turn) FROM backlog WHERE turn > :first),
        :first + 1)"""
    (turn,) = db.execute(query, {"lane": lane, "first": _AT_ONCE}).fetchone()
    values = [photograph, lane, _AT_ONCE if is_chairside else turn]
    db.execute("REPLACE INTO backlog VALUES (?, ?, ?)", values)


def hurry(db: Db, visit: int) -> None:
    query = """UPDATE backlog SET turn = ?
        WHERE photograph IN (SELECT id FROM photographs WHERE visit = ?)"""
    db.execute(query, [_AT_ONCE, visit])


def first(db: Db, but: Collection[int]) -> int | None:
    query = "SELECT photograph FROM backlog ORDER BY turn, photograph LIMIT ?"
    return next(
        (number for (number,) in db.execute(query, [len(but) + 1]) if number not in but), None
    )


def has(db: Db, photograph: int) -> bool:
    return bool(db.execute("SELECT 1 FROM backlog WHERE photograph = ?", [photograph]).fetchone())


def leave(db: Db, photograph: int) -> bool:
    """Returns False if it was not there, as after an erasure."""
    return bool(db.execute("DELETE FROM backlog WHERE photograph = ?", [photograph]).rowcount)


def size(db: Db) -> int:
    return db.execute("SELECT count(*) FROM backlog").fetchone()[0]
