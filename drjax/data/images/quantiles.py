"""Quantiles of many pixels."""

import math

import numpy as np


def of(values: np.ndarray, share: float) -> np.ndarray:
    """`np.quantile` along the last axis. Sorting uses vector instructions, and takes less time."""
    ordered, place = np.sort(values), share * (values.shape[-1] - 1)
    below, above = (ordered[..., x].astype(float) for x in (math.floor(place), math.ceil(place)))
    return below + (place % 1) * (above - below)
