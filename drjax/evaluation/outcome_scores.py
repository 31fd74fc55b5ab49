"""What a grader's outcomes would come to in a screening programme."""

from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.evaluation import bootstrap

TITLES = {
    "retakes": "Retakes",
    "sensitivity_with_retakes": "Sensitivity, with retakes as referrals",
    "specificity_with_retakes": "Specificity, with retakes as referrals",
    "sensitivity": "Sensitivity, without retakes",
    "specificity": "Specificity, without retakes",
    "positive_predictive_value": "Referable, of those referred",
    "negative_predictive_value": "Not referable, of those cleared",
}
_THRESHOLDS = 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9


def score(rows: pd.DataFrame) -> dict[str, Any]:
    """`rows` has `image`, `patient`, `eye`, `visit`, `truth`, `grade`, `outcome` and `risk`."""
    eyes = _by_eye(rows)
    missed = eyes[(eyes["outcome"] == records.CLEAR) & (eyes["truth"] >= records.REFERABLE_GRADE)]
    missed = missed.sort_values("truth", ascending=False, kind="stable")
    has_eyes = ((rows["patient"] != "") & (rows["eye"] != "")).any()
    return {
        "photographs": _rates(rows),
        "eyes": _rates(eyes) if has_eyes else None,
        "thresholds": _thresholds(rows[rows["outcome"] != records.RETAKE]),
        "missed": missed.drop(columns="outcome").to_dict("records"),
    }


def _by_eye(rows: pd.DataFrame) -> pd.DataFrame:
    """One referral refers an eye, and else one clear photograph clears it.

    A photograph of an unknown eye stands for itself.
    """
    alone = rows["image"].where((rows["patient"] == "") | (rows["eye"] == ""), "")
    order = [records.RETAKE, records.CLEAR, records.REFER]
    ranked = rows.assign(outcome=rows["outcome"].map(order.index), alone=alone)
    grouped = ranked.groupby(["patient", "eye", "visit", "alone"], sort=False)
    eyes = grouped[["truth", "grade", "outcome"]].max().assign(images=grouped["image"].agg(list))
    eyes["outcome"] = [order[rank] for rank in eyes["outcome"]]
    return eyes.reset_index().drop(columns="alone")


def _rates(rows: pd.DataFrame) -> dict[str, Any]:
    refer, retake, clear = ((rows["outcome"] == name).to_numpy() for name in records.OUTCOMES)
    sick = rows["truth"].to_numpy(int) >= records.REFERABLE_GRADE
    shares = {  # Who counts, among whom
        "retakes": (retake, np.ones_like(sick)),
        "sensitivity_with_retakes": (~clear, sick),
        "specificity_with_retakes": (clear, ~sick),
        "sensitivity": (refer, sick & ~retake),
        "specificity": (clear, ~sick & ~retake),
        "positive_predictive_value": (sick, refer),
        "negative_predictive_value": (~sick, clear),
    }

    @np.errstate(divide="ignore", invalid="ignore")
    def weighted(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {name: weights @ (a & b) / (weights @ b) for name, (a, b) in shares.items()}

    resampled = bootstrap.resample(rows["patient"].to_numpy(), weighted)
    intervals = {name: bootstrap.interval(values) for name, values in resampled.items()}
    values = {name: ends.pop("value") for name, ends in intervals.items()}
    return {"count": len(rows), **values, "intervals": intervals}


def _thresholds(rows: pd.DataFrame) -> list[dict[str, float]]:
    """What referring by the risk alone would give."""
    risks, sick = rows["risk"].to_numpy(float), rows["truth"].to_numpy() >= records.REFERABLE_GRADE
    if np.isnan(risks).any() or sick.all() or not sick.any():
        return []
    return [
        {
            "threshold": threshold,
            "sensitivity": float(np.mean(risks[sick] >= threshold)),
            "specificity": float(np.mean(risks[~sick] < threshold)),
            "referred": float(np.mean(risks >= threshold)),
        }
        for threshold in _THRESHOLDS
    ]
