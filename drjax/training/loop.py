"""The one training loop. It knows a method only as a loss, and data only as batches."""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import optax

from drjax import errors
from drjax.records import Batch, Method, Scalars, Tree
from drjax.runtime import console, mesh, profiling, stopping
from drjax.training import checkpoints, history, selection, step


@dataclasses.dataclass(frozen=True)
class Job:
    """What to train. Each interval is in steps, and the final step ends every interval."""

    method: Method
    optimizer: optax.GradientTransformation
    batches: Callable[[int, int], Iterator[Batch]]  # Those from one step up to another
    seed: int
    num_steps: int
    log_every: int
    checkpoint_every: int
    validate_every: int = sys.maxsize
    validate: Callable[[Tree, Tree, Tree], dict[str, float]] | None = None  # params, frozen, carry
    rule: selection.Rule = dataclasses.field(default_factory=selection.last)
    shard: bool = False  # Whether the devices share the weights and the optimizer's state out
    precision: str = "float32"  # Of the method's activations


class Result(NamedTuple):
    chosen: selection.Chosen
    frozen: Tree
    history: list[history.Row]


def start(job: Job) -> tuple[step.State, Tree, jax.Array]:
    """Returns the first state, the frozen weights and the key that every step takes."""
    init_key, key = jax.random.split(jax.random.key(job.seed))
    (batch,) = job.batches(0, 1)
    return *step.init(job.method, job.optimizer, init_key, batch, job.shard), key


def train(job: Job, workdir: Path) -> Result:
    """Trains from the checkpoint in `workdir`, or from the start if there is none."""
    state, frozen, key = start(job)
    memory = mesh.put(job.rule.init(state), mesh.replicated())
    rows: list[history.Row] = []
    with contextlib.ExitStack() as stack:
        should_stop = stack.enter_context(stopping.deferred())
        stack.enter_context(checkpoints.quiet())
        store = checkpoints.Checkpoints(workdir)
        stack.callback(store.close)
        if store.has_any():
            like = checkpoints.shapes({"state": state, "selection": memory})
            del state, memory  # A device may not have room for two states.
            arrays, record = store.restore(like)
            state, memory, rows = arrays.pop("state"), arrays.pop("selection"), record["history"]
            console.say(f"Resuming from step {int(state.step)} of {job.num_steps}.")
        first = int(state.step)
        log = history.History(workdir, rows, first)
        batches = job.batches(first, job.num_steps)
        bar = stack.enter_context(
            console.progress(batches, "Training", job.num_steps, "step", first)
        )
        shardings = step.layout((state, frozen), job.shard)
        advance = step.make(job.method, job.optimizer, shardings, job.precision)
        previous = None
        for done, batch in enumerate(profiling.traced(bar), first + 1):
            state, scalars = advance(state, frozen, batch, key)
            memory = job.rule.track(memory, state)
            log.add(scalars)
            # Looking one step back lets the devices work on while the host waits.
            if previous:
                bar.set_postfix(loss=_finite_loss(previous, done - 1), refresh=False)
            previous = scalars
            to_log, to_validate, to_save = _due(job, done)
            to_stop = should_stop()
            if not (to_log or to_validate or to_save or to_stop):
                continue
            _finite_loss(scalars, done)
            scores = {}
            if to_validate and job.validate:
                scores = job.validate(state.params, frozen, state.carry)
                memory = job.rule.observe(memory, state, scores)
                listed = ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
                console.say(f"Step {done}, source validation: {listed}")
            log.write(done, scores)
            if to_save or to_stop:
                store.save(done, {"state": state, "selection": memory}, {"history": [*log.rows]})
            if to_stop:
                console.say(f"Stopping after step {done}, with a checkpoint.")
                break
        else:
            store.keep_latest()
    return Result(job.rule.choose(memory, state), frozen, log.rows)


def _due(job: Job, done: int) -> list[bool]:
    """Returns whether it is time to log, to validate and to save."""
    intervals = job.log_every, job.validate_every, job.checkpoint_every
    return [done % interval == 0 or done == job.num_steps for interval in intervals]


def _finite_loss(scalars: Scalars, number: int) -> float:
    loss, norm = float(scalars["loss"]), float(scalars["gradient_norm"])
    errors.require(
        math.isfinite(loss) and math.isfinite(norm),
        f"training stopped at step {number}, which is not finite (loss {loss:.3g}, gradient norm "
        f"{norm:.3g}); lower optimizer.learning_rate and use a new --workdir",
    )
    return loss
