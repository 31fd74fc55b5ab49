import numpy as np
from scipy import stats

from drjax.evaluation import divergence


def test_the_estimate_matches_the_closed_form():
    random = np.random.default_rng(0)
    rotation = stats.ortho_group.rvs(40, random_state=0)[:8]  # KL is the same in any basis.
    means, scales = np.array([[0.0], [0.5], [0.0]]), np.array([[1.0], [1.0], [1.5]])
    features = [
        random.normal(m, s, (20_000, 8)) @ rotation for m, s in zip(means, scales, strict=True)
    ]
    per_axis = (
        np.log(scales.T / scales) + (scales**2 + (means - means.T) ** 2) / (2 * scales.T**2) - 0.5
    )
    np.testing.assert_allclose(
        divergence.between_domains(features), 8 * per_axis, rtol=0.05, atol=1e-6
    )


def test_sampling_alone_gives_little_and_a_collapsed_grader_nothing():
    features = np.random.default_rng(0).normal(size=(3, 80, 100))
    assert 0 < divergence.between_domains(list(features)).max() < 1
    assert not divergence.between_domains([np.ones((10, 4))] * 2).any()
