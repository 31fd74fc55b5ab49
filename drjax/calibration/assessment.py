"""Whether a site's labels will do, and what calibrating on them gives for patients held out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from drjax import errors, records
from drjax.calibration import fitting
from drjax.engines import calibrated
from drjax.engines.calibrated import Calibration
from drjax.evaluation import bootstrap, comparison, rates, referral
from drjax.screening import anchoring
from drjax.screening.decision import Decision, expected_grade
from drjax.screening.engine import CLEANED

_OF_PHOTOGRAPHS = {
    "qwk": "QWK",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "referred": "Referral rate",
}
_VISIT = "visit_"  # Before the name of a rate of visits. Those are there if patients are known.
TITLES = _OF_PHOTOGRAPHS | {
    _VISIT + name: f"{title} of visits" for name, title in comparison.REFERRAL.items()
}
MIN_LABELS, MIN_OF_A_SIDE = 30, 10
_MIN_REFERABLE_PATIENTS = 5
MIN_TO_ANCHOR = 30  # Gradable photographs
STABLE_WITHIN = 0.05  # Half the width of the sensitivity's 95% interval
_CHANCE = 0.002  # That unrelated labels pass for related
_OTHER_SENSITIVITIES = 0.8, 0.85, 0.9, 0.95


def require_enough(sample: fitting.Sample, sensitivity: float) -> None:
    count, num_patients = len(sample.truth), len(set(bootstrap.owners(sample.patients)))
    errors.require(
        count >= MIN_LABELS and num_patients >= bootstrap.MIN_PATIENTS,
        f"{count} photographs of {num_patients} patients have a label and a grade; calibration "
        f"needs {MIN_LABELS} of {bootstrap.MIN_PATIENTS} patients, and 100 are better",
    )
    referable = int(sample.is_referable.sum())
    needed = max(MIN_OF_A_SIDE, math.ceil(round(sensitivity / (1 - sensitivity), 6)))
    errors.require(
        referable >= needed,
        f"{referable} labels are referable (grade 2 or more), and a threshold for a sensitivity of "
        f"{sensitivity:.0%} needs {needed}; label more photographs",
    )
    num_sick = len(set(bootstrap.owners(sample.patients)[sample.is_referable]))
    errors.require(
        num_sick >= _MIN_REFERABLE_PATIENTS,
        f"the referable labels are of {num_sick} patients, and a threshold needs "
        f"{_MIN_REFERABLE_PATIENTS}; label more patients",
    )
    errors.require(
        count - referable >= MIN_OF_A_SIDE,
        f"{count - referable} labels are grade 0 or 1, and {MIN_OF_A_SIDE} are needed to tell the "
        "specificity; label photographs drawn at random",
    )
    expected = expected_grade(special.softmax(sample.logits, 1))
    errors.require(
        np.ptp(expected) > 0
        and stats.spearmanr(expected, sample.truth, alternative="greater").pvalue < _CHANCE,
        "the grader agrees with these labels no better than chance, so calibration can gain "
        "nothing; check that each label belongs to its photograph",
    )


def calibrate(
    sample: fitting.Sample, tried: Sequence[fitting.Candidate], sensitivity: float
) -> tuple[Calibration, dict[str, Any]]:
    """Returns the fit to all labels, and its scores on patients held out.

    For each fold, the method is chosen and the threshold is set on the other folds.
    """
    grades = np.zeros_like(sample.truth)
    refers = {
        wanted: np.zeros(len(grades), bool) for wanted in {sensitivity, *_OTHER_SENSITIVITIES}
    }
    for trained, held in fitting.folds(sample):
        known = sample.take(trained)
        chosen = tried[fitting.choose(known, [candidate.take(trained) for candidate in tried])]
        for wanted, flags in refers.items():
            decision = fitting.with_threshold(known, chosen.take(trained), wanted)
            new = sample.take(held).decided(decision, chosen.held_out[held])
            grades[held], flags[held] = new.grades, new.refers
    tables = {
        wanted: sample.with_results(grades, flags).as_table() for wanted, flags in refers.items()
    }
    before, after, has_visits = sample.as_table(), tables[sensitivity], bool(any(sample.patients))
    fit = fitting.fit(sample, tried, sensitivity)
    scores: dict[str, Any] = {
        "count": len(grades),
        "patients": len(set(bootstrap.owners(sample.patients))),
        "referable": int(sample.is_referable.sum()),
        "weighted": bool(np.ptp(sample.weights)),
        "wanted_sensitivity": sensitivity,
        "unit": "visits" if has_visits else "photographs",
        "before": _scores(before, has_visits),
        "after": _scores(after, has_visits),
        "change": comparison.differences(after, before, _OF_PHOTOGRAPHS),
        "other_sensitivities": [
            {"wanted": wanted, **_referral_rates(referral.by_visit(tables[wanted]))}
            for wanted in _OTHER_SENSITIVITIES
        ],
        "more_labels": _more_labels(referral.by_visit(before), sensitivity),
        "way": fit.method,
        CLEANED: True,
    }
    if has_visits:
        new_visits, old_visits = referral.by_visit(after), referral.by_visit(before)
        changes = comparison.differences(new_visits, old_visits, comparison.REFERRAL)
        scores["change"] |= {_VISIT + name: change for name, change in changes.items()}
    for name, paired in scores["change"].items():
        scores["change"][name] = _change(scores["before"][name], scores["after"][name], paired)
    reached = {name: scores["after"][name]["value"] for name in comparison.REFERRAL}
    facts = {name: scores[name] for name in ("way", "count", CLEANED)}
    return fit._replace(origin={"site": facts | reached}), scores


def anchor(
    sample: fitting.Sample, present: Decision, has_dust: bool = False
) -> tuple[Calibration, dict[str, Any]]:
    """Returns the fit that needs no labels, and how it moves the present grader's grades.

    Where too few eyes look healthy to anchor by, a dust map is still worth having.
    """
    count, fit = int(np.sum(~sample.has_defect)), fitting.anchored(sample, present)
    if count < MIN_TO_ANCHOR or fit is None:
        errors.require(
            has_dust or count >= MIN_TO_ANCHOR,
            f"{count} photographs are gradable, and anchoring needs {MIN_TO_ANCHOR}; add more",
        )
        errors.require(
            has_dust,
            f"fewer than {anchoring.MIN_PHOTOGRAPHS} gradable photographs have grade 0 or 1, so "
            "the camera's healthy eyes are not known; add more, or calibrate with --labels",
        )
        fit = Calibration(present._replace(shift=0.0))
    after, facts = sample.under(fit), {"count": count, "shift": fit.decision.shift}
    origin = {calibrated.ANCHORED: facts} if fit.method == fitting.ANCHOR else {}
    return fit._replace(origin=origin), facts | {
        "referred": int(sample.refers.sum()),
        "newly_referred": int(np.sum(after.refers & ~sample.refers)),
        "no_longer_referred": int(np.sum(sample.refers & ~after.refers)),
        "changes": comparison.changes(after.grades, sample.grades),
        "way": fit.method,
    }


def _scores(rows: pd.DataFrame, has_visits: bool) -> dict[str, Any]:
    """Returns each score's `value` and its interval's ends. A share also has its counts."""
    found = {"qwk": bootstrap.interval(comparison.resampled(rows)["qwk"])}
    found |= {name: share._asdict() for name, share in _shares(rows).items() if name in TITLES}
    if has_visits:
        shares = _shares(referral.by_visit(rows))
        found |= {_VISIT + name: shares[name]._asdict() for name in comparison.REFERRAL}
    return found


def _change(
    before: dict[str, Any], after: dict[str, Any], paired: dict[str, Any]
) -> dict[str, Any]:
    """Returns after less before. The `paired` change leaves out what is a retake on one side.

    Its interval is widened by as much as those photographs add.
    """
    if None in (before["value"], after["value"], paired["low"]):
        return paired
    value = after["value"] - before["value"]
    rest = value - paired["value"]
    low, high = paired["low"] + min(rest, 0), paired["high"] + max(rest, 0)
    return {"value": value, "low": max(low, -1.0), "high": min(high, 1.0)}


def _shares(rows: pd.DataFrame) -> dict[str, rates.Share]:
    cases = rates.Cases.of(rows)
    return {name: cases.share(*defined) for name, defined in referral.definitions(rows).items()}


def _referral_rates(rows: pd.DataFrame) -> dict[str, float | None]:
    shares = _shares(rows)
    return {name: shares[name].value for name in (*comparison.REFERRAL, "referred")}


def _more_labels(visits: pd.DataFrame, sensitivity: float) -> int:
    """Returns how many to add of the most sparsely labelled kind, where the missed eyes are."""
    weights, heaviest = visits["weight"], visits["weight"].max()
    num_referable = weights[visits["truth"] >= records.REFERABLE_GRADE].sum() / heaviest
    needed = 1.96**2 * sensitivity * (1 - sensitivity) / STABLE_WITHIN**2
    more = np.sum(weights > heaviest / 2) * (needed / num_referable - 1)
    return max(0, math.ceil(more / 10) * 10)
