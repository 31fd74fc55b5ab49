"""The ways to fit a grader to a site, and the choice among them by cross-validation."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from drjax import records
from drjax.evaluation import bootstrap
from drjax.screening.decision import Decision, expected_grade, risk

UNCHANGED, PROBABILITIES, CUTS, HEAD = "unchanged", "probabilities", "cuts", "head"
MIN_FOR_HEAD = 400  # Labels. With 100, a new head loses sensitivity.
_NUM_FOLDS = 5
_BIAS_PENALTY, _SCALE_PENALTY, _HEAD_PENALTY = 0.5, 4.0, 300.0  # Against the summed log loss
_MIN_GAIN = 0.01  # Of the mean of QWK and accuracy, for any change to be worth making
_MIN_BEYOND_A_CUT = 3
_CLOSE_SENSITIVITY = 0.02


class Sample(NamedTuple):
    """A site's labelled photographs, and what the present grader makes of them."""

    truth: np.ndarray
    patients: np.ndarray  # Text. A photograph with none counts as a patient.
    logits: np.ndarray
    grades: np.ndarray
    refers: np.ndarray
    has_oedema: np.ndarray  # By the grader, which then refers at any threshold
    embeddings: np.ndarray  # [N, E], what its head reads; E is 0 if the head cannot be changed.

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(values[rows] for values in self))


class Fit(NamedTuple):
    """The new logits are `scale * logits + biases + embeddings @ kernel`."""

    way: str
    decision: Decision
    scale: float = 1.0
    biases: np.ndarray = np.zeros(records.NUM_GRADES)
    kernel: np.ndarray | None = None
    sets_threshold: bool = False

    def probabilities(self, sample: Sample) -> np.ndarray:
        logits = self.scale * sample.logits + self.biases
        if self.kernel is not None:
            logits += sample.embeddings @ self.kernel
        return special.softmax(logits, 1)

    def grades(self, sample: Sample) -> np.ndarray:
        return self.decision.grades(self.probabilities(sample))

    def refers(self, sample: Sample) -> np.ndarray:
        return self.decision.refers(self.probabilities(sample)) | sample.has_oedema


def fit(sample: Sample, present: Decision, sensitivity: float) -> Fit:
    """Chooses a way by cross-validation, fits it to all labels, and sets the threshold."""
    ways = [UNCHANGED, PROBABILITIES, CUTS]
    if sample.embeddings.size and len(sample.truth) >= MIN_FOR_HEAD:
        ways.append(HEAD)
    grades = {way: np.zeros_like(sample.truth) for way in ways}
    risks = {way: np.zeros(len(sample.truth)) for way in ways}
    for trained, held in folds(sample):
        for way, fitted in _fit_each(sample.take(trained), present, ways).items():
            grades[way][held] = fitted.grades(sample.take(held))
            risks[way][held] = risk(fitted.probabilities(sample.take(held)))
    merits = {way: _merit(sample.truth, grades[way]) for way in ways}
    merits[UNCHANGED] += _MIN_GAIN
    way = max(ways, key=merits.__getitem__)
    chosen = _fit_each(sample, present, [way])[way]
    is_referable = sample.truth >= records.REFERABLE_GRADE
    reached = chosen.decision.refers(chosen.probabilities(sample))[is_referable].mean()
    if way == UNCHANGED and abs(reached - sensitivity) <= _CLOSE_SENSITIVITY:
        return chosen
    # A head fits its own labels too well to set a threshold by.
    seen = risks[way] if way == HEAD else risk(chosen.probabilities(sample))
    level = threshold(seen, is_referable, sensitivity)
    return chosen._replace(decision=chosen.decision._replace(threshold=level), sets_threshold=True)


