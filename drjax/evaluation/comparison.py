"""What adaptation did to the grades of the same photographs, with labels and without."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.evaluation import bootstrap, rates, referral

HELPS, HURTS, UNKNOWN = "helps", "hurts", "too few labels to tell"
TITLES = {"accuracy": "Accuracy", "qwk": "QWK", "mean": "Their mean"}
REFERRAL = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
_RECENT = 200


def paired(adapted: pd.DataFrame, unadapted: pd.DataFrame) -> dict[str, Any]:
    """Returns the `differences` of adapted less unadapted, and a verdict by QWK's interval."""
    result = differences(adapted, unadapted, [*TITLES, *REFERRAL])
    cases = rates.Cases.of(adapted)
    now, then = referral.definitions(adapted), referral.definitions(unadapted)
    for name in REFERRAL:
        (is_hit, among), (was_hit, was_among) = now[name], then[name]
        result[name]["adapted"] = cases.share(is_hit, among & was_among).value
        result[name]["unadapted"] = cases.share(was_hit, among & was_among).value
    patients = len(set(cases.owners))
    verdict = {1: HELPS, -1: HURTS, 0: UNKNOWN}[side_of_zero(result["qwk"])]
    return {**result, "patients": patients, "verdict": verdict}


def differences(after: pd.DataFrame, before: pd.DataFrame, names: Iterable[str]) -> dict[str, Any]:
    """Returns the change of each named score, with its 95% interval over patients.

    Both have the same photographs' `truth`, `patient`, `weight`, `grade` and `outcome`. A rate is
    compared on the photographs that count for it on both sides.
    """
    cases, new, old = rates.Cases.of(after), resampled(after), resampled(before)
    now, then, result = referral.definitions(after), referral.definitions(before), {}
    for name in names:
        if name in now:
            (is_hit, among), (was_hit, was_among) = now[name], then[name]
            result[name] = cases.difference(is_hit, was_hit, among & was_among)
        else:
            result[name] = bootstrap.interval(new[name] - old[name])
    return result


def side_of_zero(interval: Mapping[str, float | None]) -> int:
    """Returns 1 if the interval lies above zero, -1 if below, and otherwise 0."""
    return ((interval["low"] or 0) > 0) - ((interval["high"] or 0) < 0)


def resampled(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    truth, grades = rows["truth"].to_numpy(int), rows["grade"].to_numpy(int)
    patients, weights = rows["patient"].to_numpy(), rows["weight"].to_numpy(float)
    return bootstrap.scores(bootstrap.Graded(truth, patients, grades, weights=weights))


def changes(adapted: np.ndarray, unadapted: np.ndarray) -> dict[str, Any]:
    """Counts how the grades moved, in stream order. The table's rows are the unadapted grades."""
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
