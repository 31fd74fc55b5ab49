"""Whether a site's labels will do, and what calibrating on them gives for patients held out."""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from drjax import errors, records
from drjax.evaluation import bootstrap
from drjax.screening.decision import Decision, expected_grade, risk
from drjax.sites import fitting

TITLES = {
    "qwk": "QWK",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "referred": "Referral rate",
}
MIN_LABELS, MIN_OF_A_SIDE = 30, 10
SETTLED_WITHIN = 0.05  # Half the width of the sensitivity's 95% interval
_CHANCE = 0.002  # That unrelated labels pass for related
_OTHER_SENSITIVITIES = 0.8, 0.85, 0.9, 0.95


def require_enough(sample: fitting.Sample, sensitivity: float) -> None:
    count, num_patients = len(sample.truth), len(set(bootstrap.owners(sample.patients)))
    errors.require(
        count >= MIN_LABELS and num_patients >= bootstrap.MIN_PATIENTS,
        f"{count} photographs of {num_patients} patients have a label and a grade; calibration "
        f"needs {MIN_LABELS} of {bootstrap.MIN_PATIENTS} patients, and 100 are better",
    )
    referable = int(np.sum(sample.truth >= records.REFERABLE_GRADE))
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


def assess(sample: fitting.Sample, present: Decision, sensitivity: float) -> dict[str, Any]:
    """Scores the whole of `fitting.fit`, its choice included, on patients held out."""
    is_referable = sample.truth >= records.REFERABLE_GRADE
    grades, refers = np.zeros_like(sample.truth), np.zeros(len(sample.truth), bool)
    others = {wanted: sample.has_oedema.copy() for wanted in _OTHER_SENSITIVITIES}
    for trained, held in fitting.folds(sample):
        fitted = fitting.fit(sample.take(trained), present, sensitivity)
        grades[held], refers[held] = (
            fitted.grades(sample.take(held)),
            fitted.refers(sample.take(held)),
        )
        risks = risk(fitted.probabilities(sample))
        for wanted, flags in others.items():
            flags[held] |= grades[held] >= records.REFERABLE_GRADE
            level = fitting.threshold(risks[trained], is_referable[trained], wanted)
            flags[held] |= risks[held] >= level
    before, after = _scores(sample, sample.grades, sample.refers), _scores(sample, grades, refers)
    needed = 1.96**2 * sensitivity * (1 - sensitivity) / SETTLED_WITHIN**2 / is_referable.mean()
    return {
        "count": len(grades),
        "patients": len(set(bootstrap.owners(sample.patients))),
        "referable": int(is_referable.sum()),
        "wanted_sensitivity": sensitivity,
        "before": {name: bootstrap.interval(before[name]) for name in TITLES},
        "after": {name: bootstrap.interval(after[name]) for name in TITLES},
        "change": {name: bootstrap.interval(after[name] - before[name]) for name in TITLES},
        "other_sensitivities": [
            {
                "wanted": wanted,
                "sensitivity": float(flags[is_referable].mean()),
                "specificity": float(1 - flags[~is_referable].mean()),
                "referred": float(flags.mean()),
            }
            for wanted, flags in others.items()
        ],
        "more_labels": max(0, math.ceil((needed - len(grades)) / 10) * 10),
    }


def _scores(
    sample: fitting.Sample, grades: np.ndarray, refers: np.ndarray
) -> dict[str, np.ndarray]:
    graded = bootstrap.Graded(sample.truth, sample.patients, grades)
    return bootstrap.scores(graded) | bootstrap.referrals(graded, refers)
