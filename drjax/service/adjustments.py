"""How the grader is adjusted to each camera: by anchoring, and then by calibration.

An adjustment belongs to one camera and one model, and changes only what is graded after it.
"""

import dataclasses
import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from drjax.engines.calibrated import Calibration
from drjax.screening import results
from drjax.screening.decision import Decision
from drjax.screening.engine import CLEANED, Answer, ModelMetadata
from drjax.screening.examination import Examined
from drjax.screening.results import Result
from drjax.service import log, refusals
from drjax.service.store import Db

PROPOSED, ACCEPTED, UNDONE = "proposed", "accepted", "undone"
_AS_JSON = "decision", "fit", "effect", "moves"


@dataclasses.dataclass(frozen=True)
class Adjustment:
    calibration: Calibration
    id: int | None = None  # None for the model as it is
    effect: dict[str, Any] | None = None  # The scores of a fit to labels; None for an anchoring
    state: str = ACCEPTED
    created: float = 0
    moves: dict[str, Any] | None = None  # An anchoring's counts of grades, `before` and `after`

    @property
    def decision(self) -> Decision:
        return self.calibration.decision

    def decide(self, metadata: ModelMetadata, examined: Examined, answer: Answer | None) -> Result:
        """Returns the result, from the model's own answer."""
        answer = answer and self.calibration.apply(answer)
        return results.decide(metadata._replace(decision=self.decision), examined, answer)

    def allows_dust_removal(self, metadata: ModelMetadata) -> bool:
        """A calibration sets a threshold of its own, in the place of the model's."""
        return bool(self.effect.get(CLEANED)) if self.effect else metadata.allows_dust_removal

    def as_json(self) -> dict[str, Any]:
        """Returns the fields as the API shows them. The `fit` is without its long kernel."""
        fit = (self.calibration.scale, self.calibration.biases) if self.effect else None
        fields = {
            name: getattr(self, name) for name in ("id", "effect", "state", "created", "moves")
        }
        return fields | {"decision": self.decision._asdict(), "fit": fit}


def of_camera(db: Db, metadata: ModelMetadata, camera: str) -> list[Adjustment]:
    """Returns the camera's adjustments, the latest first."""
    query = "SELECT * FROM adjustments WHERE camera = ? AND model = ? ORDER BY id DESC"
    return list(map(_adjustment, db.execute(query, [camera, metadata.digest])))


def in_force(db: Db, metadata: ModelMetadata, camera: str) -> Adjustment:
    query = (
        "SELECT * FROM adjustments WHERE camera = ? AND model = ? AND state = ? ORDER BY id DESC"
    )
    row = db.execute(query, [camera, metadata.digest, ACCEPTED]).fetchone()
    return _adjustment(row) if row else Adjustment(Calibration(metadata.decision))


def add(db: Db, metadata: ModelMetadata, camera: str, new: Adjustment) -> int:
    """It replaces any proposal that is still open."""
    own = [camera, metadata.digest]
    query = "DELETE FROM adjustments WHERE camera = ? AND model = ? AND state = ?"
    db.execute(query, [*own, PROPOSED])
    fields = new.as_json()
    if fields["fit"]:
        fields["fit"] += (new.calibration.kernel,)
    content = [json.dumps(fields[name]) for name in _AS_JSON]
    query = "INSERT INTO adjustments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
    number = db.execute(query, [*own, new.state, time.time(), *content]).lastrowid
    assert number
    return number


def accept(db: Db, metadata: ModelMetadata, actor: str, number: int) -> None:
    """One that was undone can be accepted again."""
    _move(db, metadata, number, (PROPOSED, UNDONE), ACCEPTED)
    log.record(db, actor, f"accepted adjustment {number}")


def undo(db: Db, metadata: ModelMetadata, actor: str, number: int) -> None:
    """The one before it then holds again."""
    _move(db, metadata, number, (ACCEPTED,), UNDONE)
    log.record(db, actor, f"undid adjustment {number}")


def _move(db: Db, metadata: ModelMetadata, number: int, before: Sequence[str], after: str) -> None:
    query = "UPDATE adjustments SET state = ? WHERE id = ? AND model = ? AND state = ?"
    if not db.executemany(
        query, [[after, number, metadata.digest, state] for state in before]
    ).rowcount:
        raise refusals.Conflict(
            f"this model has no {before[0]} adjustment {number}; reload the page"
        )


def _adjustment(row: sqlite3.Row) -> Adjustment:
    decision, fit, effect, moves = (json.loads(row[name] or "null") for name in _AS_JSON)
    calibration = Calibration(Decision.from_json(decision), *(fit or ()))
    return Adjustment(calibration, row["id"], effect, row["state"], row["created"], moves)
