"""The methods that fit a grader to a site, and the choice among them by cross-validation."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn import model_selection

from drjax import records
from drjax.calibration import checks
from drjax.engines.calibrated import Calibration
from drjax.evaluation import bootstrap, metrics
from drjax.screening import anchoring
from drjax.screening.decision import Decision, expected_grade, risk

UNCHANGED, ANCHOR = "unchanged", "anchor"
REFITS = PROBABILITIES, CUTS, HEAD = "probabilities", "cuts", "head"  # These change the logits.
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
        return Sample._make(values[rows] for values in self)

    @property
    def is_referable(self) -> np.ndarray:
        return self.truth >= records.REFERABLE_GRADE

    @property
    def effective_size(self) -> float:
        """The number of equally weighted labels that would tell as much (Kish)."""
        return float(self.weights.sum() ** 2 / np.sum(self.weights**2))

    def as_table(self) -> pd.DataFrame:
        """Returns the rows that `evaluation` scores."""
        outcome = np.select(
            [self.refers, ~self.has_defect], [records.REFER, records.CLEAR], records.RETAKE
        )
        table = pd.DataFrame({"truth": self.truth, "patient": self.patients, "grade": self.grades})
        return table.assign(weight=self.weights, outcome=outcome)

    def unshifted(self, calibration: Calibration) -> np.ndarray:
        """Returns the calibrated probabilities, before any shift by anchoring."""
        logits = calibration.scale * self.logits + calibration.biases
        if calibration.kernel is not None:
            logits += self.embeddings @ calibration.kernel
        return special.softmax(logits, 1)

    def probabilities(self, calibration: Calibration) -> np.ndarray:
        plain = self.unshifted(calibration)
        return np.where(self.has_findings[:, None], plain, calibration.decision.anchored(plain))

    def risks(self, calibration: Calibration) -> np.ndarray:
        """Returns what a threshold meets, which is the greater risk before or after the shift."""
        unshifted = self.unshifted(calibration)
        shifted = calibration.decision._replace(threshold=None).anchored(unshifted)
        return np.maximum(risk(unshifted), risk(shifted))

    def under(self, calibration: Calibration) -> Self:
        """Returns the sample with the grades and referrals that the calibration gives."""
        decision, probabilities = calibration.decision, self.probabilities(calibration)
        refers = decision.refers(probabilities) | self.has_findings
        return self._replace(grades=decision.grades(probabilities), refers=refers)


def fit(sample: Sample, present: Decision, sensitivity: float) -> Calibration:
    """Chooses a method by cross-validation, fits it to all labels, and sets the threshold."""
    methods: dict[str, Callable[[Sample, Decision], Calibration]] = {
        UNCHANGED: lambda _, decision: Calibration(decision),
        ANCHOR: lambda known, decision: anchored(known, decision) or Calibration(decision),
        PROBABILITIES: _probabilities,
        CUTS: _cuts,
    }
    if sample.embeddings.size and round(sample.effective_size) >= MIN_FOR_HEAD:
        methods[HEAD] = _head
    parts, scores, held_out_risks = list(folds(sample)), {}, {}
    for name, method in methods.items():
        grades, risks = np.zeros_like(sample.truth), np.zeros(len(sample.truth))
        for trained, held in parts:
            fitted, new = method(sample.take(trained), present), sample.take(held)
            grades[held], risks[held] = new.under(fitted).grades, new.risks(fitted)
        scores[name] = metrics.weighted(sample.truth, grades, None, sample.weights[None])["mean"][0]
        held_out_risks[name] = risks
    scores[UNCHANGED] += _MIN_GAIN
    best = max(scores, key=scores.__getitem__)
    chosen = methods[best](sample, present)
    if best in REFITS:  # This site becomes the one that a later anchoring compares with.
        baseline = anchoring.baseline(_as_at_the_site(sample, chosen), chosen.decision)
        chosen = chosen._replace(decision=chosen.decision._replace(anchor=baseline))
    if best == UNCHANGED and _is_close(sample.under(chosen), sensitivity):
        return chosen
    # A head fits its own labels too well to set a threshold by.
    risks = held_out_risks[HEAD] if best == HEAD else sample.risks(chosen)
    return with_threshold(chosen, sample, risks, sensitivity)


def with_threshold(
    calibration: Calibration, sample: Sample, risks: np.ndarray, sensitivity: float
) -> Calibration:
    threshold = checks.referral_threshold(risks, sample.is_referable, sample.weights, sensitivity)
    decision = calibration.decision._replace(threshold=threshold)
    return calibration._replace(decision=decision, sets_threshold=True)


def anchored(sample: Sample, present: Decision) -> Calibration | None:
    """Fits the one method that reads no label. Returns None if too few photographs look healthy."""
    unchanged = Calibration(present)
    if anchoring.baseline(sample.unshifted(unchanged)[~sample.has_defect], present) is None:
        return None
    decision = anchoring.anchor(_as_at_the_site(sample, unchanged), present)
    return Calibration(decision or present, method=ANCHOR)


def folds(sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the rows to fit on and to hold out: whole patients, the referable ones spread."""
    splitter = model_selection.StratifiedGroupKFold(_NUM_FOLDS, shuffle=True, random_state=0)
    return splitter.split(sample.truth, sample.is_referable, bootstrap.owners(sample.patients))


