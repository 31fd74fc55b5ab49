"""What adaptation did to the grades of the same photographs, with labels and without."""

from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.evaluation import bootstrap, rates

HELPS, HURTS, UNKNOWN = "helps", "hurts", "too few labels to tell"
TITLES = {"accuracy": "Accuracy", "qwk": "QWK", "mean": "Their mean"}
REFERRAL = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
_RECENT = 200


def paired(adapted: pd.DataFrame, unadapted: pd.DataFrame) -> dict[str, Any]:
    """Adapted less unadapted scores, with 95% intervals over patients.

    Both have the same photographs' `truth`, `patient`, `weight`, `grade` and `outcome`. A
    photograph whose patient is empty counts as a patient. The verdict follows QWK's interval.
    """
    after, before = _resampled(adapted), _resampled(unadapted)
    result = {name: bootstrap.interval(after[name] - before[name]) for name in TITLES}
    is_right = [(x["grade"] == x["truth"]).to_numpy() for x in (adapted, unadapted)]
    result["accuracy"] = rates.Cases.of(adapted).difference(*is_right)
    outcomes = adapted["outcome"].to_numpy(), unadapted["outcome"].to_numpy()
    is_decided = (outcomes[0] != records.RETAKE) & (outcomes[1] != records.RETAKE)
    is_sick = adapted["truth"].to_numpy() >= records.REFERABLE_GRADE
    for name, among, right in (
        ("sensitivity", is_sick, records.REFER),
        ("specificity", ~is_sick, records.CLEAR),
    ):
        cases, (now, then) = (
            rates.Cases.of(adapted, among & is_decided),
            (x == right for x in outcomes),
        )
        result[name] = cases.difference(now, then) | {
            "adapted": cases.share(now).value,
            "unadapted": cases.share(then).value,
        }
    patients = adapted["patient"].to_numpy()
    low, high = (result["qwk"][end] or 0 for end in ("low", "high"))
    verdict = HELPS if low > 0 else HURTS if high < 0 else UNKNOWN
    return {**result, "patients": len(set(bootstrap.owners(patients))), "verdict": verdict}


def _resampled(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    truth, grades = rows["truth"].to_numpy(int), rows["grade"].to_numpy(int)
    patients, weights = rows["patient"].to_numpy(), rows["weight"].to_numpy(float)
    return bootstrap.scores(bootstrap.Graded(truth, patients, grades, weights=weights))


def changes(adapted: np.ndarray, unadapted: np.ndarray) -> dict[str, Any]:
    """How the grades moved, in the stream's order. The table's rows are the unadapted grades."""
    table = np.zeros((records.NUM_GRADES,) * 2, int)
    np.add.at(table, (unadapted, adapted), 1)
    edge = records.REFERABLE_GRADE
    return {
        "count": len(adapted),
        "up": int(np.triu(table, 1).sum()),
        "down": int(np.tril(table, -1).sum()),
        "newly_referable": int(table[:edge, edge:].sum()),
        "no_longer_referable": int(table[edge:, :edge].sum()),
        "table": table.tolist(),
        "warnings": _collapse(adapted[-_RECENT:], unadapted[-_RECENT:]),
    }


def _collapse(adapted: np.ndarray, unadapted: np.ndarray) -> list[str]:
    """Screening can rightly give nine eyes in ten one grade, so the grader's own are the norm."""
    if len(adapted) < 20:
        return []
    grade = np.bincount(adapted).argmax()
    now, before = np.mean(adapted == grade), np.mean(unadapted == grade)
    if now < 0.9 or 1 - now > (1 - before) / 2:
        return []
    return [
        f"Possible collapse: {now:.0%} of the last {len(adapted)} adapted grades are {grade}, and "
        f"{before:.0%} of the unadapted ones."
    ]
