"""Another grader's table of probabilities, as it is and under a site's calibration."""

from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.evaluation import grade_tables
from drjax.graders import gradebook, outside


def read(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and the probabilities of its rows that have a grade."""
    table = grade_tables.read(path, "")
    probabilities = grade_tables.probabilities(table[table["grade"] >= 0], path)
    if probabilities is None:
        raise errors.DrjaxError(f"{path} has no probabilities to calibrate; add p0 to p4")
    return table, probabilities


def regrade(path: Path, calibration: outside.Calibration) -> pd.DataFrame:
    """It has no `outcome`, as nobody has looked whether the pictures could show disease."""
    table, probabilities = read(path)
    statuses = np.where(table["grade"] >= 0, records.OK, "not graded").tolist()
    calibrated, decision = calibration.apply(probabilities), calibration.decision
    grades = gradebook.table(list(table["image"]), statuses, calibrated, decision)
    refers = decision.refers(calibrated).astype(int)
    return grades.assign(refer=pd.Series(refers, np.flatnonzero(table["grade"] >= 0), "Int64"))
