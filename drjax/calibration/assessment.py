"""Whether a site's labels will do, and what calibrating on them gives for patients held out."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from drjax import errors
from drjax.calibration import fitting
from drjax.engines import calibrated
from drjax.engines.calibrated import Calibration
from drjax.evaluation import bootstrap, comparison, rates, referral
from drjax.screening import anchoring
from drjax.screening.decision import Decision, expected_grade

TITLES = {
    "qwk": "QWK",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "referred": "Referral rate",
}
MIN_LABELS, MIN_OF_A_SIDE = 30, 10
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
    sample: fitting.Sample, present: Decision, sensitivity: float
) -> tuple[Calibration, dict[str, Any]]:
    """Returns the fit to all labels, and the scores of the whole procedure on patients held out."""
    require_enough(sample, sensitivity)
    grades, refers = np.zeros_like(sample.truth), np.zeros(len(sample.truth), bool)
    others = {wanted: refers.copy() for wanted in _OTHER_SENSITIVITIES}
    for trained, held in fitting.folds(sample):
        known, new = sample.take(trained), sample.take(held)
        fitted = fitting.fit(known, present, sensitivity)
        regraded, risks = new.under(fitted), known.risks(fitted)
        grades[held], refers[held] = regraded.grades, regraded.refers
        for wanted, flags in others.items():
            flags[held] = new.under(fitting.with_threshold(fitted, known, risks, wanted)).refers
    before, after = sample.as_table(), sample._replace(grades=grades, refers=refers).as_table()
    fit = fitting.fit(sample, present, sensitivity)
    scores: dict[str, Any] = {
        "count": len(grades),
        "patients": len(set(bootstrap.owners(sample.patients))),
        "referable": int(sample.is_referable.sum()),
        "weighted": bool(np.ptp(sample.weights)),
        "wanted_sensitivity": sensitivity,
        "before": _scores(before),
        "after": _scores(after),
        "change": comparison.differences(after, before, TITLES),
        "other_sensitivities": [
            {"wanted": wanted, **_referral_rates(sample._replace(refers=flags).as_table())}
            for wanted, flags in others.items()
        ],
        "more_labels": _more_labels(sample, sensitivity),
        "way": fit.method,
        "sets_threshold": fit.sets_threshold,
    }
    reached = {name: scores["after"][name]["value"] for name in comparison.REFERRAL}
    origin = {"site": {"way": fit.method, "count": len(grades), **reached}}
    return fit._replace(origin=origin), scores


def anchor(sample: fitting.Sample, present: Decision) -> tuple[Calibration, dict[str, Any]]:
    """Returns the fit that needs no labels, and how it moves the unshifted grader's grades."""
    count, fit = int(np.sum(~sample.has_defect)), fitting.anchored(sample, present)
    errors.require(
        count >= MIN_TO_ANCHOR,
        f"{count} photographs are gradable, and anchoring needs {MIN_TO_ANCHOR}; add more",
    )
    if fit is None:
        raise errors.DrjaxError(
            f"fewer than {anchoring.MIN_PHOTOGRAPHS} gradable photographs have grade 0 or 1, so "
            "the camera's healthy eyes are not known; add more, or calibrate with --labels"
        )
    before, after = sample.under(Calibration(present._replace(shift=0.0))), sample.under(fit)
    facts = {"count": count, "shift": fit.decision.shift}
    return fit._replace(origin={calibrated.ANCHORED: facts}), facts | {
        "referred": int(before.refers.sum()),
        "newly_referred": int(np.sum(after.refers & ~before.refers)),
        "changes": comparison.changes(after.grades, before.grades),
        "way": fit.method,
    }


def _scores(rows: pd.DataFrame) -> dict[str, Any]:
    """Returns each score's `value` and its interval's ends. A share also has its counts."""
    cases, defined = rates.Cases.of(rows), referral.definitions(rows)
    shares = {name: cases.share(*defined[name])._asdict() for name in TITLES if name in defined}
    return {"qwk": bootstrap.interval(comparison.resampled(rows)["qwk"]), **shares}


def _referral_rates(rows: pd.DataFrame) -> dict[str, float | None]:
    cases, defined = rates.Cases.of(rows), referral.definitions(rows)
    return {name: cases.share(*defined[name]).value for name in (*comparison.REFERRAL, "referred")}


def _more_labels(sample: fitting.Sample, sensitivity: float) -> int:
    """Returns how many to add of the most sparsely labelled kind, where the missed eyes are."""
    heaviest = sample.weights.max()
    num_referable = sample.weights[sample.is_referable].sum() / heaviest
    needed = 1.96**2 * sensitivity * (1 - sensitivity) / STABLE_WITHIN**2
    more = np.sum(sample.weights > heaviest / 2) * (needed / num_referable - 1)
    return max(0, math.ceil(more / 10) * 10)
