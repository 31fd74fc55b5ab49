"""Lists of visits: the readers' queue, and all visits, which can be searched."""

from collections.abc import Sequence
from typing import NamedTuple

from drjax import records
from drjax.identity import record, words
from drjax.service import standing, visits
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.visits import Visit

# The places in the queue. An urgent visit goes before URGENT by its grade.
URGENT, ROUTINE, DOUBTFUL, SAMPLED = range(4)
MAX_COUNTED = 1000
_MAX_WORDS = 10  # In a search
_LETTERS = str.maketrans({"ø": "o", "æ": "ae", "ł": "l", "đ": "d", "ı": "i"})  # noqa: RUF001


class Filter(NamedTuple):
    search: str = ""  # Parts of an id, a name, a day or a file's name, which must all be found
    camera: str = ""

    def as_sql(self) -> tuple[str, list[str]]:
        """Returns a condition on the table `visits`, and its values."""
        values = _plain(self.search).split()[:_MAX_WORDS]
        conditions = ["1", *["instr(words, ?)"] * len(values)]
        if self.camera:
            conditions.append("camera = ?")
            values.append(self.camera)
        return " AND ".join(conditions), values


EVERY = Filter()


def words_of(visit: Visit, own: Sequence[Photograph]) -> str:
    """A file's name is left out once it is corrected, as it may name another patient."""
    names = [photograph.result.who.person.get(record.PERSON_NAME, "") for photograph in own]
    images = [photograph.result.image for photograph in own if not photograph.correction]
    return _plain(
        " ".join(dict.fromkeys([visit.patient, visit.scope, visit.visit, *names, *images]))
    )


def place(visit: Visit) -> int | None:
    """A visit that only needs another photograph is not in the queue, but among the retakes."""
    verdict = visit.standing
    if visit.is_signed or visit.is_withdrawn:
        return None
    if verdict.outcome == records.REFER:
        return URGENT - (verdict.grade or 0) if verdict.urgency == records.URGENT else ROUTINE
    if visit.state != standing.UNSIGNED or verdict.conflicts or not visit.patient:
        return DOUBTFUL
    if verdict.outcome == records.CLEAR:
        return SAMPLED if visit.is_drawn else None
    return None if visit.waiting or visit.unseen_eyes else DOUBTFUL


def queue(db: Db, count: int, skip: int = 0, wanted: Filter = EVERY) -> list[Visit]:
    """Lists the most urgent first, and among equals the one that has waited longest."""
    condition, values = wanted.as_sql()
    clauses = f"place NOT NULL AND {condition} ORDER BY place, id LIMIT ? OFFSET ?"
    return visits.where(db, clauses, [*values, count, skip])


def queue_length(db: Db) -> int:
    query = "SELECT count(*) FROM (SELECT 1 FROM visits WHERE place NOT NULL LIMIT ?)"
    return db.execute(query, [MAX_COUNTED]).fetchone()[0]


def latest(
    db: Db,
    count: int,
    before: int = visits.LAST_ID,
    wanted: Filter = EVERY,
    are_withdrawn: bool = False,
) -> list[Visit]:
    condition, values = wanted.as_sql()
    clauses = f"is_withdrawn = ? AND id < ? AND {condition} ORDER BY id DESC LIMIT ?"
    return visits.where(db, clauses, [are_withdrawn, before, *values, count])


def of_patient(
    db: Db, patient: str, count: int, before: int = visits.LAST_ID, with_withdrawn: bool = False
) -> list[Visit]:
    """Returns the latest visits under exactly this id."""
    clauses = "folded = ? AND (? OR NOT is_withdrawn) AND id < ? ORDER BY id DESC LIMIT ?"
    return visits.where(db, clauses, [words.folded(patient), with_withdrawn, before, count])


def _plain(text: str) -> str:
    return words.plain(text).translate(_LETTERS)
