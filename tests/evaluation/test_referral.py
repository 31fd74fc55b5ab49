import numpy as np
import pandas as pd
import pytest

from drjax.evaluation import sampling, scorecard
from drjax.screening import decision


def rows(truth, grade, patient, eye, confidence):
    table = pd.DataFrame({"truth": truth, "grade": grade, "patient": patient, "eye": eye})
    outcome = np.select([table["grade"] >= 2, table["grade"] >= 0], ["refer", "clear"], "retake")
    chances = np.where(np.eye(5, dtype=bool)[grade], np.c_[confidence], (1 - np.c_[confidence]) / 4)
    table[["p0", "p1", "p2", "p3", "p4"]] = chances
    return table.assign(outcome=outcome, visit="", image=table.index.astype(str))


def test_scores_by_hand():
    table = rows(
        truth=[3, 3, 0, 0, 0, 2, 0, 4],
        grade=[0, 3, 0, 2, 0, -1, 0, 4],
        patient=[*"aaabbcc", ""],
        eye=[*"llrlrlr", ""],
        confidence=[0.55, 0.55, 0.58, 0.95, 1.0, np.nan, 0.92, 0.3],
    )
    found = scorecard.score(sampling.weigh(table))
    assert (found["sensitivity"], found["specificity"]) == (2 / 3, 3 / 4)
    assert found["calibration_error"] == pytest.approx((0.32 + 0.87 + 0.7) / 7)
    assert (found["ungraded"], found["ungraded_referable"]) == (1, 1)
    keys = "count", "sensitivity", "specificity", "ungraded"
    assert [found["by_eye"][key] for key in keys] == [5, 1, 3 / 4, 1]
    assert [found["by_patient"][key] for key in keys] == [2, 1, 0, 1]


def test_the_median_is_off_by_least_and_a_referable_grade_is_always_referred():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), 200)
    distances = np.abs(np.arange(5)[:, None] - np.arange(5))
    decides = decision.Decision("median", threshold=0.99)
    grades = decides.grades(probabilities)
    np.testing.assert_array_equal(grades, (probabilities @ distances).argmin(1))
    np.testing.assert_array_equal(decides.refers(probabilities), grades >= 2)
    assert decision.Decision(threshold=0.2).refers(np.array([[0.7, 0, 0.1, 0.1, 0.1]]))
