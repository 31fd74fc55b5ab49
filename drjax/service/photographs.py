"""A photograph's row in the database, to and from the screening core's records."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from drjax import records
from drjax.data import patients
from drjax.screening.engine import Answer
from drjax.screening.examination import Examined
from drjax.screening.results import Result
from drjax.service import refusals
from drjax.service.store import Db

# No other picture makes good one with either status, so its visit cannot be clear.
WAITING, FAILED = "waiting to be graded", "the grader failed on it"
_COLUMNS = "id, visit, file, camera, arrived, result, row, adjustment, marks IS NOT NULL"


class Photograph(NamedTuple):
    id: int
    visit: int
    file: str
    camera: str
    arrived: float
    result: Result
    row: dict[str, Any]  # Its own columns of grades.csv; empty while it waits
    adjustment: int | None  # Its camera's, when it was graded
    has_overlay: bool


def get(db: Db, number: int) -> Photograph:
    found = _where(db, "id", [number])
    if not found:
        raise refusals.NotFound("there is no such photograph")
    return found[0]


def of_visits(db: Db, numbers: Iterable[int]) -> list[Photograph]:
    """In the order of their arrival."""
    return _where(db, "visit", numbers)


def waiting(image: str, who: patients.Identity, digest: str) -> Result:
    return Result(WAITING, records.RETAKE, WAITING, image=image, who=who, digest=digest)


def result_to_json(result: Result) -> str:
    return json.dumps(result._asdict() | {"answer": _numbers(result.answer)})


def result_from_json(text: str) -> Result:
    stored = json.loads(text)
    who, answer = patients.Identity.from_json(stored["who"]), _answer(stored["answer"])
    return Result(**stored | {"who": who, "answer": answer})


def unadjusted_to_json(examined: Examined, answer: Answer | None) -> str:
    return json.dumps({"examined": examined._asdict(), "answer": _numbers(answer)})


def unadjusted_from_json(text: str) -> tuple[Examined, Answer | None]:
    stored = json.loads(text)
    return Examined(**stored["examined"]), _answer(stored["answer"])


def _where(db: Db, column: str, numbers: Iterable[int]) -> list[Photograph]:
    query = f"""SELECT {_COLUMNS} FROM photographs
        WHERE {column} IN (SELECT value FROM json_each(?)) ORDER BY id"""
    return list(map(_photograph, db.execute(query, [json.dumps(list(numbers))])))


def _photograph(stored: sqlite3.Row) -> Photograph:
    number, visit, file, camera, arrived, result, row, adjustment, has_overlay = stored
    decoded = result_from_json(result), json.loads(row or "{}")
    return Photograph(number, visit, file, camera, arrived, *decoded, adjustment, bool(has_overlay))


def _numbers(answer: Answer | None) -> dict[str, Any] | None:
    if answer is None:
        return None
    return {"probabilities": answer.probabilities.tolist(), "scores": dict(answer.scores)}


def _answer(stored: dict[str, Any] | None) -> Answer | None:
    if stored is None:
        return None
    return Answer(np.array(stored["probabilities"], np.float32), stored["scores"])
