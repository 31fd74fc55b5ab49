import jax
import numpy as np
import optax
import pytest

from drjax import records
from drjax.augment import views
from drjax.methods import network, simclr
from drjax.models import classifier
from drjax.training import step


@pytest.mark.slow
def test_the_two_views_of_a_photograph_learn_to_find_each_other():
    blocks = np.random.default_rng(0).integers(0, 256, (8, 4, 4, 3), np.uint8)
    batch = records.Batch(blocks.repeat(8, 1).repeat(8, 2), np.ones(8, bool))
    policy = views.Policy(min_area=0.3, horizontal_flip=True)
    setup = network.NetworkSetup(classifier.Classifier("tiny"), {}, 0, 32, policy)
    method = simclr.create(setup, temperature=0.2, projection_size=16)
    optimizer, key = optax.adam(3e-3), jax.random.key(0)
    state, frozen = step.init(method, optimizer, key, batch)
    advance, matched = step.make(method, optimizer), []
    for _ in range(80):
        state, scalars = advance(state, frozen, batch, key)
        matched.append(scalars["matched"])
    assert matched[0] < 0.5 and np.mean(matched[-10:]) > 0.8
