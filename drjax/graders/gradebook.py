"""The table of grades, as `predictions.csv` and `grades.csv` hold it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from drjax import records
from drjax.graders import model
from drjax.graders.decision import Decision
from drjax.screening import flaws


def table(
    images: Sequence[str],
    statuses: Sequence[str],
    probabilities: np.ndarray,
    decision: Decision,
) -> pd.DataFrame:
    """`probabilities` has a row for each status that is OK."""
    status = pd.Series(statuses, dtype=object)
    values = np.full((len(images), records.NUM_GRADES), np.nan, np.float32)
    values[status == records.OK] = probabilities
    graded = np.isfinite(values).all(1)
    status[(status == records.OK) & ~graded] = "the model gave NaN"
    grades = pd.Series(decision.grades(values), dtype="Int64").where(graded)
    columns = {"image": pd.Series(images, dtype=object), "status": status, "grade": grades}
    return pd.DataFrame(columns | dict(zip(records.PROBABILITY_COLUMNS, values.T, strict=True)))


def screened(
    images: Sequence[str],
    statuses: Sequence[str],
    answers: model.Answers,
    decision: Decision,
) -> pd.DataFrame:
    """The table with the referral flag, the results of the grader's checks, and any oedema."""
    status = np.array(statuses, object)
    read = np.flatnonzero(status == records.OK)
    is_other = answers.checks.get(model.FUNDUS, np.zeros(len(read))) > 0
    status[read[is_other]] = flaws.NO_FUNDUS
    grades = table(images, list(status), answers.probabilities[~is_other], decision)
    flags = {"refer": decision.refers(answers.probabilities)}
    if model.OEDEMA in answers.checks:
        flags["refer"] |= answers.checks[model.OEDEMA] > 0
    if model.QUALITY in answers.checks:
        flags["poor_quality"] = answers.checks[model.QUALITY] > 0
    for name, values in flags.items():
        grades[name] = pd.Series(values.astype(int), read, "Int64")
        grades[name] = grades[name].where(grades["status"] == records.OK)
    if model.OEDEMA in answers.checks:
        oedema = pd.Series(special.expit(answers.checks[model.OEDEMA]), read, np.float32)
        grades["oedema"] = oedema.reindex(grades.index).where(grades["status"] == records.OK)
    return grades
