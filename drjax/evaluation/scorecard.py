"""All the scores of a grader's results, from a table in memory.

    sample = sampling.weigh(rows)
    scores = scorecard.score(sample)

`rows` has one row for every photograph that the grader saw, labelled or not:

- `image`, and `patient`, `eye` and `visit`, which may be empty text;
- `outcome`, and `grade`, which is negative where there is none;
- `truth`, the label: 0 to 4, -1 for none, or -2 if the reader found it ungradable;
- if wanted, `p0` to `p4`, `weight`, and `referable`.
"""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data.labels import columns, grades, tables
from drjax.evaluation import bootstrap, grade_tables, metrics, referral, sampling
from drjax.identity import dates
from drjax.screening import decision

MISSED, NEEDLESS, OTHER_GRADE = "missed", "needless referral", "other grade"
_NUM_BINS = 10
_THRESHOLDS = 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
_OF_GRADES = *metrics.TITLES, "mean"
NO_GROUP = "(none)"
_MAX_GROUPS = 200
_OF_A_DATE = {"year": len("2025"), "month": len("2025-03")}


def score(sample: sampling.Sample) -> dict[str, Any]:
    """Returns the scores of the grades, and those of the outcomes by photograph, eye and visit."""
    rows, scores, is_english = sample.rows, of_photographs(sample), sample.is_english
    is_used = (rows["truth"] >= 0) & (rows["grade"] >= 0) & (not (is_english or sample.is_blind))
    error = _calibration_error(rows[is_used])
    scores["calibration_error"] = error.pop("value")
    scores["intervals"]["calibration_error"] = error
    has_eye = (rows["patient"] != "") & (rows["eye"] != "")
    eyes = referral.by_eye(rows[has_eye]) if (rows["truth"][has_eye] >= 0).any() else None
    scores["by_eye"] = None if eyes is None else _of_outcomes(sample._replace(rows=eyes))
    scores["by_patient"] = of_visits(sample)
    scores |= {"weighted": sample.is_weighted, "scale": "england" if is_english else "icdr"}
    scores["notes"] = [*filter(None, [sample.note]), *scores["notes"]]
    return scores


def of_photographs(sample: sampling.Sample) -> dict[str, Any]:
    """A photograph's grade is scored whatever its outcome, as the papers' benchmarks do."""
    scores = of_grades(sample.rows, sample.is_blind or sample.is_english)
    if sample.is_english:
        r1 = sample.rows["outcome"][sample.rows["truth"] == grades.R1]
        scores["notes"] = [
            "England's grades score referrals, and not the five grades. R2, R3 and M1 are "
            "referable, and R0 is not. R1 is not referred in England, but may be ICDR's grade 2, "
            f"so it is neither right nor wrong here: {np.sum(r1 == records.REFER)} of {len(r1)} "
            "such photographs were referred."
        ]
    return scores | _of_outcomes(sample) | {"count": scores["count"]}


def of_visits(sample: sampling.Sample) -> dict[str, Any] | None:
    """Returns the scores of the visits' outcomes. The service's audit shows these too."""
    visits = referral.by_visit(sample.rows)
    return None if visits is None else _of_outcomes(sample._replace(rows=visits))


def as_group(sample: sampling.Sample) -> sampling.Sample:
    """A small group's labels may be its referrals alone, which show nothing of what is missed."""
    outcomes = set(sample.rows["outcome"][referral.has_label(sample.rows)])
    is_partial = sample.is_weighted and records.CLEAR not in outcomes
    return sample._replace(is_blind=sample.is_blind or is_partial)


def of_grades(rows: pd.DataFrame, is_withheld: bool = False) -> dict[str, Any]:
    used = rows[(rows["truth"] >= 0) & (rows["grade"] >= 0)]
    truth, given = used["truth"].to_numpy(int), used["grade"].to_numpy(int)
    scores = metrics.score(
        truth, given, grade_tables.probabilities(used), used["weight"].to_numpy(float)
    )
    if is_withheld:
        scores |= dict.fromkeys(_OF_GRADES) | {"notes": []}
        scores["majority"] |= dict.fromkeys(_OF_GRADES)
    return scores


def by_group(sample: sampling.Sample, groups: pd.Series) -> dict[str, dict[str, Any]]:
    """Scores the photographs and visits of each labelled group, with the table's weights."""
    scores: dict[str, dict[str, Any]] = {}
    for name, rows in sample.rows.groupby(groups):
        if referral.has_label(rows).any():
            own = as_group(sample._replace(rows=rows))
            scores[str(name)] = found = of_photographs(own)
            found["by_patient"] = of_visits(own)
            if sample.is_weighted and groups.isna().any():  # Only the labels know their group.
                found["retakes"] = None
                found["intervals"]["retakes"] = {"low": None, "high": None}
    return scores


