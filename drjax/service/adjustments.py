"""How the grader is adjusted to each camera: by anchoring, and then by calibration.

An adjustment belongs to one camera and one model, and changes only what is graded after it.
"""

import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from drjax.engines import calibrated
from drjax.screening import results
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined
from drjax.screening.results import Result
from drjax.service import log, refusals
from drjax.service.store import Db

PROPOSED, ACCEPTED, UNDONE = "proposed", "accepted", "undone"


class Adjustment(NamedTuple):
    id: int | None  # None for the model as it is
    decision: Decision
    fit: tuple[float, Sequence[float]] | None = None  # A calibration's scale and biases
    effect: dict[str, Any] | None = None
    state: str = ACCEPTED
    created: float = 0

    def decide(self, metadata: ModelMetadata, examined: Examined, answer: Answer | None) -> Result:
        """From the model's own answer."""
        if answer and self.fit:
            calibration = calibrated.Calibration(*self.fit, self.decision, {})
            answer = answer._replace(probabilities=calibration.apply(answer.probabilities))
        return results.decide(metadata._replace(decision=self.decision), examined, answer)


def of_camera(db: Db, metadata: ModelMetadata, camera: str) -> list[Adjustment]:
    """The latest first."""
    query = "SELECT * FROM adjustments WHERE camera = ? AND model = ? ORDER BY id DESC"
    return list(map(_adjustment, db.execute(query, [camera, metadata.digest])))


def in_force(db: Db, metadata: ModelMetadata, camera: str) -> Adjustment:
    accepted = (x for x in of_camera(db, metadata, camera) if x.state == ACCEPTED)
    return next(accepted, Adjustment(None, metadata.decision))


def add(db: Db, metadata: ModelMetadata, camera: str, new: Adjustment) -> int:
    """It replaces any proposal that is still open."""
    own = [camera, metadata.digest]
    query = "DELETE FROM adjustments WHERE camera = ? AND model = ? AND state = ?"
    db.execute(query, [*own, PROPOSED])
    content = map(json.dumps, (new.decision._asdict(), new.fit, new.effect))
    query = "INSERT INTO adjustments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
    number = db.execute(query, [*own, new.state, time.time(), *content]).lastrowid
    assert number
    return number


def accept(db: Db, metadata: ModelMetadata, actor: str, number: int) -> None:
    _move(db, metadata, number, PROPOSED, ACCEPTED)
    log.record(db, actor, f"accepted adjustment {number}")


def undo(db: Db, metadata: ModelMetadata, actor: str, number: int) -> None:
    """The one before it then holds again."""
    _move(db, metadata, number, ACCEPTED, UNDONE)
    log.record(db, actor, f"undid adjustment {number}")


def _move(db: Db, metadata: ModelMetadata, number: int, before: str, after: str) -> None:
    query = "UPDATE adjustments SET state = ? WHERE id = ? AND model = ? AND state = ?"
    if not db.execute(query, [after, number, metadata.digest, before]).rowcount:
        raise refusals.Conflict(f"this model has no {before} adjustment {number}; reload the page")


def _adjustment(row: sqlite3.Row) -> Adjustment:
    decision, fit, effect = (json.loads(row[name]) for name in ("decision", "fit", "effect"))
    return Adjustment(
        row["id"], Decision.from_json(decision), fit, effect, row["state"], row["created"]
    )
