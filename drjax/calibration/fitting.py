"""Fits a grader's last layer and its referral threshold to a site's labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import threadpoolctl
from scipy import optimize, special
from sklearn import model_selection

from drjax import records
from drjax.calibration import checks
from drjax.engines.calibrated import Calibration
from drjax.evaluation import bootstrap, metrics
from drjax.screening import anchoring
from drjax.screening.decision import Decision, risk

UNCHANGED, ANCHOR = "unchanged", "anchor"
REFITS = PROBABILITIES, HEAD, POOLING = "probabilities", "head", "pooling"  # They change logits.
_NUM_FOLDS = 5
_MIN_GAIN = 0.01  # Of the mean of QWK and accuracy, for a further method to be worth taking
# Orthonormal ways to change the five logits. The first moves an eye along the grades, and few
# labels suffice to learn that. The others favour single grades, and are penalized far more.
_CONTRASTS = np.linalg.qr(np.vander(np.arange(-2.0, 3), increasing=True)).Q.T[1:]
_BIAS_PENALTIES = np.array([0.5, 3, 3, 3])  # These weigh against the summed log loss.
_KERNEL_PENALTIES, _SCALE_PENALTY = np.array([0.1, 0.7, 0.7, 0.7]), 4.0


class Sample(NamedTuple):
    """A site's labelled photographs, and what the present grader makes of them."""

    truth: np.ndarray  # Negative in a sample for anchoring, which needs no labels
    patients: np.ndarray  # Text. A photograph with none counts as a patient.
    visits: np.ndarray  # Text, as are the eyes. Either may be empty.
    eyes: np.ndarray
    weights: np.ndarray  # How many of the site's photographs each stands for
    grades: np.ndarray  # This and the next two are the grader's results before calibration.
    refers: np.ndarray
    retakes: np.ndarray
    logits: np.ndarray  # From here on, they are without dust and without any shift by anchoring.
    has_findings: np.ndarray  # Such as oedema, for which the grader refers at any threshold
    has_defect: np.ndarray  # It is then a retake, unless it is referred.
    embeddings: np.ndarray  # [N, E], what its head reads; E is 0 if the head cannot be changed.

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample._make(values[rows] for values in self)

    @property
    def is_referable(self) -> np.ndarray:
        return self.truth >= records.REFERABLE_GRADE

    def as_table(self) -> pd.DataFrame:
        """Returns the rows that `evaluation` scores."""
        outcomes = [records.REFER, records.RETAKE]
        columns = {
            "image": np.arange(len(self.truth)).astype(str),
            "patient": bootstrap.owners(self.patients).astype(str),
            "visit": self.visits,
            "eye": self.eyes,
            "truth": self.truth,
            "weight": self.weights,
            "grade": self.grades,
            "outcome": np.select([self.refers, self.retakes], outcomes, records.CLEAR),
        }
        return pd.DataFrame(columns)

    def unshifted(self, calibration: Calibration) -> np.ndarray:
        """Returns the calibrated probabilities, before any shift by anchoring."""
        return special.softmax(calibration.logits(self.logits, self.embeddings), 1)

    def decided(self, decision: Decision, unshifted: np.ndarray) -> Self:
        """Returns the sample with the grades and outcomes that those probabilities give."""
        shifted = np.where(self.has_findings[:, None], unshifted, decision.anchored(unshifted))
        refers = decision.refers(shifted) | self.has_findings
        return self.with_results(decision.grades(shifted), refers)

    def with_results(self, grades: np.ndarray, refers: np.ndarray) -> Self:
        return self._replace(grades=grades, refers=refers, retakes=self.has_defect & ~refers)

    def under(self, calibration: Calibration) -> Self:
        return self.decided(calibration.decision, self.unshifted(calibration))


class Candidate(NamedTuple):
    """A method's fit to all labels. Its threshold is not set yet."""

    calibration: Calibration
    held_out: np.ndarray  # Each label's probabilities, from a fit that has not seen its patient

    def take(self, rows: np.ndarray) -> "Candidate":
        return self._replace(held_out=self.held_out[rows])


def candidates(sample: Sample, present: Decision) -> list[Candidate]:
    """Returns the methods to try, with the one that is taken in doubt first.

    With features, the refit gained at every camera and number of labels. Without them it may lose.
    """
    held_out = np.zeros_like(sample.logits)
    for trained, held in folds(sample):
        held_out[held] = sample.take(held).unshifted(_refitted(sample.take(trained), present))
    refitted = Candidate(_refitted(sample, present), held_out)
    if sample.embeddings.size:
        return [refitted]
    unchanged = Calibration(present._replace(shift=0.0))
    return [Candidate(unchanged, sample.unshifted(unchanged)), refitted]


