import numpy as np

from drjax.training import optim


def rates(**plan):
    settings = {"learning_rate": 1.0, "weight_decay": 0.0, "momentum": 0.0, "schedule": "cosine"}
    optimizer = optim.make(12, name="sgd", **settings | plan)
    state, result = optimizer.init(np.zeros(())), []
    for _ in range(12):
        update, state = optimizer.update(np.ones(()), state, np.zeros(()))
        result.append(-update)
    return result


def test_the_rate_warms_up_or_holds_and_then_follows_a_cosine():
    cosine = (1 + np.cos(np.pi * np.arange(9) / 9)) / 2
    np.testing.assert_allclose(rates(warmup_fraction=0.25), [0.25, 0.5, 0.75, *cosine], atol=1e-6)
    held = rates(warmup_fraction=0, hold_fraction=0.25)
    np.testing.assert_allclose(held, [1, 1, 1, *cosine], atol=1e-6)


def test_the_rate_is_cut_tenfold_halfway():
    np.testing.assert_allclose(rates(warmup_fraction=0, schedule="halfway"), [1] * 6 + [0.1] * 6)


def test_a_restart_forgets_the_momentum_and_keeps_the_schedule():
    plan = {"warmup_fraction": 0, "momentum": 0.5}
    gains = np.divide(rates(restart_step=1500, **plan), rates(warmup_fraction=0))
    # A run of 12 steps restarts at the fourth. Nesterov's gain is 2 - 0.5 ** n at step n.
    np.testing.assert_allclose(gains, 2 - 0.5 ** np.r_[1:4, 1:10], rtol=1e-5)


def test_each_block_has_a_share_of_the_rate_above_it():
    heights = {"conv1": 4, "bn1": 4, "layer1_2": 3, "layer1_10": 2, "layer4_0": 1}
    params = {"head": 1.0, "backbone": {name: {"kernel": 1.0} for name in heights}}
    settings = {"weight_decay": 0, "momentum": 0, "schedule": "constant", "warmup_fraction": 0}
    optimizer = optim.make(9, name="sgd", learning_rate=1, layer_decay=0.5, **settings)
    updates, _ = optimizer.update(params, optimizer.init(params), params)
    expected = {name: {"kernel": -(0.5**height)} for name, height in heights.items()}
    assert updates == {"head": -1, "backbone": expected}
