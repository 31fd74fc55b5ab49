"""How unlike a healthy retina a photograph is, for the diseases that a grader was never taught.

The score is the distance from the photograph's strangest patches to the nearest in a bank of
healthy ones. A head that is trained on other diseases learns their camera instead.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from drjax.models import kernels

_PATCHES_PER_CAMERA = 256  # In the bank
_CLUSTERED = 25_000  # The most patches of a camera from which those are found
_STRANGEST_SHARE = 0.1


def distance(bank: Any, cells: Any) -> jax.Array:
    """Returns the cosine distance [B], for a bank [C, K] and the backbone's cells [B, N, C]."""
    nearest = kernels.linear(_directions(cells), bank).max(2)
    count = max(1, round(_STRANGEST_SHARE * cells.shape[1]))
    return jax.lax.top_k(1 - nearest, count)[0].mean(1)


def fit(by_camera: Sequence[np.ndarray], share: float) -> dict[str, np.ndarray]:
    """Fits the check to the cells [B, N, C] of the healthy eyes of two cameras or more.

    The limit is for `share` of a new camera's healthy eyes to pass. These eyes lie nearer to the
    whole bank than such eyes will, and further from a bank without their own camera, which is
    much smaller. So it lies midway between the two. Each camera counts the same.
    """
    banks, measure = [_bank(cells) for cells in by_camera], jax.jit(distance)
    whole, distances, weights = np.concatenate(banks, 1), [], []
    for number, cells in enumerate(by_camera):
        others = np.concatenate(banks[:number] + banks[number + 1 :], 1)
        for one in cells:
            distances.append([float(measure(bank, one[None])[0]) for bank in (whole, others)])
        weights += [1 / len(cells)] * len(cells)
    limits = np.quantile(distances, 1 - share, 0, weights=weights, method="inverted_cdf")
    return {"bank": whole, "bias": np.array([-limits.mean()], np.float32)}


def _directions(cells: Any) -> Any:
    """Each photograph's mean patch is taken away, as it tells mostly of the camera."""
    centred = cells - cells.mean(1, keepdims=True)
    return centred / ((centred * centred).sum(2, keepdims=True) ** 0.5 + 1e-12)


def _bank(cells: np.ndarray) -> np.ndarray:
    """Returns the centres of clusters. One that a single photograph fills could recognize it."""
    from sklearn import cluster  # Grading needs only `distance`, and should not wait for this.

    patches = _directions(cells).reshape(-1, cells.shape[2])
    chosen = np.random.default_rng(0).permutation(len(patches))[:_CLUSTERED]
    patches, owners = patches[chosen], chosen // cells.shape[1]
    count = min(_PATCHES_PER_CAMERA, len(patches) // 4)
    means = cluster.KMeans(count, init="random", n_init=1, max_iter=10, random_state=0)
    labels = means.fit_predict(patches)
    is_shared = [len(set(owners[labels == label])) > 1 for label in range(count)]
    centres = means.cluster_centers_[is_shared]
    unit = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)
    return np.ascontiguousarray(unit.T, np.float32)