def threshold(risks: np.ndarray, is_referable: np.ndarray, sensitivity: float) -> float:
    """Of n referable eyes' risks, the k-th highest is reached by k of n + 1 new ones.

    The threshold then goes down to every further referable eye that costs no specificity.
    """
    referable, others = np.sort(risks[is_referable]), risks[~is_referable]
    needed = min(math.ceil(round(sensitivity * (len(referable) + 1), 6)), len(referable))
    next_other = others[others < referable[-needed]].max(initial=-1)
    return float(referable[referable > next_other][0]) * (1 - 1e-5)  # So rounding loses no tie


def folds(sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows to fit on and to hold out. Whole patients are dealt out in order of their grade."""
    owner = bootstrap.owners(sample.patients)
    worst = np.zeros(owner.max() + 1)
    np.maximum.at(worst, owner, sample.truth)
    order = np.argsort(worst + np.random.default_rng(0).random(len(worst)))
    fold = (np.argsort(order) % _NUM_FOLDS)[owner]
    for number in range(_NUM_FOLDS):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def _fit_each(sample: Sample, present: Decision, ways: list[str]) -> dict[str, Fit]:
    fits = {UNCHANGED: Fit(UNCHANGED, present)}
    median = present._replace(rule="median", cuts=())
    fits[PROBABILITIES] = shifted = Fit(PROBABILITIES, median, *_logistic(sample, False))
    cuts = _cuts(expected_grade(shifted.probabilities(sample)), sample.truth)
    fits[CUTS] = shifted._replace(way=CUTS, decision=present._replace(rule="cuts", cuts=cuts))
    if HEAD in ways:
        fits[HEAD] = Fit(HEAD, median, *_logistic(sample, True))
    return {way: fits[way] for way in ways}


def _logistic(sample: Sample, with_head: bool) -> tuple[float, np.ndarray, np.ndarray | None]:
    """The scale, the biases and maybe the kernel that fit best, each shrunk towards no change."""
    count, size = len(sample.truth), records.NUM_GRADES
    embeddings = sample.embeddings[:, : None if with_head else 0].astype(float)
    mean, deviation = embeddings.mean(0), embeddings.std(0) + 1e-3
    inputs = np.column_stack([np.ones(count), (embeddings - mean) / deviation])
    penalties = np.r_[_BIAS_PENALTY, np.full(len(mean), _HEAD_PENALTY)][:, None]
    wanted = np.eye(size)[sample.truth]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        log_scale, weights = values[0], values[1:].reshape(-1, size)
        scaled = np.exp(log_scale) * sample.logits
        logs = special.log_softmax(scaled + inputs @ weights, 1)
        error = np.exp(logs) - wanted
        penalty = _SCALE_PENALTY * log_scale**2 + np.sum(penalties * weights**2)
        of_scale = np.sum(error * scaled) + _SCALE_PENALTY * log_scale
        of_weights = inputs.T @ error + penalties * weights
        return penalty / 2 - np.sum(wanted * logs), np.r_[of_scale, of_weights.ravel()]

    values = _minimize(loss, 1 + inputs.shape[1] * size)
    weights = values[1:].reshape(-1, size)
    kernel = weights[1:] / deviation[:, None]
    return float(np.exp(values[0])), weights[0] - mean @ kernel, kernel if with_head else None


def _minimize(loss: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int) -> np.ndarray:
    options = {"maxiter": 60}
    return optimize.minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options).x


def _cuts(expected: np.ndarray, truth: np.ndarray) -> list[float]:
    """Cut points that give each grade as often as the labels do.

    Where too few labels lie on one side, the cut is halfway between the grades, so that a grade
    which the sample happens to lack can still be given.
    """
    cuts = []
    for grade in range(1, records.NUM_GRADES):
        below = int(np.sum(truth < grade))
        is_known = min(below, len(truth) - below) >= _MIN_BEYOND_A_CUT
        cuts.append(np.sort(expected)[below - 1 : below + 1].mean() if is_known else grade - 0.5)
    return np.maximum.accumulate(cuts).tolist()


def _merit(truth: np.ndarray, grades: np.ndarray) -> float:
    return float(bootstrap.weighted(truth, grades, None, np.ones((1, len(truth))))["mean"][0])
