"""How far apart domains lie in a grader's features."""

from collections.abc import Sequence

import numpy as np
from sklearn import decomposition

MIN_PHOTOGRAPHS = 10
_MAX_COMPONENTS, _PER_COMPONENT = 8, 10


def between_domains(features: Sequence[np.ndarray]) -> np.ndarray:
    """Returns KL(row || column) in nats, between Gaussians fitted to domains' features [N, C].

    The features are first reduced to their common principal components: eight, or one for every
    ten photographs of the smallest domain. Sampling alone gives about k (k + 3) / (2 N) for k.
    """
    pooled = np.concatenate(features).astype(float)
    size = min(_MAX_COMPONENTS, pooled.shape[1], min(map(len, features)) // _PER_COMPONENT)
    with np.errstate(invalid="ignore"):  # A collapsed grader's features have no variance.
        pca = decomposition.PCA(size, svd_solver="full").fit(pooled)
    ridge = (1e-6 * pca.explained_variance_[0] + 1e-30) * np.eye(size)
    fits = [(points.mean(0), np.cov(points.T) + ridge) for points in map(pca.transform, features)]
    return np.array([[_kl(*first, *second) for second in fits] for first in fits])


def _kl(
    mean: np.ndarray, covariance: np.ndarray, other_mean: np.ndarray, other_covariance: np.ndarray
) -> float:
    shift, ratio = other_mean - mean, np.linalg.solve(other_covariance, covariance)
    distance = shift @ np.linalg.solve(other_covariance, shift)
    return max(0.0, (np.trace(ratio) + distance - len(mean) - np.linalg.slogdet(ratio)[1]) / 2)
