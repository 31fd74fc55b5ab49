"""Optimizers and rate schedules, with the update rules of PyTorch."""

import jax.numpy as jnp
import optax

from drjax import errors
from drjax.models import low_rank, stages
from drjax.records import Tree

_LATEST_RESTART = 0.3  # As a share of the run; Fishr restarts at step 1500 of 5000.


def make(
    num_steps: int,
    *,
    name: str,
    learning_rate: float,
    weight_decay: float,
    momentum: float,
    schedule: str,
    warmup_fraction: float,
    hold_fraction: float = 0.0,
    restart_step: int = 0,
    layer_decay: float = 1.0,
) -> optax.GradientTransformation:
    """Returns nesterov SGD or Adam, with decay added to the gradient, or AdamW.

    `momentum` is Adam's beta 1. The rate rises, holds, and then follows the schedule. Each
    block of the backbone has `layer_decay` times the rate of what is above it.
    """
    warmup_steps = int(warmup_fraction * num_steps)
    first = warmup_steps + int(hold_fraction * num_steps)
    errors.require(
        first < num_steps, "optimizer.warmup_fraction and hold_fraction must add up to under 1"
    )
    schedules = {
        "constant": optax.constant_schedule(learning_rate),
        "cosine": optax.cosine_decay_schedule(learning_rate, num_steps - first),
        "halfway": optax.piecewise_constant_schedule(learning_rate, {num_steps // 2 - first: 0.1}),
    }
    if schedule not in schedules:
        raise errors.unknown("optimizer.schedule", schedule, schedules)
    warmup = optax.linear_schedule(learning_rate / (warmup_steps + 1), learning_rate, warmup_steps)
    rate = optax.join_schedules([warmup, schedules[schedule]], [first])
    decay = optax.add_decayed_weights(weight_decay)
    directions = {
        "sgd": optax.chain(decay, optax.trace(momentum, nesterov=True)),
        "adam": optax.chain(decay, optax.scale_by_adam(momentum)),
        "adamw": optax.chain(optax.scale_by_adam(momentum), decay),
    }
    if name not in directions:
        raise errors.unknown("optimizer.name", name, directions)
    direction, restart = directions[name], restart_at(restart_step, num_steps)
    if restart:
        direction = _restarting(direction, restart)
    transformations = [direction, optax.scale_by_learning_rate(rate)]
    if layer_decay < 1:
        transformations.append(_by_height(layer_decay))
    return optax.chain(*transformations)


def clipped(inner: optax.GradientTransformation, max_norm: float) -> optax.GradientTransformation:
    """Clips the gradients' global norm first. Unlike a chain, it leaves the state's form alone."""

    def update(updates: Tree, state: Tree, params: Tree = None) -> tuple[Tree, Tree]:
        updates, _ = optax.clip_by_global_norm(max_norm).update(updates, optax.EmptyState())
        return inner.update(updates, state, params)

    return optax.GradientTransformation(inner.init, update)


def restart_at(restart_step: int, num_steps: int) -> int:
    """Returns the step of the restart, which comes earlier in a short run."""
    return min(restart_step, int(_LATEST_RESTART * num_steps))


def _by_height(decay: float) -> optax.GradientTransformation:
    def scale(updates: Tree, params: Tree) -> Tree:
        group = low_rank.COLLECTION if low_rank.COLLECTION in updates else "backbone"
        layers = updates[group]
        factors = {name: decay**height for name, height in stages.heights(layers).items()}
        return updates | {group: {n: optax.tree.scale(factors[n], layers[n]) for n in layers}}

    return optax.stateless(scale)


def _restarting(inner: optax.GradientTransformation, step: int) -> optax.GradientTransformation:
    """Forgets `inner`'s moments at one step, as they would not fit a loss that jumps there."""

    def update(updates: Tree, state: Tree, params: Tree = None) -> tuple[Tree, Tree]:
        count, moments = state
        moments = optax.tree.where(count == step, inner.init(params), moments)
        updates, moments = inner.update(updates, moments, params)
        return updates, (count + 1, moments)

    return optax.GradientTransformation(lambda params: (jnp.int32(0), inner.init(params)), update)
