"""All the scores of a grader's results, from a table in memory.

    sample = sampling.weigh(rows)
    scores = scorecard.score(sample)

`rows` has one row for every photograph that the grader saw, labelled or not:

- `image`, and `patient`, `eye` and `visit`, which may be empty text;
- `outcome`, and `grade`, which is negative where there is none;
- `truth`, the label: 0 to 4, -1 for none, or -2 if the reader found it ungradable;
- if wanted, `p0` to `p4`, and `weight`.
"""

from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.data.labels import grades
from drjax.evaluation import bootstrap, metrics, referral, sampling
from drjax.screening import decision

MISSED, NEEDLESS, OTHER_GRADE = "missed", "needless referral", "other grade"
_NUM_BINS = 10
_THRESHOLDS = 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
_OF_GRADES = *metrics.TITLES, "mean"


def score(sample: sampling.Sample, is_english: bool = False) -> dict[str, Any]:
    """The scores of the grades, and those of the outcomes by photograph, eye and visit.

    With `is_english`, the labels are on `grades.ENGLAND`, and score referrals alone.
    """
    rows = sample.rows
    scores = of_photographs(sample, is_english)
    error = bootstrap.interval(np.array([np.nan]))
    if not (is_english or sample.is_blind):
        error = _calibration_error(rows[(rows["truth"] >= 0) & (rows["grade"] >= 0)])
    scores["calibration_error"] = error.pop("value")
    scores["intervals"]["calibration_error"] = error
    has_eye = (rows["patient"] != "") & (rows["eye"] != "")
    eyes = referral.by_eye(rows[has_eye]) if (rows["truth"][has_eye] >= 0).any() else None
    for name, units in ("by_eye", eyes), ("by_patient", referral.by_visit(rows)):
        if units is not None:
            scores[name] = referral.score(_decisive(units, is_english), sample.is_blind)
        else:
            scores[name] = None
    scores |= {"weighted": sample.is_weighted, "scale": "england" if is_english else "icdr"}
    scores["notes"] = [*filter(None, [sample.note]), *scores["notes"]]
    return scores


def of_photographs(sample: sampling.Sample, is_english: bool = False) -> dict[str, Any]:
    """A photograph's grade is scored whatever its outcome, as the papers' benchmarks do."""
    scores = of_grades(sample.rows, sample.is_blind or is_english)
    if is_english:
        r1 = sample.rows["outcome"][sample.rows["truth"] == grades.R1]
        scores["notes"] = [
            "England's grades score referrals, and not the five grades. R2, R3 and M1 are "
            "referable, and R0 is not. R1 is not referred in England, but may be ICDR's grade 2, "
            f"so it is neither right nor wrong here: {np.sum(r1 == records.REFER)} of {len(r1)} "
            "such photographs were referred."
        ]
    of_outcomes = referral.score(_decisive(sample.rows, is_english), sample.is_blind)
    return scores | of_outcomes | {"count": scores["count"]}


def of_grades(rows: pd.DataFrame, is_withheld: bool = False) -> dict[str, Any]:
    used = rows[(rows["truth"] >= 0) & (rows["grade"] >= 0)]
    truth, given = used["truth"].to_numpy(int), used["grade"].to_numpy(int)
    scores = metrics.score(truth, given, _probabilities(used), used["weight"].to_numpy(float))
    if is_withheld:
        scores |= dict.fromkeys(_OF_GRADES) | {"notes": []}
        scores["majority"] |= dict.fromkeys(_OF_GRADES)
    return scores


def by_group(
    sample: sampling.Sample, groups: pd.Series, is_english: bool = False
) -> dict[str, dict[str, Any]]:
    """`of_photographs` for each group that has a label, with the whole table's weights."""
    scores = {}
    for name, rows in sample.rows.groupby(groups):
        outcomes = set(rows["outcome"][rows["truth"] >= 0])
        # A small group's labels may be its referrals alone.
        is_partial = sample.is_weighted and records.CLEAR not in outcomes
        if outcomes:
            own = sample._replace(rows=rows, is_blind=sample.is_blind or is_partial)
            scores[str(name)] = found = of_photographs(own, is_english)
            if sample.is_weighted and groups.isna().any():  # Only the labels know their group.
                found["retakes"] = None
                found["intervals"]["retakes"] = {"low": None, "high": None}
    return scores


