"""The page of graded photographs, most urgent first."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from drjax import records
from drjax.graders import decision
from drjax.report import page

MAX_PICTURES = 500


def order(grades: pd.DataFrame) -> pd.DataFrame:
    """The graded photographs, with their `risk` and `confidence`."""
    rows = grades[grades["status"] == records.OK]
    probabilities = rows[records.PROBABILITY_COLUMNS].to_numpy(float)
    confidence = probabilities[np.arange(len(rows)), rows["grade"].to_numpy(int)]
    rows = rows.assign(risk=decision.risk(probabilities), confidence=confidence)
    return rows.sort_values(["refer", "grade", "risk"], ascending=False, kind="stable")


def render(grades: pd.DataFrame, pictures: Mapping[str, str], facts: Sequence[str]) -> str:
    """`pictures` are data URLs by image."""

    def listed(rows: pd.DataFrame) -> list[dict[str, object]]:
        return rows.astype(object).where(rows.notna(), None).to_dict("records")

    graded = order(grades)
    return page.template("worklist.html").render(
        title="graded photographs",
        facts=facts,
        referred=listed(graded[graded["refer"] == 1]),
        ungraded=listed(grades[grades["status"] != records.OK]),
        others=listed(graded[graded["refer"] == 0]),
        pictures=pictures,
        max_pictures=MAX_PICTURES,
        grade_names=records.GRADE_NAMES,
    )
