"""A transformer whose tokens also keep what they were before its last stage."""

import jax
import numpy as np
from scipy import stats

from drjax.models import stages, vit

ONE = vit.ARCHITECTURES["tiny_vit"]


def test_the_earlier_tokens_are_standardized_and_put_before_the_usual_ones():
    images = np.random.default_rng(0).random((2, 32, 32, 3), np.float32)

    @jax.jit
    def tokens(images):
        variables = vit.Transformer(ONE).init(jax.random.key(0), images, False, None)
        one, two = (
            vit.Transformer(ONE._replace(two_depths=two_depths)).bind(variables)
            for two_depths in (0, 1)
        )
        earlier = one(images, False, None, stages.ALL[:-1])
        in_two_parts = two(two(images, False, None, stages.ALL[:2]), False, None, stages.ALL[2:])
        return earlier, one(images, False, None), two(images, False, None), in_two_parts

    earlier, usual, both, in_two_parts = tokens(images)
    expected = np.concatenate([stats.zscore(np.asarray(earlier), -1), usual], -1)
    np.testing.assert_allclose(both, expected, atol=1e-4)
    np.testing.assert_allclose(in_two_parts, both, atol=1e-5)