def _as_at_the_site(sample: Sample, fitted: Calibration) -> np.ndarray:
    """Returns the gradable photographs' unshifted probabilities, repeated by their weights."""
    shares = sample.weights / sample.weights.max()
    times = np.ceil(shares / max(shares.min(), 0.01) - 0.5).astype(int)
    return sample.unshifted(fitted).repeat(times * ~sample.has_defect, 0)


def _probabilities(sample: Sample, present: Decision) -> Calibration:
    without_features = sample._replace(embeddings=sample.embeddings[:, :0])
    return _head(without_features, present)._replace(kernel=None, method=PROBABILITIES)


def _cuts(sample: Sample, present: Decision) -> Calibration:
    """Fits the probabilities, and grade thresholds that give each grade as often as the labels.

    Where too few labels lie on one side, the cut is halfway between the grades, so that a grade
    which the sample happens to lack can still be given.
    """
    refitted = _probabilities(sample, present)
    expected = expected_grade(sample.probabilities(refitted))
    order = np.argsort(expected)
    middles = sample.weights[order].cumsum() - sample.weights[order] / 2
    cuts = []
    for grade in range(1, records.NUM_GRADES):
        is_below = sample.truth < grade
        if min(is_below.sum(), (~is_below).sum()) < _MIN_BEYOND_A_CUT:
            cuts.append(grade - 0.5)
        else:
            cuts.append(np.interp(sample.weights[is_below].sum(), middles, expected[order]))
    decision = refitted.decision._replace(rule="cuts", cuts=np.maximum.accumulate(cuts).tolist())
    return refitted._replace(decision=decision, method=CUTS)


def _head(sample: Sample, present: Decision) -> Calibration:
    """Fits the scale, the biases and the embeddings' kernel, shrunk towards no change."""
    features = sample.embeddings.astype(float)
    count, size = len(sample.truth), records.NUM_GRADES
    mean, deviation = features.mean(0), features.std(0) + 1e-3
    inputs = np.column_stack([np.ones(count), (features - mean) / deviation])
    penalties = np.r_[_BIAS_PENALTY, np.full(len(mean), _HEAD_PENALTY)][:, None]
    wanted = np.eye(size)[sample.truth]
    # Together the labels outweigh the penalties by their effective size, whatever they stand for.
    counts = (sample.weights * sample.effective_size / sample.weights.sum())[:, None]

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
    scale, biases = float(np.exp(values[0])), (terms[0] - mean @ kernel).tolist()
    median = present._replace(rule="median", cuts=(), shift=0.0)
    return Calibration(median, scale, biases, kernel, HEAD)


def _is_close(sample: Sample, sensitivity: float) -> bool:
    """Under weights one missed eye moves the sensitivity too far for this to be told."""
    reached = sample.refers[sample.is_referable].mean()
    return bool(np.ptp(sample.weights) == 0 and abs(reached - sensitivity) <= _CLOSE_SENSITIVITY)
