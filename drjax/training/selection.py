"""Which weights a run keeps: those of one step, or an average with its BatchNorm statistics.

A rule sees source validation scores, never the target.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from drjax.records import Tree
from drjax.training import step

SWAD_VALIDATIONS = 20  # It needs so many in a run to find where the loss bottoms out and rises.


class Chosen(NamedTuple):
    step: jax.Array
    params: Tree
    carry: Tree


class Rule(NamedTuple):
    """Pure functions over a memory, a tree of arrays that is part of each checkpoint.

    `track` follows every step, and `observe` every validation.
    """

    init: Callable[[step.State], Tree]
    observe: Callable[[Tree, step.State, dict[str, float]], Tree]
    choose: Callable[[Tree, step.State], Chosen]
    track: Callable[[Tree, step.State], Tree] = lambda memory, state: memory


@jax.jit
def _copy(state: step.State) -> Chosen:
    """The next step consumes the state, so a memory needs buffers of its own."""
    return jax.tree.map(jnp.copy, Chosen(state.step, state.params, state.carry))


def last() -> Rule:
    """Keeps the weights after the final step."""
    return Rule(
        init=lambda state: {},
        observe=lambda memory, state, scores: memory,
        choose=lambda memory, state: Chosen(state.step, state.params, state.carry),
    )


def best(metric: str) -> Rule:
    """Keeps the weights with the highest validation `metric`; of equals, the later ones."""

    @jax.jit
    def remember(state: step.State, score: float) -> Tree:
        return {"score": jnp.float32(score), "chosen": _copy(state)}

    def observe(memory: Tree, state: step.State, scores: dict[str, float]) -> Tree:
        return remember(state, scores[metric]) if scores[metric] >= memory["score"] else memory

    return Rule(
        init=lambda state: remember(state, -jnp.inf),
        observe=observe,
        choose=lambda memory, state: memory["chosen"],
    )


class _Mean(NamedTuple):
    num_steps: jax.Array
    chosen: Chosen


def moving_average(decay: float) -> Rule:
    """Keeps an exponential average, which forgets faster at first so that short runs can use it."""

    @functools.partial(jax.jit, donate_argnums=0)
    def track(memory: Chosen, state: step.State) -> Chosen:
        return _move(memory, _copy(state), jnp.maximum(1 - decay, 9 / (10 + state.step)))

    return Rule(
        init=_copy,
        observe=lambda memory, state, scores: memory,
        choose=lambda memory, state: memory,
        track=track,
    )


def swad(convergence: int = 3, tolerance: int = 6, ratio: float = 0.3) -> Rule:
    """SWAD (Cha et al. 2021): the mean over all steps in the valley of the validation loss.

    The valley starts with the first interval whose loss is the least of `convergence` in a row.
    It ends once `tolerance` losses in a row lie more than `ratio` above that one. An interval
    above the limit waits, and joins the mean if the loss comes back in time.
    """

    def init(state: step.State) -> Tree:
        means = {
            name: _Mean(jnp.int32(0), _copy(state)) for name in ("interval", "waiting", "kept")
        }
        return {**means, "level": jnp.float32(jnp.inf), "age": jnp.int32(0), "above": jnp.int32(0)}

    @functools.partial(jax.jit, donate_argnums=0)
    def track(memory: Tree, state: step.State) -> Tree:
        latest = _Mean(jnp.int32(1), _copy(state))
        return {**memory, "interval": _join(memory["interval"], latest)}

    @jax.jit
    def observe(memory: Tree, state: step.State, scores: dict[str, float]) -> Tree:
        loss, interval = jnp.float32(scores["loss"]), memory["interval"]
        empty = interval._replace(num_steps=jnp.int32(0))
        waiting = _join(memory["waiting"], interval)
        new = {**memory, "interval": empty, "waiting": empty, "age": memory["age"] + 1, "above": 0}
        starts = {**new, "kept": interval, "level": loss, "age": 1}
        goes_on = {**new, "kept": _join(memory["kept"], waiting)}
        waits = {**new, "waiting": waiting, "above": memory["above"] + 1}
        cases = [
            memory["above"] >= tolerance,
            (memory["age"] < convergence) & (loss < memory["level"]),
            loss <= (1 + ratio) * memory["level"],
        ]
        return jax.tree.map(
            lambda *leaves: jnp.select(cases, leaves[:3], leaves[3]).astype(leaves[0].dtype),
            memory,
            starts,
            goes_on,
            waits,
        )

    return Rule(init, observe, lambda memory, state: memory["kept"].chosen, track)


def _join(earlier: _Mean, later: _Mean) -> _Mean:
    count = earlier.num_steps + later.num_steps
    return _Mean(count, _move(earlier.chosen, later.chosen, later.num_steps / count))


def _move(old: Chosen, new: Chosen, share: jax.Array) -> Chosen:
    """Whole numbers, such as the step, take their new values."""

    def move(a: jax.Array, b: jax.Array) -> jax.Array:
        is_float = jnp.issubdtype(a.dtype, jnp.floating)
        return (a + share * (b - a)).astype(a.dtype) if is_float else b

    return jax.tree.map(move, old, new)
