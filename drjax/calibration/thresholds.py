"""The referral threshold that gives new photographs a wanted sensitivity, on average."""

import numpy as np


def for_sensitivity(
    risks: np.ndarray, is_referable: np.ndarray, weights: np.ndarray, sensitivity: float
) -> float:
    """A threshold at a referable eye's risk misses those below it, and on average one more.

    That one stands for the eyes that the labels happen to lack. It is as heavy as the heaviest
    label so far down, since there it is that the fewest photographs were labelled.
    """
    order = np.lexsort((~is_referable, risks))
    risks, is_referable, weights = risks[order], is_referable[order], weights[order]
    places = np.flatnonzero(is_referable)
    one_more = np.maximum.accumulate(weights)[places]
    missed = weights[places].cumsum() - weights[places] + one_more
    total = weights[places].sum() + one_more[-1]
    # Labels of equal weight thus put the threshold at one of them.
    allowed = np.floor((1 - sensitivity) * total / weights.min() + 1e-6) * weights.min()
    # Between two referable labels, disease is taken to be spread as the risks say.
    expected = (weights * risks).cumsum()
    reach = np.interp(max(allowed, weights.min()), np.r_[0, missed], np.r_[0, expected[places]])
    place = min(np.searchsorted(expected, reach * (1 - 1e-9)), len(risks) - 1)
    # Going down to a further referable eye costs no specificity.
    while place > 0 and is_referable[place - 1]:
        place -= 1
    return float(risks[place]) * (1 - 1e-5)  # So that rounding loses no tie
