"""Scores for grades, as fractions. A score that is undefined is None, with a note on why."""

import itertools
from typing import Any

import numpy as np
from sklearn import metrics

from drjax import records
from drjax.screening import decision

TITLES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "f1": "Macro F1",
    "qwk": "QWK",
    "referable_auc": "Referable AUC",
}
_GRADES = list(range(records.NUM_GRADES))


def score(
    truth: np.ndarray, grades: np.ndarray, probabilities: np.ndarray | None
) -> dict[str, Any]:
    """Scores predicted `grades` [N] and `probabilities` [N, 5] against the true grades [N].

    The result also holds the confusion matrix (rows are true grades), and the scores of
    always answering with the commonest true grade.
    """
    confusion = np.zeros((records.NUM_GRADES,) * 2, int)
    np.add.at(confusion, (truth, grades), 1)
    majority = int(confusion.sum(1).argmax())
    constant = np.full_like(truth, majority)
    baseline = _scores(truth, constant, np.eye(records.NUM_GRADES)[constant])
    return {
        "count": len(truth),
        **_scores(truth, grades, probabilities),
        "confusion": confusion.tolist(),
        "majority": {"grade": majority, **baseline},
        "notes": _notes(truth, grades, probabilities),
    }


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.1f}"


def _scores(
    truth: np.ndarray, grades: np.ndarray, probabilities: np.ndarray | None
) -> dict[str, float | None]:
    scores: dict[str, float | None] = dict.fromkeys([*TITLES, "mean"])
    present = np.unique(truth)
    if len(present) > 0:
        scores["accuracy"] = float(np.mean(truth == grades))
        scores["f1"] = float(metrics.f1_score(truth, grades, labels=present, average="macro"))
    if len(present) > 1:
        qwk = metrics.cohen_kappa_score(truth, grades, labels=_GRADES, weights="quadratic")
        scores |= {"qwk": qwk, "mean": (qwk + float(np.mean(truth == grades))) / 2}
    if len(present) > 1 and probabilities is not None:
        # Hand and Till's mean over pairs. scikit-learn's own needs every grade to be present.
        pairs = [(a, (truth == a) | (truth == b)) for a, b in itertools.permutations(present, 2)]
        areas = [metrics.roc_auc_score(truth[in_] == a, probabilities[in_, a]) for a, in_ in pairs]
        scores["auc"] = float(np.mean(areas))
    if _both_sides(truth) and probabilities is not None:
        risk = decision.risk(probabilities)
        scores["referable_auc"] = metrics.roc_auc_score(truth >= records.REFERABLE_GRADE, risk)
    return scores


def _both_sides(truth: np.ndarray) -> bool:
    return len(np.unique(truth >= records.REFERABLE_GRADE)) == 2


def _notes(truth: np.ndarray, grades: np.ndarray, probabilities: np.ndarray | None) -> list[str]:
    if len(truth) == 0:
        return ["No photograph has both a label and a predicted grade, so no score is defined."]
    notes = []
    absent = ", ".join(map(str, np.setdiff1d(_GRADES, truth)))
    if len(np.unique(truth)) == 1:
        notes.append("Every label is the same, so AUC and QWK are undefined. Are these labels?")
    elif absent:
        notes.append(f"No label is grade {absent}; AUC and F1 are over the grades present.")
    if not _both_sides(truth):
        notes.append("Referable AUC is undefined: the labels are all referable, or none is.")
    if probabilities is None:
        notes.append("There are no probabilities (p0 to p4), so both AUCs are undefined.")
    if len(grades) > 1 and len(np.unique(grades)) == 1:
        notes.append(f"The grader gave grade {grades[0]} to every photograph.")
    return notes
