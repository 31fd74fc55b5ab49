"""The referral threshold that gives new photographs a wanted sensitivity, on average."""

import numpy as np


def for_sensitivity(
    risks: np.ndarray, is_referable: np.ndarray, weights: np.ndarray, sensitivity: float
) -> float:
    """Returns the risk from which to refer. Each label stands for `weights` photographs.

    A threshold at a referable eye's risk misses those below it, and on average one more. That one
    stands for the eyes that the labels happen to lack. It is as heavy as the heaviest label so far
    down, since that is where the fewest photographs were labelled.
    """
    order = np.lexsort((~is_referable, risks))
    risks, is_referable, weights = risks[order], is_referable[order], weights[order]
    places = np.flatnonzero(is_referable)
    one_more = np.maximum.accumulate(weights)[places]
    missed = weights[places].cumsum() - weights[places] + one_more
    total = weights[places].sum() + one_more[-1]
    allowed = (1 - sensitivity) * total
    if np.ptp(weights) == 0 and allowed >= weights[0]:
        # At a referable label, the average holds however poorly the risks are calibrated.
        allowed = np.floor(allowed / weights[0] + 1e-6) * weights[0]
    # Below and between the referable labels, disease is taken to be spread as the risks say.
    expected = (weights * risks).cumsum()
    reach = np.interp(allowed, np.r_[0, missed], np.r_[0, expected[places]])
    place = max(np.searchsorted(expected, reach * (1 + 1e-9), "right") - 1, 0)
    # Going down to a further referable eye costs no specificity.
    while place > 0 and is_referable[place - 1]:
        place -= 1
    return float(risks[place]) * (1 - 1e-5)  # So that rounding loses no tie
