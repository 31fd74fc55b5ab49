"""From probabilities to what a screening programme acts on: a grade, and whether to refer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from drjax import records

RULES = "likeliest", "median", "cuts"


class Decision(NamedTuple):
    rule: str = "likeliest"
    threshold: float | None = None  # Of `risk`, for referral
    lesion_level: float = 0.5  # The probability from which a lesion is drawn
    cuts: Sequence[float] = ()  # For that rule: the `expected_grade` at which grades 1 to 4 begin
    anchor: float | None = None  # The baseline where the grader was trained or calibrated
    shift: float = 0.0  # What anchoring to a site adds to the log-odds of any retinopathy

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Decision":
        """Files from before 0.2.0 also say whether the threshold overrules the grade."""
        decision = cls(**{key: stored[key] for key in stored if key != "threshold_decides"})
        if decision.rule not in RULES:
            raise ValueError(decision.rule)
        return decision

    def anchored(self, probabilities: np.ndarray) -> np.ndarray:
        """Returns the probabilities after the shift. Those of a referred eye stay as they are."""
        if not self.shift:
            return probabilities
        moved = probabilities * np.exp(self.shift * (np.arange(records.NUM_GRADES) > 0))
        moved = (moved / moved.sum(1, keepdims=True)).astype(probabilities.dtype)
        return np.where(self.refers(probabilities)[:, None], probabilities, moved)

    def grades(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest grade is right most often, and the median is off by the least."""
        if self.rule == "cuts":
            return np.searchsorted(self.cuts, expected_grade(probabilities), "right")
        if self.rule == "median":
            return np.sum(probabilities.cumsum(1) < 0.5, 1)
        return probabilities.argmax(1)

    def refers(self, probabilities: np.ndarray) -> np.ndarray:
        is_referable = self.grades(probabilities) >= records.REFERABLE_GRADE
        if self.threshold is None:
            return is_referable
        return is_referable | (risk(probabilities) >= self.threshold)


def risk(probabilities: np.ndarray) -> np.ndarray:
    """Returns the probability of a referable grade."""
    return probabilities[:, records.REFERABLE_GRADE :].sum(1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """SciPy has one, but takes longer to import than a photograph takes to grade."""
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def expected_grade(probabilities: np.ndarray) -> np.ndarray:
    return probabilities @ np.arange(records.NUM_GRADES)