def choose(sample: Sample, tried: Sequence[Candidate]) -> int:
    """Returns the place of the best. To replace another, one must raise accuracy and QWK alike."""
    scores = []
    for calibration, held_out in tried:
        grades = calibration.decision.grades(held_out)
        found = metrics.weighted(sample.truth, grades, None, sample.weights[None])
        scores.append(np.r_[found["accuracy"], found["qwk"]])
    best = 0
    for place, own in enumerate(scores):
        gains = own - scores[best]
        if gains.min() > 0 and gains.mean() > _MIN_GAIN:
            best = place
    return best


def fit(sample: Sample, tried: Sequence[Candidate], sensitivity: float) -> Calibration:
    """Returns the best of the candidates, with its threshold."""
    calibration, held_out = chosen = tried[choose(sample, tried)]
    decision = with_threshold(sample, chosen, sensitivity)
    if calibration.method in REFITS:  # This site becomes the one that anchoring compares with.
        baseline = anchoring.baseline(_as_at_the_site(sample, held_out), decision)
        decision = decision._replace(anchor=baseline)
    return calibration._replace(decision=decision)


def with_threshold(sample: Sample, candidate: Candidate, sensitivity: float) -> Decision:
    """Sets the threshold for that share of the referable visits, which one photograph refers."""
    columns = {
        "risks": risk(candidate.held_out),
        "is_referable": sample.is_referable,
        "is_always_referred": sample.has_findings,
        "weights": sample.weights,
    }
    merges = dict.fromkeys(columns, "max") | {"weights": "min"}  # As `evaluate` has a visit's
    visits = pd.DataFrame(columns).groupby([bootstrap.owners(sample.patients), sample.visits])
    merged = {name: values.to_numpy() for name, values in visits.agg(merges).items()}
    threshold = checks.referral_threshold(sensitivity=sensitivity, **merged)
    return candidate.calibration.decision._replace(threshold=threshold)


def anchored(sample: Sample, present: Decision) -> Calibration | None:
    """Fits the one method that reads no label. Returns None if too few photographs look healthy."""
    probabilities = special.softmax(sample.logits, 1)
    decision = anchoring.anchor(probabilities[~sample.has_defect], present)
    return Calibration(decision, method=ANCHOR) if decision else None


def folds(sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the rows to fit on and to hold out: whole patients, the referable ones spread."""
    splitter = model_selection.StratifiedGroupKFold(_NUM_FOLDS, shuffle=True, random_state=0)
    return splitter.split(sample.truth, sample.is_referable, bootstrap.owners(sample.patients))


def _as_at_the_site(sample: Sample, probabilities: np.ndarray) -> np.ndarray:
    """Returns the gradable photographs' probabilities, repeated by their weights."""
    shares = sample.weights / sample.weights.max()
    times = np.ceil(shares / max(shares.min(), 0.01) - 0.5).astype(int)
    return probabilities.repeat(times * ~sample.has_defect, 0)


def _refitted(sample: Sample, present: Decision) -> Calibration:
    """Fits the scale, the biases and any embeddings' kernel, shrunk towards no change."""
    features = sample.embeddings.astype(float)
    mean, deviation = features.mean(0), (features.std(0) + 1e-3) * np.sqrt(features.shape[1])
    inputs = np.column_stack([np.ones(len(features)), (features - mean) / deviation])
    penalties = np.vstack([_BIAS_PENALTIES, np.tile(_KERNEL_PENALTIES, (len(mean), 1))])
    wanted = np.eye(records.NUM_GRADES)[sample.truth]
    counts = checks.effective_weights(sample.weights)[:, None]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        log_scale, terms = values[0], values[1:].reshape(penalties.shape)
        scaled = np.exp(log_scale) * sample.logits
        logs = special.log_softmax(scaled + inputs @ terms @ _CONTRASTS, 1)
        error = counts * (np.exp(logs) - wanted)
        penalty = _SCALE_PENALTY * log_scale**2 + np.sum(penalties * terms**2)
        of_scale = np.sum(error * scaled) + _SCALE_PENALTY * log_scale
        of_terms = inputs.T @ (error @ _CONTRASTS.T) + penalties * terms
        return penalty / 2 - np.sum(counts * wanted * logs), np.r_[of_scale, of_terms.ravel()]

    start, options = np.zeros(1 + penalties.size), {"maxiter": 200, "ftol": 1e-7}
    with threadpoolctl.threadpool_limits(1, "blas"):  # More threads only spin on so little work.
        values = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    terms = values[1:].reshape(penalties.shape) @ _CONTRASTS
    kernel = terms[1:] / deviation[:, None]
    return Calibration(
        decision=present._replace(rule="median", cuts=(), shift=0.0),
        scale=float(np.exp(values[0])),
        biases=(terms[0] - mean @ kernel).tolist(),
        kernel=kernel.tolist(),
        method=HEAD if len(kernel) else PROBABILITIES,
    )
