"""The scores of a screening programme, with intervals from a resampling of whole patients."""

from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.data import patients
from drjax.evaluation import bootstrap

TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "calibration_error": "Calibration error",
}
UNITS = {"by_eye": ["patient", "eye"], "by_patient": ["patient"]}
_NUM_BINS = 10


def score(rows: pd.DataFrame) -> dict[str, Any]:
    """Scores labelled photographs, and their eyes and patients where those are known.

    `rows` has `truth`, `patient`, `eye`, `grade` (negative for none), `refer` and `confidence`
    (the probability of that grade, or NaN).
    """
    scores = _score(rows)
    del scores["count"]
    for name, keys in UNITS.items():
        identified = rows[(rows[keys] != "").all(axis=1)]
        scores[name] = _score(_worst(identified, keys)) if len(identified) else None
    return scores


def _worst(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    truth = rows.groupby(keys)["truth"].max()
    return patients.worst(rows, keys).assign(truth=truth, confidence=np.nan).reset_index()


def _score(rows: pd.DataFrame) -> dict[str, Any]:
    is_graded = rows["grade"].to_numpy(int) >= 0
    is_referable = rows["truth"].to_numpy(int) >= records.REFERABLE_GRADE
    refer, confidence = rows["refer"].to_numpy(bool), rows["confidence"].to_numpy(float)
    sick, well = is_graded & is_referable, is_graded & ~is_referable
    # Each photograph's error stands in the column of its bin of confidence.
    bins = np.minimum(np.nan_to_num(confidence) * _NUM_BINS, _NUM_BINS - 1).astype(int)
    error = np.where(is_graded, confidence - (rows["grade"] == rows["truth"]).to_numpy(), 0)
    errors = np.eye(_NUM_BINS)[bins] * error[:, None]

    @np.errstate(divide="ignore", invalid="ignore")
    def weighted(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "sensitivity": weights @ (sick & refer) / (weights @ sick),
            "specificity": weights @ (well & ~refer) / (weights @ well),
            "calibration_error": np.abs(weights @ errors).sum(1) / (weights @ is_graded),
        }

    resampled = bootstrap.resample(rows["patient"].to_numpy(), weighted)
    intervals = {name: bootstrap.interval(values) for name, values in resampled.items()}
    return {
        "count": int(is_graded.sum()),
        **{name: ends.pop("value") for name, ends in intervals.items()},
        "intervals": intervals,
        "ungraded": int(np.sum(~is_graded)),
        "ungraded_referable": int(np.sum(~is_graded & is_referable)),
    }
