"""Another grader's table of probabilities, as it is and under a site's calibration."""

from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data.labels import label_tables
from drjax.engines import calibrated
from drjax.evaluation import grade_tables
from drjax.screening import engine, results, tables
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined

ANCHORED = "anchored"  # In the origin of what was fitted without labels


def read(path: Path) -> tuple[pd.DataFrame, dict[int, Answer]]:
    """The table, and the answer in each of its rows that has a grade, by that row's place."""
    table = grade_tables.read(path, "")
    is_graded = (table["grade"] >= 0).to_numpy()
    probabilities = grade_tables.probabilities(table[is_graded], path)
    if probabilities is None:
        raise errors.DrjaxError(f"{path} has no probabilities to calibrate; add p0 to p4")
    findings = {name: _numbers(table[label_tables.CELL + name]) for name in _findings(table)}
    return table, {
        int(place): Answer(row, {name: values[place] for name, values in findings.items()})
        for place, row in zip(np.flatnonzero(is_graded), probabilities, strict=True)
    }


def decision(path: Path) -> Decision:
    """The rule that gives the most of the table's own grades."""
    table, answers = read(path)
    probabilities = np.array([x.probabilities for x in answers.values()])
    given = table["grade"].to_numpy()[list(answers)]
    rules = Decision("likeliest"), Decision("median")
    return max(rules, key=lambda rule: np.sum(rule.grades(probabilities) == given))


def regrade(path: Path, calibration: calibrated.Calibration) -> pd.DataFrame:
    """It has no `outcome`, as nobody has looked whether the pictures could show disease."""
    table, answers = read(path)
    metadata = ModelMetadata("", 0, calibration.decision, scores=_findings(table))
    rows = zip(table["image"], table["grade"], grade_tables.outcomes(table, path), strict=True)
    screened = []
    for place, (image, grade, outcome) in enumerate(rows):
        if answer := answers.get(place):
            answer = answer._replace(probabilities=calibration.apply(answer.probabilities))
            result = results.decide(metadata, Examined(records.OK), answer)
            if outcome == records.REFER and ANCHORED in calibration.origin:
                result = _still_referred(result, grade, answer)
            elif outcome == records.RETAKE and result.outcome == records.CLEAR:
                result = result._replace(outcome=records.RETAKE)
        else:
            result = results.decide(metadata, Examined("not graded"), None)
        screened.append(result._replace(image=image))
    return tables.of_results(metadata, screened).drop(
        columns=["outcome", "reason", "field", "model"]
    )


def _findings(table: pd.DataFrame) -> tuple[str, ...]:
    """Its columns that refer an eye whatever the grade."""
    return tuple(x for x in (engine.OEDEMA, engine.UNUSUAL) if label_tables.CELL + x in table)


def _numbers(cells: pd.Series) -> list[float]:
    numbers = cells.str.lower().replace({"yes": "1", "true": "1"}).str.replace(",", ".")
    return pd.to_numeric(numbers, errors="coerce").fillna(0).tolist()


def _still_referred(result: results.Result, grade: int, answer: Answer) -> results.Result:
    """Anchoring removes no referral, also where the other grader had a rule of its own for it."""
    urgency = results.urgency(grade, answer)
    return result._replace(
        outcome=records.REFER, refers=True, grade=grade, answer=answer, urgency=urgency
    )
