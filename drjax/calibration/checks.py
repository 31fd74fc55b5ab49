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
_REFERABLE_FOR_HALF_TRUST = 100  # Labels
_SPARE = 0.25  # Of the heaviest label
_RISK_PENALTIES = np.array([0.5, 0.2])  # On the logarithm of the slope, and on the shift
_LEAST_RISK, _NUM_NEWTON_STEPS = 1e-5, 20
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
    risks: np.ndarray,
    is_referable: np.ndarray,
    weights: np.ndarray,
    sensitivity: float,
    is_always_referred: np.ndarray | bool = False,
) -> float:
    """Returns the risk from which to refer. Each label stands for `weights` photographs or visits.

    Among few labels, the lowest referable risk is mostly luck, and a threshold under it may refer
    nearly everyone. So each label counts partly as what it says and partly as its fitted
    probability, and the more labels are referable, the more as what it says.
    """
    num_referable = _effective_size(weights[is_referable])
    trust = num_referable / (num_referable + _REFERABLE_FOR_HALF_TRUST)
    fitted = _recalibrated(risks, is_referable, weights)
    disease = weights * (trust * is_referable + (1 - trust) * fitted)
    # A threshold misses a little more among new eyes than among those that it was set on.
    allowed = (1 - sensitivity) * disease.sum()
    allowed -= min(_SPARE * weights.max(), allowed * 2 / 3)
    order = np.lexsort((~is_referable, risks))
    missed = (disease * np.logical_not(is_always_referred))[order].cumsum()
    place = min(np.searchsorted(missed, allowed), len(risks) - 1)
    # Going down to a further referable eye costs no specificity.
    while place > 0 and is_referable[order[place - 1]]:
        place -= 1
    return float(risks[order[place]]) * (1 - 1e-5)  # So that rounding loses no tie


def effective_weights(weights: np.ndarray) -> np.ndarray:
    """Scales the weights, so that against a penalty they count as much as they tell."""
    return weights * _effective_size(weights) / weights.sum()


def _effective_size(weights: np.ndarray) -> float:
    """Returns the number of equally weighted labels that would tell as much (Kish)."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


def _recalibrated(risks: np.ndarray, is_referable: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fits a slope and a shift of the log-odds to the labels (Platt), shrunk towards no change.

    Few labels leave both uncertain, so the result is a mean over the fits that they allow.
    """
    log_odds = special.logit(np.clip(np.float64(risks), _LEAST_RISK, 1 - _LEAST_RISK))
    counts, values = effective_weights(weights), np.zeros(2)  # The slope's logarithm, and the shift
    for _ in range(_NUM_NEWTON_STEPS):
        inputs = np.stack([np.exp(values[0]) * log_odds, np.ones(len(risks))])
        fitted = special.expit(inputs[0] + values[1])
        precision = np.diag(_RISK_PENALTIES) + inputs * counts * fitted * (1 - fitted) @ inputs.T
        gradient = inputs @ (counts * (is_referable - fitted)) - _RISK_PENALTIES * values
        step = np.linalg.solve(precision, gradient)
        values = values + step / max(1, 2 * np.abs(step).max())  # A long step may overshoot.
    # These four points have the mean and the covariance of the fit.
    spread = np.sqrt(2) * np.linalg.cholesky(np.linalg.inv(precision)).T
    log_slopes, shifts = (values + np.concatenate([spread, -spread])).T[..., None]
    return special.expit(np.exp(log_slopes) * log_odds + shifts).mean(0)


def _first_as_good_as_the_best(scores: np.ndarray) -> int:
    """Returns the first trial within a standard error of the best, from scores [trials, folds]."""
    means, standard_errors = scores.mean(1), scores.std(1) / _FOLDS**0.5
    best = means.argmax()
    return int(np.argmax(means >= means[best] - standard_errors[best]))
