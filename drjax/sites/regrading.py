"""Another grader's table of probabilities, as it is and under a site's calibration."""

from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.engines import calibrated
from drjax.evaluation import grade_tables
from drjax.screening import results, tables
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, Card
from drjax.screening.examination import Examined

ANCHORED = "anchored"  # In the origin of what was fitted without labels


def read(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and the probabilities of its rows that have a grade."""
    table = grade_tables.read(path, "")
    probabilities = grade_tables.probabilities(table[table["grade"] >= 0], path)
    if probabilities is None:
        raise errors.DrjaxError(f"{path} has no probabilities to calibrate; add p0 to p4")
    return table, probabilities


def decision(path: Path) -> Decision:
    """The rule that gives the most of the table's own grades."""
    table, probabilities = read(path)
    given = table["grade"][table["grade"] >= 0].to_numpy()
    rules = Decision("likeliest"), Decision("median")
    return max(rules, key=lambda rule: np.sum(rule.grades(probabilities) == given))


def regrade(path: Path, calibration: calibrated.Calibration) -> pd.DataFrame:
    """It has no `outcome`, as nobody has looked whether the pictures could show disease."""
    table, probabilities = read(path)
    card, answers = Card("", 0, calibration.decision), map(Answer, calibration.apply(probabilities))
    outcomes = grade_tables.outcomes(table, path)
    screened = []
    for image, grade, outcome in zip(table["image"], table["grade"], outcomes, strict=True):
        if grade >= 0:
            result = results.decide(card, Examined(records.OK), answer := next(answers))
            if outcome == records.REFER and ANCHORED in calibration.origin:
                result = _still_referred(result, grade, answer)
            elif outcome == records.RETAKE and result.outcome == records.CLEAR:
                result = result._replace(outcome=records.RETAKE)
        else:
            result = results.decide(card, Examined("not graded"), None)
        screened.append(result._replace(image=image))
    return tables.of_results(card, screened).drop(columns=["outcome", "reason", "field", "model"])


def _still_referred(result: results.Result, grade: int, answer: Answer) -> results.Result:
    """Anchoring removes no referral, also where the other grader had a rule of its own for it."""
    urgency = records.URGENT if grade >= results.URGENT_GRADE else records.ROUTINE
    return result._replace(
        outcome=records.REFER, refers=True, grade=grade, answer=answer, urgency=urgency
    )
