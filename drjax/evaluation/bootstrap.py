"""Scores under a resampling of whole patients, for paired intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from drjax.evaluation import metrics

MIN_PATIENTS = 20  # With fewer, the intervals are too narrow.
_NUM_RESAMPLES, _AT_ONCE = 2000, 50


class Graded(NamedTuple):
    """A domain's labelled photographs, as one grader graded them."""

    truth: np.ndarray
    patients: np.ndarray  # Text. A photograph with none counts as a patient.
    grades: np.ndarray  # Negative where there is none
    probabilities: np.ndarray | None = None
    weights: np.ndarray | float = 1.0  # How many photographs each stands for

    def scored(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Returns the labels, grades and probabilities of the photographs that have a grade."""
        used = self.grades >= 0
        probabilities = None if self.probabilities is None else self.probabilities[used]
        return self.truth[used], self.grades[used], probabilities


def owners(patients: np.ndarray) -> np.ndarray:
    """Numbers the patients from 0."""
    keys = [patient or number for number, patient in enumerate(patients)]
    return pd.factorize(pd.Series(keys, dtype=object))[0]


def scores(graded: Graded, seed: int = 0) -> dict[str, np.ndarray]:
    """Returns each score as observed, and then in each resample; NaN where it is undefined.

    The resamples follow from the patients and the seed, so two graders' scores are paired.
    """
    scored, used = graded.scored(), graded.grades >= 0

    def weighted(times: np.ndarray) -> dict[str, np.ndarray]:
        return metrics.weighted(*scored, (times * graded.weights)[:, used])

    return resample(graded.patients, weighted, seed)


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
    """Returns the mean of seeds' `scores` [seeds, 1 + R], whose resamples also draw new seeds.

    Drawing among three seeds would understate their spread by far. So each resample gets an error
    of their mean from Student's t, which knows how little so few seeds show. Its tails are long,
    so the error is added on Fisher's z scale, on which no score leaves its possible range.
    """
    mean, count = values.mean(0), len(values)
    if count > 1:
        shares = np.random.default_rng(0).permutation(len(mean) - 1) + 0.5
        draws = special.stdtrit(count - 1, shares / len(shares))
        # Only a difference in QWK can be beyond 1.
        limit = 1.0 if np.abs(np.nan_to_num(mean)).max() <= 1 else 2.0
        scaled = np.clip(mean / limit, -1 + 1e-6, 1 - 1e-6)
        error = values[:, 0].std(ddof=1) / np.sqrt(count) / limit / (1 - scaled[0] ** 2)
        mean[1:] = limit * np.tanh(np.arctanh(scaled[1:]) + draws * error)
    return mean


def interval(values: np.ndarray) -> dict[str, float | None]:
    """Returns the observed `value` of `scores`, and the `low` and `high` of its 95% interval.

    Where the resamples do not vary, as when no grade is wrong, they show nothing of the
    uncertainty, and there is no interval.
    """
    resampled = values[1:][np.isfinite(values[1:])]
    ends = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else [np.nan] * 2
    if ends[1] - ends[0] < 1e-9:
        ends = [np.nan] * 2
    pairs = zip(("value", "low", "high"), (values[0], *ends), strict=True)
    return {key: float(value) if np.isfinite(value) else None for key, value in pairs}
