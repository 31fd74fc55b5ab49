"""Whether a site's labels will do, and what calibrating on them gives for patients held out."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from drjax import errors
from drjax.calibration import fitting, thresholds
from drjax.evaluation import bootstrap, comparison, rates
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
MIN_TO_ANCHOR = 30  # Sound photographs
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


def assess(sample: fitting.Sample, present: Decision, sensitivity: float) -> dict[str, Any]:
    """Scores the whole of `fitting.fit`, its choice included, on patients held out."""
    grades, refers = np.zeros_like(sample.truth), np.zeros(len(sample.truth), bool)
    others = {wanted: sample.has_findings.copy() for wanted in _OTHER_SENSITIVITIES}
    for trained, held in fitting.folds(sample):
        known, new = sample.take(trained), sample.take(held)
        fitted = fitting.fit(known, present, sensitivity)
        grades[held], refers[held] = fitted.grades(new), fitted.refers(new)
        risks = fitted.risks(known)
        for wanted, flags in others.items():
            level = thresholds.for_sensitivity(risks, known.is_referable, known.weights, wanted)
            decision = fitted.decision._replace(threshold=level)
            flags[held] = fitted._replace(decision=decision).refers(new)
    return {
        "count": len(grades),
        "patients": len(set(bootstrap.owners(sample.patients))),
        "referable": int(sample.is_referable.sum()),
        "weighted": bool(np.ptp(sample.weights)),
        "wanted_sensitivity": sensitivity,
        **_before_and_after(sample, grades, refers),
        "other_sensitivities": [
            {"wanted": wanted, **{x: y.share().value for x, y in _rates(sample, flags).items()}}
            for wanted, flags in others.items()
        ],
        "more_labels": _more_labels(sample, sensitivity),
    }


def anchor(sample: fitting.Sample, present: Decision) -> tuple[fitting.Fit, dict[str, Any]]:
    """The fit that needs no labels, and how it moves the grades of the grader without a shift."""
    count, fit = int(np.sum(~sample.has_defect)), fitting.anchored(sample, present)
    errors.require(
        count >= MIN_TO_ANCHOR,
        f"{count} photographs are sound and graded, and anchoring needs {MIN_TO_ANCHOR}; add more",
    )
    if fit is None:
        raise errors.DrjaxError(
            f"fewer than {anchoring.MIN_PHOTOGRAPHS} sound photographs have grade 0 or 1, so the "
            "camera's healthy eyes are not known; add more, or calibrate with --labels"
        )
    plain = fit._replace(decision=present._replace(shift=0.0))
    was_referred, before = plain.refers(sample), plain.grades(sample)
    return fit, {
        "count": count,
        "shift": fit.decision.shift,
        "referred": int(was_referred.sum()),
        "newly_referred": int(np.sum(fit.refers(sample) & ~was_referred)),
        "changes": comparison.changes(fit.grades(sample), before),
    }


class _Rate(NamedTuple):
    cases: rates.Cases
    is_hit: np.ndarray

    def share(self) -> rates.Share:
        return self.cases.share(self.is_hit)


def _rates(sample: fitting.Sample, refers: np.ndarray) -> dict[str, _Rate]:
    """As in `drjax evaluate`, a retake is neither right nor wrong."""
    everyone, has_result = _everyone(sample), refers | ~sample.has_defect
    return {
        "sensitivity": _Rate(everyone._replace(among=sample.is_referable & has_result), refers),
        "specificity": _Rate(everyone._replace(among=~sample.is_referable & has_result), ~refers),
        "referred": _Rate(everyone, refers),
    }


def _everyone(sample: fitting.Sample) -> rates.Cases:
    owners = bootstrap.owners(sample.patients)
    return rates.Cases(owners, sample.weights, np.ones(len(owners), bool))


def _before_and_after(
    sample: fitting.Sample, grades: np.ndarray, refers: np.ndarray
) -> dict[str, dict[str, Any]]:
    """For each score, its `value` and its interval's ends. A share also has its counts."""
    sides = {"before": (sample.grades, sample.refers), "after": (grades, refers)}
    kappas, shares, scores = {}, {}, {}
    for side, (given, referred) in sides.items():
        graded = bootstrap.Graded(sample.truth, sample.patients, given, weights=sample.weights)
        kappas[side] = bootstrap.scores(graded)["qwk"]
        accuracy = _Rate(_everyone(sample), given == sample.truth)
        shares[side] = {"accuracy": accuracy, **_rates(sample, referred)}
        scores[side] = {"qwk": bootstrap.interval(kappas[side])}
        scores[side] |= {name: x.share()._asdict() for name, x in shares[side].items()}
    change = {"qwk": bootstrap.interval(kappas["after"] - kappas["before"])}
    for name, after in shares["after"].items():
        before = shares["before"][name]
        both = after.cases._replace(among=after.cases.among & before.cases.among)
        change[name] = both.difference(after.is_hit, before.is_hit)
    return scores | {"change": change}


def _more_labels(sample: fitting.Sample, sensitivity: float) -> int:
    """Of the kind that is labelled most sparsely, as the missed eyes are among those."""
    heaviest = sample.weights.max()
    num_referable = sample.weights[sample.is_referable].sum() / heaviest
    needed = 1.96**2 * sensitivity * (1 - sensitivity) / SETTLED_WITHIN**2
    more = np.sum(sample.weights > heaviest / 2) * (needed / num_referable - 1)
    return max(0, math.ceil(more / 10) * 10)
