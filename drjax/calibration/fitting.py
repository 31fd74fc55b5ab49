"""The ways to fit a grader to a site, and the choice among them by cross-validation."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn import model_selection

from drjax import records
from drjax.calibration import thresholds
from drjax.evaluation import bootstrap, metrics
from drjax.screening import anchoring
from drjax.screening.decision import Decision, expected_grade, risk

UNCHANGED, ANCHOR = "unchanged", "anchor"
REFITS = PROBABILITIES, CUTS, HEAD = "probabilities", "cuts", "head"  # The ways that change logits
MIN_FOR_HEAD = 400  # Labels. With 100, a new head loses sensitivity.
_NUM_FOLDS = 5
_BIAS_PENALTY, _SCALE_PENALTY, _HEAD_PENALTY = 0.5, 4.0, 300.0  # Against the summed log loss
_MIN_GAIN = 0.01  # Of the mean of QWK and accuracy, for any change to be worth making
_MIN_BEYOND_A_CUT = 3
_CLOSE_SENSITIVITY = 0.02


class Sample(NamedTuple):
    """A site's labelled photographs, and what the present grader makes of them."""

    truth: np.ndarray  # Negative in a sample for anchoring, which needs no labels
    patients: np.ndarray  # Text. A photograph with none counts as a patient.
    weights: np.ndarray  # How many of the site's photographs each stands for
    logits: np.ndarray  # Without any shift by anchoring
    grades: np.ndarray
    refers: np.ndarray
    has_findings: np.ndarray  # Such as oedema, for which the grader refers at any threshold
    has_defect: np.ndarray  # It is then a retake, unless it is referred.
    embeddings: np.ndarray  # [N, E], what its head reads; E is 0 if the head cannot be changed.

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(values[rows] for values in self))

    @property
    def is_referable(self) -> np.ndarray:
        return self.truth >= records.REFERABLE_GRADE

    @property
    def worth(self) -> float:
        """The number of equally weighted labels that would tell as much (Kish)."""
        return float(self.weights.sum() ** 2 / np.sum(self.weights**2))


class Fit(NamedTuple):
    """The new logits are `scale * logits + biases + embeddings @ kernel`."""

    way: str
    decision: Decision
    scale: float = 1.0
    biases: np.ndarray = np.zeros(records.NUM_GRADES)
    kernel: np.ndarray | None = None
    sets_threshold: bool = False

    def unshifted(self, sample: Sample) -> np.ndarray:
        logits = self.scale * sample.logits + self.biases
        if self.kernel is not None:
            logits += sample.embeddings @ self.kernel
        return special.softmax(logits, 1)

    def probabilities(self, sample: Sample) -> np.ndarray:
        unshifted = self.unshifted(sample)
        return np.where(sample.has_findings[:, None], unshifted, self.decision.anchored(unshifted))

    def risks(self, sample: Sample) -> np.ndarray:
        """What a threshold meets. An eye is referred if it reaches it before or after the shift."""
        unshifted = self.unshifted(sample)
        shifted = self.decision._replace(threshold=None).anchored(unshifted)
        return np.maximum(risk(unshifted), risk(shifted))

    def grades(self, sample: Sample) -> np.ndarray:
        return self.decision.grades(self.probabilities(sample))

    def refers(self, sample: Sample) -> np.ndarray:
        return self.decision.refers(self.probabilities(sample)) | sample.has_findings


Way = Callable[[Sample, Decision], Fit]  # From labels and the present decision


def fit(sample: Sample, present: Decision, sensitivity: float) -> Fit:
    """Chooses a way by cross-validation, fits it to all labels, and sets the threshold."""
    ways, parts = _ways(sample), list(folds(sample))
    merits, held_out_risks = {}, {}
    for name, way in ways.items():
        grades, risks = np.zeros_like(sample.truth), np.zeros(len(sample.truth))
        for trained, held in parts:
            fitted = way(sample.take(trained), present)
            grades[held] = fitted.grades(sample.take(held))
            risks[held] = fitted.risks(sample.take(held))
        merits[name], held_out_risks[name] = _merit(sample, grades), risks
    merits[UNCHANGED] += _MIN_GAIN
    best = max(merits, key=merits.__getitem__)
    chosen = ways[best](sample, present)
    if best in REFITS:  # This site becomes the one that a later anchoring compares with.
        level = anchoring.level(_as_at_the_site(sample, chosen), chosen.decision)
        chosen = chosen._replace(decision=chosen.decision._replace(anchor=level))
    if best == UNCHANGED and _is_close(sample, chosen, sensitivity):
        return chosen
    # A head fits its own labels too well to set a threshold by.
    risks = held_out_risks[HEAD] if best == HEAD else chosen.risks(sample)
    lowest = thresholds.for_sensitivity(risks, sample.is_referable, sample.weights, sensitivity)
    return chosen._replace(decision=chosen.decision._replace(threshold=lowest), sets_threshold=True)