def wrong_eyes(rows: pd.DataFrame, is_english: bool = False) -> list[dict[str, Any]]:
    """Missed disease, then needless referrals, then other wrong grades; the worst of each first."""
    eyes = _decisive(referral.by_eye(rows), is_english)
    eyes = eyes[(eyes["truth"] >= 0) & (eyes["outcome"] != records.RETAKE)]
    is_sick, is_referred = (
        eyes["truth"] >= records.REFERABLE_GRADE,
        eyes["outcome"] == records.REFER,
    )
    is_other = (eyes["grade"] != eyes["truth"]) & (eyes["grade"] >= 0) & (not is_english)
    faults = [MISSED, NEEDLESS, OTHER_GRADE]
    rank = np.select([is_sick & ~is_referred, ~is_sick & is_referred, is_other], [0, 1, 2], -1)
    distance = (eyes["truth"] - eyes["grade"]).abs()
    eyes = eyes.assign(rank=rank, harm=eyes["truth"].where(rank == 0, 0), distance=distance)
    eyes = eyes[rank >= 0].sort_values(
        ["rank", "harm", "distance", "truth"], ascending=[True, False, False, False], kind="stable"
    )
    listed = eyes[[*referral.EYE, "truth", "grade", "outcome"]].assign(
        fault=[faults[x] for x in eyes["rank"]], images=[x.splitlines() for x in eyes["image"]]
    )
    return listed.to_dict("records")


def thresholds(sample: sampling.Sample, is_english: bool = False) -> list[dict[str, float]]:
    """What referring by the risk alone would give."""
    rows = _decisive(sample.rows, is_english)
    rows = rows[(rows["truth"] >= 0) & (rows["grade"] >= 0) & (rows["outcome"] != records.RETAKE)]
    sick, probabilities = rows["truth"].to_numpy() >= records.REFERABLE_GRADE, _probabilities(rows)
    if sample.is_blind or probabilities is None or sick.all() or not sick.any():
        return []
    risks, weights = decision.risk(probabilities), rows["weight"].to_numpy()
    return [
        {
            "threshold": threshold,
            "sensitivity": float(np.average(risks[sick] >= threshold, weights=weights[sick])),
            "specificity": float(np.average(risks[~sick] < threshold, weights=weights[~sick])),
            "referred": float(np.average(risks >= threshold, weights=weights)),
        }
        for threshold in _THRESHOLDS
    ]


def _decisive(rows: pd.DataFrame, is_english: bool) -> pd.DataFrame:
    """Without the labels that do not say whether an eye is referable."""
    if not is_english:
        return rows
    return rows.assign(truth=rows["truth"].replace(grades.R1, grades.UNGRADABLE))


def _probabilities(rows: pd.DataFrame) -> np.ndarray | None:
    values = rows.reindex(columns=records.PROBABILITY_COLUMNS).to_numpy(float)
    return None if np.isnan(values).any() else values


def _calibration_error(rows: pd.DataFrame) -> dict[str, float | None]:
    """The mean gap between the given grade's probability and how often it is right, over bins."""
    probabilities, given = _probabilities(rows), rows["grade"].to_numpy(int)
    if probabilities is None:
        return bootstrap.interval(np.array([np.nan]))
    confidence, weights = probabilities[np.arange(len(rows)), given], rows["weight"].to_numpy()
    # Each photograph's error stands in the column of its bin of confidence.
    bins = np.minimum(confidence * _NUM_BINS, _NUM_BINS - 1).astype(int)
    error = weights * (confidence - (given == rows["truth"].to_numpy()))
    by_bin = np.eye(_NUM_BINS)[bins] * error[:, None]

    @np.errstate(divide="ignore", invalid="ignore")
    def weighted(times: np.ndarray) -> dict[str, np.ndarray]:
        return {"error": np.abs(times @ by_bin).sum(1) / (times @ weights)}

    return bootstrap.interval(bootstrap.resample(rows["patient"].to_numpy(), weighted)["error"])
