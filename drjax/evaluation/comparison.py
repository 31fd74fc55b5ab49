"""What adaptation did to the grades of the same photographs, with labels and without."""

from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.evaluation import bootstrap

HELPS, HURTS, UNKNOWN = "helps", "hurts", "too few labels to tell"
TITLES = {"accuracy": "Accuracy", "qwk": "QWK", "mean": "Their mean"}
REFERRAL = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
_RECENT = 200


def paired(adapted: pd.DataFrame, unadapted: pd.DataFrame) -> dict[str, Any]:
    """Adapted less unadapted scores, with 95% intervals from resampling whole patients.

    Both have the same photographs' `truth`, `patient`, `grade` and `refer`. A photograph whose
    patient is empty counts as a patient. The verdict follows QWK's interval.
    """
    after, before = _resampled(adapted), _resampled(unadapted)
    result = {name: bootstrap.interval(after[name] - before[name]) for name in TITLES | REFERRAL}
    for name in REFERRAL:
        for side, samples in ("adapted", after), ("unadapted", before):
            result[name][side] = bootstrap.interval(samples[name])["value"]
    patients = adapted["patient"].to_numpy()
    low, high = (result["qwk"][end] or 0 for end in ("low", "high"))
    verdict = HELPS if low > 0 else HURTS if high < 0 else UNKNOWN
    return {**result, "patients": len(set(bootstrap.owners(patients))), "verdict": verdict}


def _resampled(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    truth, grades = rows["truth"].to_numpy(int), rows["grade"].to_numpy(int)
    graded = bootstrap.Graded(truth, rows["patient"].to_numpy(), grades)
    return bootstrap.scores(graded) | bootstrap.referrals(graded, rows["refer"].to_numpy(bool))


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
