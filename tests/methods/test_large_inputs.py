"""Micro-batches, rematerialization and stochastic depth."""

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from drjax import methods, records
from drjax.augment import views
from drjax.config import loading
from drjax.methods import grading, micro_batches, simclr
from drjax.models import blocks, classifier, vit, weights
from drjax.runtime import platforms
from drjax.training import memory

KEY, NUMBERS = jax.random.key(0), np.arange(16, dtype=np.int32)
IMAGES = np.random.default_rng(0).integers(0, 256, (16, 32, 32, 3), np.uint8)
BATCH = records.Batch(IMAGES, np.ones(16, bool), NUMBERS % 3, NUMBERS // 8)
COUNTS = np.full((2, 5), 10)
TINY_VIT = vit.ARCHITECTURES["tiny_vit"]


def method_of(name, architecture=TINY_VIT, micro_batch_size=0, size=32, **training):
    config = loading.load(name, {"data.root": "unused"}).config
    network = classifier.Classifier(architecture, training=blocks.Training(**training))
    loss = grading.grade_loss(COUNTS, **config.loss) if "loss" in config else None
    setup = grading.GradingSetup(
        network, {}, 0, size, views.Policy(), loss, COUNTS, 100, micro_batch_size=micro_batch_size
    )
    return (simclr.create if name == "simclr" else methods.build)(setup, **config.method)


def gradient(method):
    return jax.jit(jax.grad(lambda *trees: method.loss(*trees, BATCH, KEY, 0)[0]))


@pytest.mark.parametrize("name", ["dgadr", pytest.param("simclr", marks=pytest.mark.slow)])
def test_four_micro_batches_have_the_whole_batchs_gradient(name):
    trees = method_of(name).init(KEY, BATCH)
    whole = gradient(method_of(name))(*trees)
    size = optax.tree.norm(whole["backbone"])
    in_parts = gradient(method_of(name, micro_batch_size=4, remat=True))(*trees)
    assert size > 0.01 and optax.tree.norm(optax.tree.sub(in_parts, whole)) < 1e-5 * size


def test_each_part_sees_only_itself_and_the_statistics_move_once_for_each():
    def backbone(count, x, valid, key):
        return count + 1, x - x.mean() + 0 * valid

    x = np.float32(NUMBERS**2)
    count, found = micro_batches.scan(backbone, 5, 0, x, BATCH.valid, None)
    assert count == 4
    np.testing.assert_allclose(found, x - np.tile(x.reshape(4, 4).mean(0), 4))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny_vit", "tiny", "tiny_convnext", "tiny_efficientnet"])
def test_both_ways_lower_the_memory_of_every_family(name):
    architecture = weights.load(f"random:{name}").architecture

    def needed(**settings):
        method = method_of("erm", architecture, size=256, drop_path=0.1, **settings)
        with platforms.assume(platforms.STOCK):
            traced = gradient(method).trace(*jax.eval_shape(method.init, KEY, BATCH))
        return memory.of(traced, is_half=False).activations

    assert max(needed(micro_batch_size=4), needed(remat=True)) < needed()


def test_stochastic_depth_drops_whole_images_and_keeps_the_mean():
    class Branch(nn.Module):
        @nn.compact
        def __call__(self, x):
            return blocks.drop_path(x, 0.25)

    found = np.array(Branch().apply({}, np.ones((4000, 2, 3)), rngs=KEY))
    assert (found == found[:, :1, :1]).all()
    assert (found[:, 0, 0] == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert found.mean() == pytest.approx(1, abs=0.03)


def test_the_rate_rises_with_depth_and_spares_frozen_stages_and_grading():
    training, names = blocks.Training(drop_path=0.4, frozen_stages=2), blocks.names((2, 1, 1, 1))
    rates = [training.drop_rate(name, names, train=True) for name in names]
    assert rates == pytest.approx([0, 0, 0.2, 0.3, 0.4])
    assert not training.drop_rate(names[-1], names, train=False)
