import jax
import numpy as np
from flax import traverse_util

from drjax.diffusion import loading
from drjax.methods import denoising
from drjax.models import classifier, low_rank, vit


def test_factors_start_at_no_change_and_then_change_only_attention():
    weights = loading.load("random:tiny").weights
    factors = low_rank.init(jax.random.key(0), weights, 2, denoising.ATTENTION)
    jax.tree.map(np.testing.assert_array_equal, low_rank.merge(weights, factors), weights)
    merged = low_rank.merge(weights, jax.tree.map(lambda factor: factor + 1, factors))
    before, after = (traverse_util.flatten_dict(tree, sep="/") for tree in (weights, merged))
    changes = {
        name: after[name] - weight
        for name, weight in before.items()
        if (after[name] != weight).any()
    }
    assert all("attn" in name and name.endswith("kernel") for name in changes)
    assert len(changes) == 3 * 4  # The text encoder's attention, and the UNet's self and cross
    assert all(np.linalg.matrix_rank(change, tol=1e-3) <= 2 for change in changes.values())


def test_a_transformers_factors_give_what_merged_kernels_give():
    network, key = classifier.Classifier(vit.ARCHITECTURES["tiny_vit"]), jax.random.key(0)
    random = np.random.default_rng(0)

    def filled(tree):
        return jax.tree.map(lambda like: np.float32(random.normal(0, 0.2, like.shape)), tree)

    params = filled(classifier.variable_shapes(network)["params"])
    factors = filled(jax.eval_shape(lambda: low_rank.init(key, params, 2, vit.LINEAR_LAYERS)))
    images, apply = random.random((2, 16, 16, 3)), jax.jit(network.apply)
    beside = apply({"params": params, low_rank.COLLECTION: factors}, images)[1]
    merged = apply(low_rank.folded({"params": params, low_rank.COLLECTION: factors}), images)[1]
    np.testing.assert_allclose(beside, merged, atol=1e-4)
    assert np.abs(beside - apply({"params": params}, images)[1]).max() > 0.01
