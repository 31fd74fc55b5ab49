"""From probabilities to what a screening programme acts on: a grade, and whether to refer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drjax import records

RULES = "likeliest", "median", "cuts"


class Decision(NamedTuple):
    rule: str = "likeliest"
    threshold: float | None = None  # Of `risk`, for referral
    lesion_level: float = 0.5  # The probability from which a lesion is drawn
    cuts: Sequence[float] = ()  # For that rule: the `expected_grade` at which grades 1 to 4 begin
    threshold_decides: bool = False  # As a site's does, whatever the grade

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
        is_risky = risk(probabilities) >= self.threshold
        return is_risky if self.threshold_decides else is_risky | is_referable


def risk(probabilities: np.ndarray) -> np.ndarray:
    """The probability of a referable grade."""
    return probabilities[:, records.REFERABLE_GRADE :].sum(1)


def expected_grade(probabilities: np.ndarray) -> np.ndarray:
    return probabilities @ np.arange(records.NUM_GRADES)