def anchored(sample: Sample, present: Decision) -> Fit | None:
    """The one way that reads no label. None if too few photographs look healthy."""
    unchanged = Fit(UNCHANGED, present)
    if anchoring.level(unchanged.unshifted(sample)[~sample.has_defect], present) is None:
        return None
    return Fit(ANCHOR, anchoring.anchor(_as_at_the_site(sample, unchanged), present) or present)


def folds(sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows to fit on and to hold out: whole patients, with the referable ones spread evenly."""
    splitter = model_selection.StratifiedGroupKFold(_NUM_FOLDS, shuffle=True, random_state=0)
    return splitter.split(sample.truth, sample.is_referable, bootstrap.owners(sample.patients))


def _ways(sample: Sample) -> dict[str, Way]:
    ways: dict[str, Way] = {UNCHANGED: _unchanged, ANCHOR: _anchor}
    ways |= {PROBABILITIES: _probabilities, CUTS: _cuts}
    if sample.embeddings.size and round(sample.worth) >= MIN_FOR_HEAD:
        ways[HEAD] = _head
    return ways


def _unchanged(sample: Sample, present: Decision) -> Fit:
    return Fit(UNCHANGED, present)


def _anchor(sample: Sample, present: Decision) -> Fit:
    return anchored(sample, present) or Fit(UNCHANGED, present)


def _as_at_the_site(sample: Sample, fitted: Fit) -> np.ndarray:
    """The sound photographs' unshifted probabilities, each about as often as its weight says."""
    shares = sample.weights / sample.weights.max()
    times = np.ceil(shares / max(shares.min(), 0.01) - 0.5).astype(int)
    return fitted.unshifted(sample).repeat(times * ~sample.has_defect, 0)


def _probabilities(sample: Sample, present: Decision) -> Fit:
    scale, biases, _ = _logistic(sample, np.zeros((len(sample.truth), 0)))
    return Fit(PROBABILITIES, present._replace(rule="median", cuts=(), shift=0.0), scale, biases)


def _cuts(sample: Sample, present: Decision) -> Fit:
    """Those probabilities, and cut points that give each grade as often as the labels do.

    Where too few labels lie on one side, the cut is halfway between the grades, so that a grade
    which the sample happens to lack can still be given.
    """
    refitted = _probabilities(sample, present)
    expected = expected_grade(refitted.probabilities(sample))
    order = np.argsort(expected)
    middles = sample.weights[order].cumsum() - sample.weights[order] / 2
    cuts = []
    for grade in range(1, records.NUM_GRADES):
        is_below = sample.truth < grade
        if min(is_below.sum(), (~is_below).sum()) < _MIN_BEYOND_A_CUT:
            cuts.append(grade - 0.5)
        else:
            cuts.append(np.interp(sample.weights[is_below].sum(), middles, expected[order]))
    rising = np.maximum.accumulate(cuts).tolist()
    return refitted._replace(
        way=CUTS, decision=refitted.decision._replace(rule="cuts", cuts=rising)
    )


def _head(sample: Sample, present: Decision) -> Fit:
    median = present._replace(rule="median", cuts=(), shift=0.0)
    return Fit(HEAD, median, *_logistic(sample, sample.embeddings.astype(float)))


def _logistic(sample: Sample, features: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The scale, the biases and the features' kernel that fit best, shrunk towards no change."""
    count, size = len(sample.truth), records.NUM_GRADES
    mean, deviation = features.mean(0), features.std(0) + 1e-3
    inputs = np.column_stack([np.ones(count), (features - mean) / deviation])
    penalties = np.r_[_BIAS_PENALTY, np.full(len(mean), _HEAD_PENALTY)][:, None]
    wanted = np.eye(size)[sample.truth]
    # Together the labels outweigh the penalties by what they are worth, whatever they stand for.
    counts = (sample.weights * sample.worth / sample.weights.sum())[:, None]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        log_scale, terms = values[0], values[1:].reshape(-1, size)
        scaled = np.exp(log_scale) * sample.logits
        logs = special.log_softmax(scaled + inputs @ terms, 1)
        error = counts * (np.exp(logs) - wanted)
        penalty = _SCALE_PENALTY * log_scale**2 + np.sum(penalties * terms**2)
        of_scale = np.sum(error * scaled) + _SCALE_PENALTY * log_scale
        of_terms = inputs.T @ error + penalties * terms
        return penalty / 2 - np.sum(counts * wanted * logs), np.r_[of_scale, of_terms.ravel()]

    start, options = np.zeros(1 + inputs.shape[1] * size), {"maxiter": 60}
    values = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    terms = values[1:].reshape(-1, size)
    kernel = terms[1:] / deviation[:, None]
    return float(np.exp(values[0])), terms[0] - mean @ kernel, kernel


def _merit(sample: Sample, grades: np.ndarray) -> float:
    return float(metrics.weighted(sample.truth, grades, None, sample.weights[None])["mean"][0])


def _is_close(sample: Sample, unchanged: Fit, sensitivity: float) -> bool:
    """Under weights one missed eye moves the sensitivity too far for this to be told."""
    reached = unchanged.refers(sample)[sample.is_referable].mean()
    return bool(np.ptp(sample.weights) == 0 and abs(reached - sensitivity) <= _CLOSE_SENSITIVITY)
