"""Scores for grades, as fractions. A score that is undefined is None, with a note on why."""

import itertools
from typing import Any

import numpy as np

from drjax import records
from drjax.screening import decision

TITLES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "f1": "Macro F1",
    "qwk": "QWK",
    "referable_auc": "Referable AUC",
}
MEANINGS = {
    "accuracy": "The share of photographs whose grade is exactly the label.",
    "auc": "How often the probabilities rank two photographs of different labels rightly, as a "
    "mean over the pairs of grades. Chance gives 50.",
    "f1": "The mean over the grades of how fully and how purely each is found, so a rare grade "
    "counts as much as a common one.",
    "qwk": "Quadratically weighted kappa: agreement beyond chance, where a grade that is off by "
    "two counts four times. Chance gives 0.",
    "referable_auc": "How often a referable photograph gets a higher risk than another, at any "
    "threshold. Chance gives 50.",
}
_GRADES = np.arange(records.NUM_GRADES)
_DISTANCES = (_GRADES[:, None] - _GRADES) ** 2


def score(
    truth: np.ndarray,
    grades: np.ndarray,
    probabilities: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> dict[str, Any]:
    """Scores predicted `grades` [N] and `probabilities` [N, 5] against the true grades [N].

    The result also holds the confusion matrix (rows are true grades), and the scores of
    always answering with the commonest true grade. `weights` [N] change no count.
    """
    weights = np.ones(len(truth)) if weights is None else weights
    confusion = np.zeros((records.NUM_GRADES,) * 2, int)
    np.add.at(confusion, (truth, grades), 1)
    majority = int(np.bincount(truth, weights, records.NUM_GRADES).argmax())
    constant = np.full_like(truth, majority)
    baseline = _scores(truth, constant, np.eye(records.NUM_GRADES)[constant], weights)
    return {
        "count": len(truth),
        **_scores(truth, grades, probabilities, weights),
        "confusion": confusion.tolist(),
        "majority": {"grade": majority, **baseline},
        "notes": _notes(truth, grades, probabilities),
    }


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.1f}"


@np.errstate(divide="ignore", invalid="ignore")
def weighted(
    truth: np.ndarray, grades: np.ndarray, probabilities: np.ndarray | None, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns each score [R], with photographs counted `weights` [R, N] times; NaN if undefined."""
    cells = np.eye(records.NUM_GRADES**2)[truth * records.NUM_GRADES + grades]
    confusion = (weights @ cells).reshape(-1, records.NUM_GRADES, records.NUM_GRADES)
    labelled, answered, right = confusion.sum(2), confusion.sum(1), confusion.diagonal(0, 1, 2)
    total, is_present = labelled.sum(1), labelled > 0
    chance = labelled[:, :, None] * answered[:, None]
    qwk = 1 - total * (_DISTANCES * confusion).sum((1, 2)) / (_DISTANCES * chance).sum((1, 2))
    of_grades = {
        "accuracy": right.sum(1) / total,
        "f1": (2 * right / (labelled + answered)).sum(1, where=is_present) / is_present.sum(1),
        "qwk": np.where(is_present.sum(1) > 1, qwk, np.nan),
    }
    of_grades["mean"] = (of_grades["accuracy"] + of_grades["qwk"]) / 2
    if probabilities is None:
        return of_grades | dict.fromkeys(("auc", "referable_auc"), np.full(len(weights), np.nan))
    # Hand and Till's mean, over the pairs of grades that are present
    pairs = itertools.permutations(_GRADES, 2)
    areas = np.array(
        [_area(probabilities[:, a], truth == a, truth == b, weights) for a, b in pairs]
    )
    risk = decision.risk(probabilities)
    referable = truth >= records.REFERABLE_GRADE
    return of_grades | {
        "auc": np.nansum(areas, 0) / np.isfinite(areas).sum(0),
        "referable_auc": _area(risk, referable, ~referable, weights),
    }


def _area(risk: np.ndarray, high: np.ndarray, low: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the share of pairs in which the `high` photograph is riskier; a tie is half."""
    order = np.flatnonzero(low)[np.argsort(risk[low])]
    below = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    first = np.searchsorted(risk[order], risk[high], "left")
    last = np.searchsorted(risk[order], risk[high], "right")
    high_weights = weights[:, high]
    return (high_weights * (below[:, first] + below[:, last])).sum(1) / (
        2 * high_weights.sum(1) * below[:, -1]
    )


def _scores(
    truth: np.ndarray, grades: np.ndarray, probabilities: np.ndarray | None, weights: np.ndarray
) -> dict[str, float | None]:
    found = weighted(truth, grades, probabilities, weights[None])
    values = {name: float(found[name][0]) for name in (*TITLES, "mean")}
    return {name: value if np.isfinite(value) else None for name, value in values.items()}


def _notes(truth: np.ndarray, grades: np.ndarray, probabilities: np.ndarray | None) -> list[str]:
    if len(truth) == 0:
        return ["No photograph has both a label and a predicted grade, so no score is defined."]
    notes = []
    absent = ", ".join(map(str, np.setdiff1d(_GRADES, truth)))
    if len(np.unique(truth)) == 1:
        notes.append("Every label is the same, so AUC and QWK are undefined. Are these labels?")
    elif absent:
        notes.append(f"No label is grade {absent}; AUC and F1 are over the grades present.")
    if len(np.unique(truth >= records.REFERABLE_GRADE)) == 1:
        notes.append("Referable AUC is undefined: the labels are all referable, or none is.")
    if probabilities is None:
        notes.append("There are no probabilities (p0 to p4), so both AUCs are undefined.")
    if len(grades) > 1 and len(np.unique(grades)) == 1:
        notes.append(f"The grader gave grade {grades[0]} to every photograph.")
    return notes
