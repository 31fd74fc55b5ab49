"""Results and visits as tables, as `grades.csv`, `predictions.csv` and `patients.csv` hold them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.screening import engine, results
from drjax.screening.engine import ModelMetadata
from drjax.screening.results import Result
from drjax.screening.visits import Visit

GRADE_COLUMNS = [
    "image",
    "status",
    "grade",
    "p0",
    "p1",
    "p2",
    "p3",
    "p4",
    "refer",
    "poor_quality",
    "patient",
    "eye",
    "eye_grade",
    "patient_grade",
    "patient_refer",
    "visit",
    "outcome",
    "reason",
    "oedema",
    "urgency",
    "field",
    "model",
    "unusual",
    "scope",
]
VISIT_COLUMNS = [
    "patient",
    "visit",
    "outcome",
    "grade",
    "reason",
    "left_grade",
    "right_grade",
    "scope",
    "urgency",
    "retake",
]
_WHOLE_NUMBERS = {"refer", "poor_quality", "patient_refer", "unusual"}
_DIGEST_LENGTH = 12


def of_results(
    metadata: ModelMetadata, screened: Sequence[Result], visits: Sequence[Visit] = ()
) -> pd.DataFrame:
    """Returns a row for each photograph, with its visit's results if any patient is known."""
    rows = [row(metadata, result) for result in screened]
    if any(visit.patient for visit in visits):
        for visit in visits:
            for place in visit.members:
                rows[place] |= _of_visit(screened[place], visit)
    present = rows[0] if rows else row(metadata, Result("", "", ""))
    return _typed(rows, [name for name in GRADE_COLUMNS if name in present])


def of_visits(visits: Iterable[Visit]) -> pd.DataFrame:
    return _typed([visit._asdict() | {"retake": visit.retake} for visit in visits], VISIT_COLUMNS)


def row(metadata: ModelMetadata, result: Result) -> dict[str, Any]:
    """Returns a photograph's own columns, with None for what it lacks."""
    answer = result.answer
    probabilities = answer.probabilities.tolist() if answer else [None] * records.NUM_GRADES
    values = {
        "image": result.image,
        "status": result.status,
        "grade": result.grade,
        **dict(zip(records.PROBABILITY_COLUMNS, probabilities, strict=True)),
        "refer": 1 if result.refers else {records.CLEAR: 0}.get(result.outcome),
        "outcome": result.outcome,
        "reason": result.reason,
        "urgency": result.urgency,
        "field": result.field,
        "model": metadata.digest[:_DIGEST_LENGTH],
    }
    if engine.QUALITY in metadata.scores:
        values["poor_quality"] = int(results.is_poor(answer)) if answer else None
    if engine.OEDEMA in metadata.scores:
        values["oedema"] = answer.scores.get(engine.OEDEMA) if answer else None
    if engine.UNUSUAL in metadata.scores:
        values["unusual"] = int(results.is_unusual(answer)) if answer else None
    return values


def _of_visit(result: Result, visit: Visit) -> dict[str, Any]:
    who = result.who
    named = {"scope": who.scope, "patient": who.patient, "eye": who.eye, "visit": who.visit}
    graded = {
        "eye_grade": {"left": visit.left_grade, "right": visit.right_grade}.get(who.eye),
        "patient_grade": visit.grade,
        "patient_refer": {records.REFER: 1, records.CLEAR: 0}.get(visit.outcome),
    }
    return named | (graded if who.patient else dict.fromkeys(graded))


def _typed(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    types: dict[str, Any] = {}
    for name in columns:
        if name.endswith("grade") or name in _WHOLE_NUMBERS:
            types[name] = "Int64"
        elif name in (*records.PROBABILITY_COLUMNS, "oedema"):
            types[name] = np.float32
    return pd.DataFrame(rows, columns=columns, dtype=object).astype(types)
