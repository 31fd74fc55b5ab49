"""From probabilities to what a screening programme acts on: a grade, and whether to refer."""

from typing import NamedTuple

import numpy as np

from drjax import records

RULES = "likeliest", "median"


class Decision(NamedTuple):
    rule: str = "likeliest"
    threshold: float | None = None  # Of `risk`, for referral

    def grades(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest grade is right most often, and the median is off by the least."""
        if self.rule == "median":
            return np.sum(probabilities.cumsum(1) < 0.5, 1)
        return probabilities.argmax(1)

    def refers(self, probabilities: np.ndarray) -> np.ndarray:
        """A referable grade is referred whatever the threshold."""
        is_referable = self.grades(probabilities) >= records.REFERABLE_GRADE
        if self.threshold is None:
            return is_referable
        return is_referable | (risk(probabilities) >= self.threshold)


def risk(probabilities: np.ndarray) -> np.ndarray:
    """The probability of a referable grade."""
    return probabilities[:, records.REFERABLE_GRADE :].sum(1)
