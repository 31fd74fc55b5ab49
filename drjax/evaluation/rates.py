"""Shares such as sensitivity, with 95% intervals that hold when nothing was missed.

The interval is Clopper and Pearson's, carried over to weights and to patients with several
photographs as in Fay and Feuer's gamma interval (1997). The weighted hits and misses are each taken
for a gamma variable, whose variance is the sum of the patients' squares. The lower end supposes
one more patient among the misses, and the upper end one more among the hits. With equal weights
and one photograph a patient, it is exactly Clopper and Pearson's.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from drjax.evaluation import bootstrap

_TAIL = 0.025


class Share(NamedTuple):
    value: float | None  # None if there is no case
    low: float | None
    high: float | None
    hits: int  # These two count labels, whatever their weights.
    total: int


class Cases(NamedTuple):
    """Labelled rows, of which some make up each share's denominator."""

    owners: np.ndarray  # Each row's patient, as a number
    weights: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        """`rows` has `patient` and `weight`. A row without a patient counts as one."""
        return cls(bootstrap.owners(rows["patient"].to_numpy()), rows["weight"].to_numpy(float))

    def share(self, is_hit: np.ndarray, among: np.ndarray | None = None) -> Share:
        """`is_hit` also covers the rows outside the denominator, which lend their weights.

        For sensitivity it is true of every referral. The miss that was not seen is then as heavy
        as the heaviest cleared row, even if no cleared row is referable.
        """
        among = np.ones(len(is_hit), bool) if among is None else among
        count, total = int(np.sum(is_hit & among)), int(np.sum(among))
        if not total:
            return Share(None, None, None, 0, 0)
        hits, misses = (
            np.bincount(self.owners, self.weights * (side & among)) for side in (is_hit, ~is_hit)
        )
        per_patient = total / len(np.unique(self.owners[among]))
        unseen_hit, unseen_miss = (
            per_patient * (self.weights[side] if side.any() else self.weights).max()
            for side in (is_hit, ~is_hit)
        )
        low = _lower_end(hits, np.append(misses, unseen_miss))
        high = 1 - _lower_end(misses, np.append(hits, unseen_hit))
        return Share(float(hits.sum() / (hits.sum() + misses.sum())), low, high, count, total)

    def difference(
        self, after: np.ndarray, before: np.ndarray, among: np.ndarray
    ) -> dict[str, float | None]:
        """Returns the `value`, `low` and `high` of one share less another, on the same rows.

        It is the share gained less the share lost, and their intervals are combined by Zou and
        Donner's method (2008).
        """
        if not among.any():
            return dict.fromkeys(("value", "low", "high"))
        gain, gain_low, gain_high = np.array(self.share(after & ~before, among)[:3], float)
        loss, loss_low, loss_high = np.array(self.share(before & ~after, among)[:3], float)
        # No row is both gained and lost, so the two shares move against each other.
        opposition = math.sqrt(gain * loss / ((1 - gain) * (1 - loss))) if gain * loss else 0

        def reach(a: float, b: float) -> float:
            return math.sqrt(a**2 + b**2 + 2 * opposition * a * b)

        value = float(gain - loss)
        return {
            "value": value,
            "low": max(-1.0, value - reach(gain - gain_low, loss_high - loss)),
            "high": min(1.0, value + reach(gain_high - gain, loss - loss_low)),
        }


def _lower_end(ours: np.ndarray, others: np.ndarray) -> float:
    """Returns that of our share of the whole, from what each patient adds to the two sums."""
    if not ours.any():
        return 0.0
    our_scale, other_scale = (np.sum(side**2) / side.sum() for side in (ours, others))
    end = special.betaincinv(ours.sum() / our_scale, others.sum() / other_scale, _TAIL)
    return float(our_scale * end / (our_scale * end + other_scale * (1 - end)))
