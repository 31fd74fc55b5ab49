"""Whether a batch of photographs still looks like those a model was trained or calibrated on.

It needs no labels. A model keeps a summary of each such domain, from which no photograph can be
recovered, and a batch is compared with the nearest.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

PROJECTION_SIZE = 32
MIN_PHOTOGRAPHS = 30  # In a summary, and in a batch
_SHRINKAGE = 0.2  # Of the covariance towards its mean variance, as a summary rests on few eyes
_MIN_DISTANCE = 0.1  # The mean square of the shift, in deviations. Less does no harm.
_CHANCE = 4  # How many times what sampling would give. The eyes of one patient are alike.
_MIN_CHANGE, _MIN_ERRORS = 0.15, 4  # Of a rate, in itself and in standard errors
_MIN_REGRADED, _MIN_REGRADED_SHARE = 5, 0.05


class Summary(NamedTuple):
    size: Any  # The number of photographs
    mean: np.ndarray  # Of the projections
    covariance: np.ndarray
    referred: Any  # The share of them


def folding(width: int) -> np.ndarray:
    """Returns the matrix that folds features [N, width] into projections, by adding up channels."""
    return np.eye(PROJECTION_SIZE, dtype=np.float32)[np.arange(width) % PROJECTION_SIZE]


def summarize(projections: np.ndarray, referred: float) -> Summary:
    return Summary(len(projections), projections.mean(0), np.cov(projections.T), referred)


def warning(summaries: Sequence[Summary], batch: Summary, num_regraded: int = 0) -> str:
    """Returns one line on how the batch differs, or nothing.

    A camera may move the grades and hardly move the features, so those that anchoring would change
    count too.
    """
    found = signs(summaries, batch)
    if summaries and num_regraded > max(_MIN_REGRADED, _MIN_REGRADED_SHARE * batch.size):
        found.append(f"anchoring would change {num_regraded} of their grades")
    if not found:
        return ""
    return (
        "Drift: these photographs are unlike those that the model was trained or calibrated on "
        f"({'; '.join(found)}). Anchor the model to them with drjax calibrate PHOTOS --out "
        "site/, which needs no labels. About 100 labels let it do more."
    )


def signs(summaries: Sequence[Summary], batch: Summary) -> list[str]:
    """Returns the ways in which the batch differs from the nearest summary."""
    if not summaries:
        return []
    nearest = min(summaries, key=lambda summary: _distance(summary, batch))
    sampling = 1 / nearest.size + 1 / batch.size
    found = []
    if _distance(nearest, batch) > _MIN_DISTANCE + _CHANCE * sampling:
        found.append("they look different to it")
    if _differs(nearest.referred, batch.referred, sampling):
        found.append(f"{batch.referred:.0%} are referred, against {nearest.referred:.0%}")
    return found


def _distance(summary: Summary, batch: Summary) -> float:
    variance = np.trace(summary.covariance) / PROJECTION_SIZE + 1e-12
    covariance = (1 - _SHRINKAGE) * summary.covariance
    covariance = covariance + _SHRINKAGE * variance * np.eye(PROJECTION_SIZE)
    shift = batch.mean - summary.mean
    return float(shift @ np.linalg.solve(covariance, shift)) / PROJECTION_SIZE


def _differs(before: float, now: float, sampling: float) -> bool:
    share = (before + now) / 2
    error = np.sqrt(share * (1 - share) * sampling)
    return bool(abs(now - before) > max(_MIN_CHANGE, _MIN_ERRORS * error))
