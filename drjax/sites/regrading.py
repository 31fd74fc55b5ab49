"""Another grader's table of probabilities, as it is and under a site's calibration."""

from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.engines import calibrated
from drjax.evaluation import grade_tables
from drjax.screening import results, tables
from drjax.screening.engine import Answer, Card
from drjax.screening.examination import Examined


def read(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and the probabilities of its rows that have a grade."""
    table = grade_tables.read(path, "")
    probabilities = grade_tables.probabilities(table[table["grade"] >= 0], path)
    if probabilities is None:
        raise errors.DrjaxError(f"{path} has no probabilities to calibrate; add p0 to p4")
    return table, probabilities


def regrade(path: Path, calibration: calibrated.Calibration) -> pd.DataFrame:
    """It has no `outcome`, as nobody has looked whether the pictures could show disease."""
    table, probabilities = read(path)
    card, answers = Card("", 0, calibration.decision), map(Answer, calibration.apply(probabilities))
    screened = []
    for image, grade in zip(table["image"], table["grade"], strict=True):
        if grade >= 0:
            result = results.decide(card, Examined(records.OK), next(answers))
        else:
            result = results.decide(card, Examined("not graded"), None)
        screened.append(result._replace(image=image))
    return tables.of_results(card, screened).drop(columns=["outcome", "reason", "field", "model"])
