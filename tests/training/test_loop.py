"""The loop, driven by a method that has nothing to do with grading."""

import dataclasses
import signal
import threading

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from drjax import errors, records
from drjax.runtime import run_mirror, stopping
from drjax.training import checkpoints, loop, selection


def batches(start, stop):
    return (records.Batch(np.full(2, n, np.float32), np.ones(2, bool)) for n in range(start, stop))


def loss(params, frozen, carry, batch, key, step):
    """Under SGD at rate 1, the weight counts the steps in units of `frozen`."""
    scalars = {"batch": batch.image.mean(), "noise": jax.random.uniform(key)}
    return -params["w"] * frozen, (carry + scalars["noise"], scalars)


def init(key, batch):
    return {"w": jnp.zeros(())}, jnp.float32(2), jnp.zeros(())


JOB = loop.Job(
    method=records.Method(init, loss),
    optimizer=optax.sgd(1.0),
    batches=batches,
    seed=0,
    num_steps=10,
    log_every=2,
    checkpoint_every=4,
    validate_every=2,
    validate=lambda params, frozen, carry: {"auc": -abs(float(params["w"] / frozen) - 4)},
    rule=selection.best("auc"),
)


def test_rows_hold_the_means_since_the_last_row(tmp_path):
    job = dataclasses.replace(JOB, log_every=4, validate_every=99, rule=selection.last())
    chosen, _, history = loop.train(job, tmp_path)
    assert [(row["step"], row["train/batch"]) for row in history] == [(4, 1.5), (8, 5.5), (10, 8.5)]
    assert [row.get("validation/auc") for row in history] == [None, None, -6]
    assert len({row["train/noise"] for row in history}) == 3
    assert (chosen.step, chosen.params["w"]) == (10, 20)
    (events,) = tmp_path.glob("events.out.tfevents.*")
    assert events.read_bytes().count(b"train/batch") == 3


def test_the_best_weights_survive_an_interruption(tmp_path, capsys):
    def interrupted(start, stop):
        yield from batches(start, min(stop, 9))
        if stop > 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.train(dataclasses.replace(JOB, batches=interrupted), tmp_path / "broken")
    resumed, whole = loop.train(JOB, tmp_path / "broken"), loop.train(JOB, tmp_path / "whole")
    assert "Resuming from step 8" in capsys.readouterr().out
    assert (resumed.chosen.step, resumed.chosen.params["w"]) == (4, 8)
    assert resumed == whole == loop.train(JOB, tmp_path / "whole")


def test_sigterm_saves_the_step_in_hand(tmp_path, capsys):
    def signalling(start, stop):
        for number, batch in enumerate(batches(start, stop), start + 1):
            if number == 6:
                signal.raise_signal(signal.SIGTERM)
            yield batch

    with pytest.raises(errors.Stopped), stopping.on_sigterm():
        loop.train(dataclasses.replace(JOB, batches=signalling), tmp_path / "a")
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert loop.train(JOB, tmp_path / "a") == loop.train(JOB, tmp_path / "b")
    assert "Resuming from step 6" in capsys.readouterr().out


def test_the_profiler_leaves_a_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("DRJAX_PROFILE", str(tmp_path / "profile"))
    loop.train(JOB, tmp_path / "run")
    (trace,) = tmp_path.glob("profile/**/*.xplane.pb")
    assert b"step" in trace.read_bytes()


@pytest.mark.parametrize("bad_step", [5, 8])
@pytest.mark.parametrize("part", ["loss", "gradient"])
def test_a_non_finite_step_stops_the_run_and_is_never_saved(tmp_path, bad_step, part):
    def failing(params, frozen, carry, batch, key, step):
        value, rest = loss(params, frozen, carry, batch, key, step)
        fine = step + 1 != bad_step
        zero = params["w"] - jax.lax.stop_gradient(params["w"])
        return value + (jnp.log(1.0 * fine) if part == "loss" else jnp.sqrt(zero + fine)), rest

    with pytest.raises(errors.DrjaxError, match=f"stopped at step {bad_step}, which is not finite"):
        loop.train(dataclasses.replace(JOB, method=records.Method(init, failing)), tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["4"]


def test_training_goes_on_while_a_checkpoint_is_uploaded(bucket):
    """The upload of step 4 waits for step 8, which would never come if training waited too."""
    has_gone_on, waits = threading.Event(), []

    def hold_up(path):
        if "checkpoints/4/arrays/" in path:
            waits.append(has_gone_on.wait(20))
        return True

    def announcing(start, stop):
        for number, batch in enumerate(batches(start, stop), start + 1):
            if number == 8:
                has_gone_on.set()
            yield batch

    bucket.before_upload = hold_up
    with run_mirror.of("gs://eyes/run") as folder:
        loop.train(dataclasses.replace(JOB, batches=announcing), folder)
        assert not (folder / "checkpoints").exists()
        assert "10/commit_success.txt" in bucket.below("eyes/run/checkpoints/")
        checkpoints.remove(folder)
    assert waits and all(waits) and not bucket.below("eyes/run/checkpoints/")
