"""A photograph's row in the database, to and from the screening core's records."""

import functools
import json
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from drjax.identity.record import Identity
from drjax.runtime import files
from drjax.screening import dust
from drjax.screening.engine import Answer
from drjax.screening.examination import Examined
from drjax.screening.results import Result
from drjax.service import refusals
from drjax.service.store import Db

_AMONG = "IN (SELECT value FROM json_each(?))"
FAILED = "the grader failed on it"  # No other picture supersedes it, so its visit cannot be clear.
_RECENT_SECONDS = 24 * 3600
_COLUMNS = """id, visit, file, size, camera, arrived, result, row, adjustment, is_withdrawn, flag,
    correction, overlay IS NOT NULL AS has_overlay,
    json_array_length(unadjusted, '$.examined.specks') AS num_specks"""


class Filing(NamedTuple):
    """All that is said of a photograph while it is under one patient."""

    who: Identity
    tags: Mapping[str, str] = {}  # Her name, birth date and sex as they were corrected, for DICOM
    flag: str = ""


class Correction(NamedTuple):
    """What is kept when a person says otherwise of a photograph than its sender did."""

    as_sent: Identity
    tags: Mapping[str, str] = {}  # As in a Filing
    earlier: Sequence[Filing] = ()  # Under other patients. Moving it back to one restores that.


class Photograph(NamedTuple):
    id: int
    visit: int
    file: str
    size: int
    camera: str
    arrived: float
    result: Result
    row: dict[str, Any]  # Its own columns of grades.csv; empty while it waits
    adjustment: int | None  # Its camera's, when it was graded
    has_overlay: bool
    num_specks: int  # Of dust, which were removed before it was graded
    is_withdrawn: bool
    flag: str
    correction: Correction | None

    @property
    def as_sent(self) -> Identity:
        return self.correction.as_sent if self.correction else self.result.who

    @property
    def is_recent(self) -> bool:
        """Returns whether it came in the last day. Older ones are not a photographer's to see."""
        return time.time() - self.arrived < _RECENT_SECONDS

    @property
    def is_dicom(self) -> bool:
        return self.file.endswith(".dcm")

    @property
    def has_picture(self) -> bool:
        """Returns whether its file has anything that a reader can look at."""
        return bool(self.result.field) or self.result.status == FAILED


def find(db: Db, number: int) -> Photograph | None:
    return next(iter(numbered(db, [number])), None)


def get(db: Db, number: int) -> Photograph:
    if not (found := find(db, number)):
        raise refusals.NotFound("there is no such photograph")
    return found


def numbered(db: Db, numbers: Iterable[int]) -> list[Photograph]:
    return _where(db, f"id {_AMONG}", numbers)


def specks(db: Db, number: int) -> list[dust.Speck]:
    query = "SELECT json_extract(unadjusted, '$.examined.specks') FROM photographs WHERE id = ?"
    (text,) = db.execute(query, [get(db, number).id]).fetchone()
    return [dust.Speck(*speck) for speck in json.loads(text or "[]")]


def of_visits(db: Db, numbers: Iterable[int], with_withdrawn: bool = False) -> list[Photograph]:
    """Returns them in the order of their arrival."""
    found = _where(db, f"visit {_AMONG}", numbers)
    return [photograph for photograph in found if with_withdrawn or not photograph.is_withdrawn]


def corrected(db: Db) -> list[Photograph]:
    query = "SELECT id FROM photographs INDEXED BY photographs_corrected WHERE correction NOT NULL"
    return numbered(db, [number for (number,) in db.execute(query)])


def sameness(result: Result) -> str:
    """Returns what a photograph shares with itself when it is sent again.

    Two files that cannot be read, or that name no patient, are told apart by their names.
    """
    who = result.who
    said = [*who.patient_key, who.visit, who.eye, sorted(who.person.values())]
    if not (result.digest and who.patient):
        said += [result.image, who.file_day]
    return files.digest_of([result.digest or result.file_hash, *said])


def store_result(db: Db, number: int, result: Result) -> None:
    """Also stores the keys by which its group is found."""
    who = result.who
    text = json.dumps(result._asdict() | {"who": who._asdict(), "answer": _numbers(result.answer)})
    keys = [key or None for key in who.keys] if who.patient else [None, None, None]
    candidates = json.dumps([key for key, _ in who.candidates]) if who.candidates else None
    query = """UPDATE photographs SET result = ?, digest = ?, id_key = ?, study_key = ?,
        person_key = ?, candidates = ? WHERE id = ?"""
    db.execute(query, [text, result.digest or None, *keys, candidates, number])


def store_correction(db: Db, number: int, correction: Correction) -> None:
    earlier = [[who._asdict(), tags, flag] for who, tags, flag in correction.earlier]
    text = json.dumps([correction.as_sent._asdict(), correction.tags, earlier])
    db.execute("UPDATE photographs SET correction = ? WHERE id = ?", [text, number])


def store_flag(db: Db, number: int, flag: str) -> None:
    db.execute("UPDATE photographs SET flag = ? WHERE id = ?", [flag, number])


def delete(db: Db, these: Sequence[Photograph]) -> None:
    """Deletes their rows, and the readings that rest on no other photograph."""
    numbers = json.dumps([photograph.id for photograph in these])
    read = db.execute(f"SELECT reading FROM seen WHERE photograph {_AMONG}", [numbers]).fetchall()
    db.execute(f"DELETE FROM photographs WHERE id {_AMONG}", [numbers])
    query = """DELETE FROM readings
        WHERE id = ? AND NOT EXISTS (SELECT 1 FROM seen WHERE reading = id)"""
    db.executemany(query, read)
    _photograph.cache_clear()  # What is erased stays in no cache either.


def result_from_json(text: str) -> Result:
    stored = json.loads(text)
    who, answer = Identity.from_json(stored["who"]), _answer(stored["answer"])
    return Result(**stored | {"who": who, "answer": answer})


def unadjusted_to_json(examined: Examined, answer: Answer | None) -> str:
    return json.dumps({"examined": examined._asdict(), "answer": _numbers(answer)})


def unadjusted_from_json(text: str) -> tuple[Examined, Answer | None]:
    stored = json.loads(text)
    return Examined(**stored["examined"]), _answer(stored["answer"])


def _where(db: Db, condition: str, numbers: Iterable[int]) -> list[Photograph]:
    query = f"SELECT {_COLUMNS} FROM photographs WHERE {condition} ORDER BY id"
    return list(map(_photograph, db.execute(query, [json.dumps(list(numbers))])))


@functools.lru_cache(maxsize=1024)  # Each arrival reads all photographs of its visit several times.
def _photograph(stored: sqlite3.Row) -> Photograph:
    correction = None
    if stored["correction"]:
        as_sent, tags, earlier = json.loads(stored["correction"])
        filings = [Filing(Identity.from_json(who), *rest) for who, *rest in earlier]
        correction = Correction(Identity.from_json(as_sent), tags, filings)
    decoded = {
        "result": result_from_json(stored["result"]),
        "row": json.loads(stored["row"] or "{}"),
        "num_specks": stored["num_specks"] or 0,
        "correction": correction,
        "is_withdrawn": bool(stored["is_withdrawn"]),
    }
    return Photograph(**dict(stored) | decoded)


def _numbers(answer: Answer | None) -> dict[str, Any] | None:
    if answer is None:
        return None
    return {"probabilities": answer.probabilities.tolist(), "scores": dict(answer.scores)}


def _answer(stored: dict[str, Any] | None) -> Answer | None:
    if stored is None:
        return None
    return Answer(np.array(stored["probabilities"], np.float32), stored["scores"])
