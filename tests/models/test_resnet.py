import jax
import numpy as np
import pytest

from drjax.models import classifier, resnet
from drjax.runtime import platforms


@pytest.mark.parametrize(("name", "count"), [("resnet18", 11_176_512), ("resnet50", 23_508_032)])
def test_backbones_have_the_standard_number_of_weights(name, count):
    shapes = classifier.variable_shapes(classifier.Classifier(name))["params"]["backbone"]
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == count


def test_batch_norm_uses_the_valid_images_only():
    x = np.random.default_rng(0).normal(3, 2, (5, 2, 2, 4)).astype(np.float32)
    x[3:], valid = 1e3, np.arange(5) < 3
    variables = resnet.BatchNorm().init(jax.random.key(0), x, False, valid)
    y, new = resnet.BatchNorm().apply(variables, x, True, valid, mutable=["batch_stats"])
    rows = x[:3].reshape(-1, 4)
    np.testing.assert_allclose(y[:3], (x[:3] - rows.mean(0)) / rows.std(0), atol=1e-4)
    np.testing.assert_allclose(new["batch_stats"]["mean"], 0.1 * rows.mean(0), rtol=1e-5)
    np.testing.assert_allclose(
        new["batch_stats"]["var"], 0.9 + 0.1 * rows.var(0, ddof=1), rtol=1e-5
    )


def test_all_kernels_and_precisions_give_the_same_features():
    images = np.random.default_rng(0).random((4, 36, 36, 3), np.float32)
    variables = jax.jit(classifier.Classifier("tiny").init)(jax.random.key(0), images)

    def features(dtype, platform):
        with platforms.assume(platform):
            return jax.jit(classifier.Classifier("tiny", dtype).apply)(variables, images)[1]

    expected = features("float32", platforms.STOCK)
    found = features("float32", platforms.CPU)
    np.testing.assert_allclose(found, expected, atol=1e-4 * expected.max())
    for platform in platforms.STOCK, platforms.CPU:
        half = features("bfloat16", platform)
        assert half.dtype == np.float32
        assert 1e-4 < np.abs(half - expected).max() / expected.max() < 0.03
