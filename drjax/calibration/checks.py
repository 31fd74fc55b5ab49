"""What is fitted after training: the temperature, the checks and the referral threshold.

A check is a `bias`, and a `kernel` or a `basis`. It fails where its score on unit-length features
is above 0. `model.outputs_from` computes that score.
"""

import numpy as np
from scipy import optimize, special
from sklearn import linear_model, model_selection

Check = dict[str, np.ndarray]
_TEMPERATURES = 0.25, 8.0  # A small validation set without mistakes would drive it to 0.
_FOLDS = 5
_QUALITY_WEIGHTS = np.logspace(-4.5, -1, 8)  # Of each photograph, against a penalty of 1


def temperature(logits: np.ndarray, grades: np.ndarray) -> float:
    """Returns the divisor of the logits that makes the true grades likeliest (Guo et al. 2017)."""

    def loss(divisor: float) -> float:
        return -special.log_softmax(logits / divisor, 1)[np.arange(len(grades)), grades].mean()

    return float(optimize.minimize_scalar(loss, bounds=_TEMPERATURES).x)


def fundus_check(features: np.ndarray, margin: float, num_directions: int) -> Check:
    """Fails `margin` times as far from the span of the features' main directions as 99% lie.

    Tuning spreads the grades so far apart that other pictures lie as near to their mean as they do.
    Each distance is taken from directions that were found without that photograph.
    """
    count = min(num_directions, features.shape[1] // 2)  # With all, every distance would be 0.

    def directions(rows: np.ndarray) -> np.ndarray:
        return np.linalg.svd(rows, full_matrices=False).Vh[:count].T

    folds, distances = np.arange(len(features)) % _FOLDS, np.empty(len(features))
    for fold in np.unique(folds):
        basis, held = directions(features[folds != fold]), features[folds == fold]
        distances[folds == fold] = np.linalg.norm(held - held @ basis @ basis.T, axis=1)
    radius = margin * np.percentile(distances, 99)
    basis = np.ascontiguousarray(directions(features), np.float32)
    return {"basis": basis, "bias": np.array([1 - radius**2], np.float32)}


def quality_check(features: np.ndarray, is_poor: np.ndarray) -> Check:
    """Fits a logistic regression, whose score is the log odds of poor quality.

    It has the strongest penalty that cross-validation allows. With a weaker one it leans on faint
    directions of the features, in which another camera's gradable photographs lie far out.
    """
    mean, deviation = features.mean(0), features.std(0) + 1e-9
    standard = (features - mean) / deviation
    regression = linear_model.LogisticRegression(max_iter=1000)
    # The less the photographs weigh, the stronger the penalty. Its own option is being renamed.
    trials = [{"sample_weight": np.full(len(features), weight)} for weight in _QUALITY_WEIGHTS]
    scores = [
        model_selection.cross_val_score(
            regression, standard, is_poor, scoring="neg_log_loss", cv=_FOLDS, params=trial
        )
        for trial in trials
    ]
    regression.fit(standard, is_poor, **trials[_first_as_good_as_the_best(np.array(scores))])
    kernel = regression.coef_[0] / deviation
    bias = regression.intercept_ - mean @ kernel
    return {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)}


def referral_threshold(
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


def _first_as_good_as_the_best(scores: np.ndarray) -> int:
    """Returns the first trial within a standard error of the best, from scores [trials, folds]."""
    means, standard_errors = scores.mean(1), scores.std(1) / _FOLDS**0.5
    best = means.argmax()
    return int(np.argmax(means >= means[best] - standard_errors[best]))