def wrong_eyes(sample: sampling.Sample) -> list[dict[str, Any]]:
    """Lists missed disease, needless referrals and other wrong grades, the worst of each first."""
    eyes = _decisive(sample._replace(rows=referral.by_eye(sample.rows)))
    eyes = eyes[referral.has_label(eyes) & (eyes["outcome"] != records.RETAKE)]
    is_sick = referral.is_referable(eyes)
    is_referred = eyes["outcome"] == records.REFER
    has_grades = (eyes["grade"] >= 0) & (eyes["truth"] >= 0) & (not sample.is_english)
    is_other = has_grades & (eyes["grade"] != eyes["truth"])
    faults = [MISSED, NEEDLESS, OTHER_GRADE]
    rank = np.select([is_sick & ~is_referred, ~is_sick & is_referred, is_other], [0, 1, 2], -1)
    distance = (eyes["truth"] - eyes["grade"]).abs()
    eyes = eyes.assign(rank=rank, harm=eyes["truth"].where(rank == 0, 0), distance=distance)
    eyes = eyes[rank >= 0].sort_values(
        ["rank", "harm", "distance", "truth"], ascending=[True, False, False, False], kind="stable"
    )
    listed = eyes[[*referral.EYE, "truth", "grade", "outcome"]].assign(
        fault=[faults[number] for number in eyes["rank"]],
        images=[names.splitlines() for names in eyes["image"]],
    )
    return listed.to_dict("records")


def thresholds(sample: sampling.Sample) -> list[dict[str, float]]:
    """Returns what referring by the risk alone would give."""
    rows = _decisive(sample)
    rows = rows[(rows["truth"] >= 0) & (rows["grade"] >= 0) & (rows["outcome"] != records.RETAKE)]
    sick = referral.is_referable(rows).to_numpy()
    probabilities = grade_tables.probabilities(rows)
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


def groups_of(name: str, of_grades: pd.DataFrame, of_labels: pd.DataFrame) -> pd.Series:
    """Returns a column of the grades, or else of the labels, which leaves other rows NaN.

    Both tables are `grade_tables.cells`, row by row. A month or a year comes from the visit's date.
    """
    wanted, sheets = tables.heading(name), (of_grades, of_labels)
    for sheet in sheets:
        if wanted in sheet:
            return _tidy(sheet[wanted], name)
    if wanted in _OF_A_DATE:
        return _tidy(_days(sheets, name).str[: _OF_A_DATE[wanted]], name)
    for sheet in sheets:
        if wanted in ("patient", "eye") and (usual := columns.matches(list(sheet), wanted, {})):
            return _tidy(sheet[usual[0]], name)
    raise errors.unknown("column", wanted, filter(None, {*of_grades, *of_labels}))


def _of_outcomes(sample: sampling.Sample) -> dict[str, Any]:
    return referral.score(_decisive(sample), sample.is_blind)


def _decisive(sample: sampling.Sample) -> pd.DataFrame:
    """Returns the rows without the labels that do not say whether an eye is referable."""
    undecided = {grades.R1: grades.UNGRADABLE} if sample.is_english else {}
    return sample.rows.assign(truth=sample.rows["truth"].replace(undecided))


def _calibration_error(rows: pd.DataFrame) -> dict[str, float | None]:
    """Returns the mean gap between the given grade's probability and how often it is right."""
    probabilities, given = grade_tables.probabilities(rows), rows["grade"].to_numpy(int)
    if probabilities is None or rows.empty:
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


def _days(sheets: tuple[pd.DataFrame, ...], name: str) -> pd.Series:
    """Returns the visits' dates. Another date, such as that of the reading, is never taken."""
    for sheet in sheets:
        for heading in sheet:
            if columns.matches([str(heading)], "visit", {}):
                cells = sheet[heading].dropna()
                days = pd.Series(dates.normalize(list(cells)), cells.index, object)
                is_day = days.str.fullmatch(r"\d{4}-\d\d-\d\d").astype(bool)
                if is_day.any() and (is_day | (days == "")).all():
                    return days.reindex(sheet.index)
    raise errors.DrjaxError(
        f"--by {name} needs a column of that name, or one called visit_date whose dates can be "
        "read in one way only; write them as 2025-03-01"
    )


def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _tidy(cells: pd.Series, name: str) -> pd.Series:
    """`North` and `north ` are one group, which is spelt as at first."""
    texts = cells.dropna().map(lambda cell: " ".join(cell.split()) or NO_GROUP)
    groups = texts.groupby(texts.map(_key)).transform("first")
    errors.require(
        groups.nunique() <= _MAX_GROUPS,
        f"--by {name} gives {groups.nunique()} groups; choose a column with {_MAX_GROUPS} or fewer",
    )
    return groups.reindex(cells.index)
