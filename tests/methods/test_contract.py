"""The contract of every grading method, under its own config, on a network of one block."""

import dataclasses
import functools
import json
import os
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import optax
import pytest

from drjax import methods, records
from drjax.augment import views
from drjax.config import loading
from drjax.methods import grading
from drjax.models import classifier, resnet
from drjax.runtime import mesh
from drjax.training import loop, optim, selection, step

KEY, STEPS = jax.random.key(0), 40
GRADES, DOMAINS = np.int32(np.arange(16) % 4), np.int32(np.arange(16) // 8)
RANDOM = np.random.default_rng(0)
IMAGES = np.uint8(RANDOM.integers(0, 156, (16, 18, 18, 3)) + 100 * np.eye(4, 3)[GRADES, None, None])
TAUGHT = np.float32(0.96 * np.eye(5)[GRADES] + 0.008)
BATCH = records.Batch(IMAGES, np.ones(16, bool), GRADES, DOMAINS, teacher=TAUGHT)
COUNTS = np.array([[40, 10, 20, 10, 0], [5, 5, 5, 20, 5]])
ONE_BLOCK = mock.patch.dict(resnet.ARCHITECTURES, small=resnet.Layout((1,), False, 8))


def among(names):
    """The papers' own method is among the default tests, and the baselines among the slow ones."""
    return [
        name if name == "dgadr" else pytest.param(name, marks=pytest.mark.slow) for name in names
    ]


each_method = pytest.mark.parametrize("name", among(methods.GRADING))


@pytest.fixture(scope="module", autouse=True)
def one_block():
    with ONE_BLOCK:
        yield


@functools.cache
def job(name):
    config = loading.load(name, {"data.root": "unused"}).config
    restart = optim.restart_at(config.optimizer.restart_step, STEPS)
    network, loss = classifier.Classifier("small"), grading.grade_loss(COUNTS, **config.loss)
    setup = grading.GradingSetup(network, {}, 1, 16, views.Policy(), loss, COUNTS, STEPS, restart)
    changes = {"name": "adam", "learning_rate": 0.003 if name == "vae_dg" else 0.03}
    return loop.Job(
        method=methods.build(setup, **config.method),
        optimizer=optim.make(STEPS, **{**config.optimizer, **changes}),
        batches=lambda start, stop: iter([jax.device_put(BATCH, mesh.split())] * (stop - start)),
        seed=0,
        num_steps=STEPS,
        log_every=1,
        checkpoint_every=STEPS // 2 + 1,
        validate_every=4,
        validate=lambda params, frozen, carry: {"loss": 1.0},
        rule=selection.swad() if config.train.selection == "swad" else selection.last(),
    )


@pytest.fixture
def train(monkeypatch):
    """The loop, with each method's step compiled once."""
    monkeypatch.setattr(step, "make", lambda method, optimizer, *_: compiled(method, optimizer))
    return loop.train


compiled = functools.cache(step.make)


def first_losses(name):
    """The losses and gradient norms of three late steps, where every penalty is on."""
    state, frozen, key = loop.start(job(name))
    state = state._replace(step=state.step + STEPS - 3)
    losses = []
    for batch in job(name).batches(0, 3):
        state, scalars = compiled(job(name).method, job(name).optimizer)(state, frozen, batch, key)
        losses.append([float(scalars[name]) for name in ("loss", "gradient_norm")])
    return losses


@each_method
def test_the_loss_falls_and_an_interruption_changes_nothing(name, train, tmp_path):
    def interrupted(start, stop):
        yield from job(name).batches(start, min(stop, STEPS // 2 + 2))
        if stop > 1:
            raise KeyboardInterrupt

    whole = train(job(name), tmp_path / "whole")
    # A penalty that starts late makes the whole loss jump, after which it would fall anyway.
    curve = "train/grade_loss" if name in ("fishr", "drgen") else "train/loss"
    losses = np.array([row[curve] for row in whole.history])
    assert losses[-8:].mean() < 0.8 * losses[:4].mean()
    assert max(row["train/accuracy"] for row in whole.history[-8:]) > 0.7
    assert set(whole.frozen) == {"conv1", "bn1"}
    assert set(whole.chosen.params["backbone"]) == {"layer1_0"}

    with pytest.raises(KeyboardInterrupt):
        train(dataclasses.replace(job(name), batches=interrupted), tmp_path / "broken")
    resumed = train(job(name), tmp_path / "broken")
    jax.tree.map(np.testing.assert_array_equal, resumed, whole)


@pytest.mark.parametrize("name", among(sorted(set(methods.GRADING) - {"erm"})))
def test_the_penalty_changes_the_gradient_and_trains_the_methods_own_weights(name):
    state, frozen, key = loop.start(job(name))

    def terms(params):
        total, (_, scalars) = job(name).method.loss(params, frozen, state.carry, BATCH, key, 20)
        return total - scalars["grade_loss"], scalars["penalty"]

    (rest, penalty), grads = jax.jit(jax.value_and_grad(terms, has_aux=True))(state.params)
    assert penalty > 0 and rest == pytest.approx(float(penalty), rel=0.02)
    for part in set(grads) - {"head"}:
        assert 1e-6 < optax.tree.norm(grads[part]) < np.inf, part


@pytest.fixture(scope="module")
def on_eight_devices(repository):
    environment = {
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "8",
        "PYTHONPATH": str(repository),
    }
    return json.loads(subprocess.check_output([sys.executable, __file__], env=environment))


@pytest.mark.full
@each_method
def test_eight_devices_give_the_results_of_one(name, on_eight_devices):
    assert on_eight_devices["devices"] == 8
    np.testing.assert_allclose(on_eight_devices[name], first_losses(name), rtol=5e-3)


if __name__ == "__main__":
    with ONE_BLOCK:
        results = {name: first_losses(name) for name in methods.GRADING}
    print(json.dumps({"devices": jax.device_count(), **results}))
