"""Scores under a resampling of whole patients, for paired intervals."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from drjax import records
from drjax.screening import decision

MIN_PATIENTS = 20  # With fewer, the intervals are too narrow.
_NUM_RESAMPLES, _AT_ONCE = 2000, 50
_GRADES = np.arange(records.NUM_GRADES)
_DISTANCES = (_GRADES[:, None] - _GRADES) ** 2


class Graded(NamedTuple):
    """A domain's labelled photographs, as one grader graded them."""

    truth: np.ndarray
    patients: np.ndarray  # Text. A photograph with none counts as a patient.
    grades: np.ndarray  # Negative where there is none
    probabilities: np.ndarray | None = None

    def scored(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The labels, grades and probabilities of the photographs that have a grade."""
        used = self.grades >= 0
        probabilities = None if self.probabilities is None else self.probabilities[used]
        return self.truth[used], self.grades[used], probabilities


def owners(patients: np.ndarray) -> np.ndarray:
    """Numbers the patients from 0."""
    keys = [patient or number for number, patient in enumerate(patients)]
    return pd.factorize(pd.Series(keys, dtype=object))[0]


def scores(graded: Graded, seed: int = 0) -> dict[str, np.ndarray]:
    """Each score as observed, and then in each resample; NaN where it is undefined.

    The resamples follow from the patients and the seed, so two graders' scores are paired.
    """
    scored, used = graded.scored(), graded.grades >= 0
    return resample(graded.patients, lambda times: weighted(*scored, times[:, used]), seed)


def referrals(graded: Graded, refers: np.ndarray) -> dict[str, np.ndarray]:
    """The sensitivity, the specificity and the share referred, resampled as in `scores`."""
    sick = graded.truth >= records.REFERABLE_GRADE

    @np.errstate(divide="ignore", invalid="ignore")
    def rates(times: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "sensitivity": times @ (sick & refers) / (times @ sick),
            "specificity": times @ (~sick & ~refers) / (times @ ~sick),
            "referred": times @ refers / times.sum(1),
        }

    return resample(graded.patients, rates)


def resample(
    patients: np.ndarray, function: Callable[[np.ndarray], dict[str, np.ndarray]], seed: int = 0
) -> dict[str, np.ndarray]:
    """`function` gets how often each of the rows counts, [R, N], and gives scores [R]."""
    owner = owners(patients)
    count = len(np.unique(owner))
    parts = [function(np.ones((1, len(owner))))]
    random = np.random.default_rng(seed)
    for _ in range(_NUM_RESAMPLES // _AT_ONCE):
        draws = random.integers(max(count, 1), size=(_AT_ONCE, count))
        times = np.array([np.bincount(draw, minlength=count) for draw in draws], float)
        parts.append(function(times[:, owner]))
    samples = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if count < MIN_PATIENTS:
        for values in samples.values():
            values[1:] = np.nan
    return samples


def over_seeds(values: np.ndarray) -> np.ndarray:
    """The mean of several seeds' `scores` [seeds, 1 + R], whose resamples also draw new seeds.

    Drawing among three seeds would understate their spread by far. So each resample gets an error
    of their mean from Student's t, which knows how little so few seeds show.
    """
    mean, count = values.mean(0), len(values)
    if count > 1:
        shares = np.random.default_rng(0).permutation(len(mean) - 1) + 0.5
        draws = special.stdtrit(count - 1, shares / len(shares))
        mean[1:] += draws * values[:, 0].std(ddof=1) / np.sqrt(count)
    return mean


def interval(values: np.ndarray) -> dict[str, float | None]:
    """The observed `value`, and the `low` and `high` ends of its 95% interval, from `scores`."""
    resampled = values[1:][np.isfinite(values[1:])]
    ends = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else [np.nan] * 2
    pairs = zip(("value", "low", "high"), (values[0], *ends), strict=True)
    return {key: float(value) if np.isfinite(value) else None for key, value in pairs}


@np.errstate(divide="ignore", invalid="ignore")
def weighted(
    truth: np.ndarray, grades: np.ndarray, probabilities: np.ndarray | None, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """The scores of `metrics` with each photograph counted `weights` [R, N] times."""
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
        return of_grades | {
            name: np.full(len(weights), np.nan) for name in ("auc", "referable_auc")
        }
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
    """The share of pairs in which the `high` photograph has the greater risk; a tie is half."""
    order = np.flatnonzero(low)[np.argsort(risk[low])]
    below = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    first = np.searchsorted(risk[order], risk[high], "left")
    last = np.searchsorted(risk[order], risk[high], "right")
    high_weights = weights[:, high]
    return (high_weights * (below[:, first] + below[:, last])).sum(1) / (
        2 * high_weights.sum(1) * below[:, -1]
    )
