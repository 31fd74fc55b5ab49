"""The training state, and the compiled step that advances it.

The loss is multiplied by a scale, and the gradients are divided by it. If they overflow, the
step is taken again at a lower scale. So no batch is skipped, and a checkpoint needs no scale.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from drjax.records import Batch, Loss, Method, Scalars, Tree
from drjax.runtime import mesh

_value_and_grad = functools.partial(jax.value_and_grad, has_aux=True)
_FIRST_SCALE, _BACKOFF = 1024.0, 32.0


class State(NamedTuple):
    step: jax.Array  # The number of updates so far
    params: Tree
    carry: Tree
    opt_state: Tree


class _Attempt(NamedTuple):
    scale: jax.Array
    loss: Loss
    grads: Tree


def layout(tree: Tree, shard: bool) -> Tree:
    """Returns the shardings of arrays that every device holds whole, or with `shard` in part."""
    return jax.tree.map(lambda leaf: mesh.sharded(leaf.shape) if shard else mesh.replicated(), tree)


def init(
    method: Method,
    optimizer: optax.GradientTransformation,
    key: jax.Array,
    batch: Batch,
    shard: bool = False,
) -> tuple[State, Tree]:
    """Returns the state before the first step and the method's frozen weights, on the devices."""
    trees = jnp.zeros((), jnp.int32), *method.init(key, batch)
    count, params, frozen, carry = mesh.put(trees, layout(trees, shard))
    shardings = layout(jax.eval_shape(optimizer.init, params), shard)
    opt_state = jax.jit(optimizer.init, out_shardings=shardings)(params)
    return State(count, params, carry, opt_state), frozen


def make(
    method: Method,
    optimizer: optax.GradientTransformation,
    shardings: Tree = None,
    precision: str = "float32",
) -> Callable[[State, Tree, Batch, jax.Array], tuple[State, Scalars]]:
    """Returns `step(state, frozen, batch, key)`, which consumes `state`.

    The key is the run's, the same at every step. The batch is global, so BatchNorm and
    mining see all of it, however many devices share the work. `shardings` is the `layout` of
    the state and the frozen weights, if they are not whole on every device. `precision` is that
    of the method's activations.
    """
    everywhere = mesh.replicated()

    def step(state: State, frozen: Tree, batch: Batch, key: jax.Array) -> tuple[State, Scalars]:
        def objective(params: Tree) -> Loss:
            own_key = jax.random.fold_in(key, state.step)
            return method.loss(params, frozen, state.carry, batch, own_key, state.step)

        differentiate = scaled_value_and_grad if precision == "float16" else _value_and_grad
        (loss, (carry, scalars)), grads = differentiate(objective)(state.params)
        params = state.params
        if everywhere.num_devices > 1:
            # Or XLA fuses a kernel's update with its use in the backward pass, which then waits
            # at each layer for the devices to sum that kernel's gradient.
            params = jax.lax.optimization_barrier(params)
        updates, opt_state = optimizer.update(grads, state.opt_state, params)
        params = optax.apply_updates(params, updates)
        scalars = {**scalars, "loss": loss, "gradient_norm": optax.tree.norm(grads)}
        return State(state.step + 1, params, carry, opt_state), scalars

    of_state, of_frozen = shardings or (everywhere, everywhere)
    return jax.jit(
        step,
        in_shardings=(of_state, of_frozen, mesh.split(), everywhere),
        out_shardings=(of_state, everywhere),
        donate_argnums=0,
    )


def trace(
    method: Method,
    optimizer: optax.GradientTransformation,
    batch: Batch,
    shard: bool = False,
    precision: str = "float32",
) -> jax.stages.Traced:
    """Returns the step's program, from shapes alone. It can be counted, lowered or compiled."""

    def start(key: jax.Array, batch: Batch) -> tuple[State, Tree]:
        params, frozen, carry = method.init(key, batch)
        return State(jnp.int32(0), params, carry, optimizer.init(params)), frozen

    key = jax.eval_shape(jax.random.key, 0)
    trees = jax.eval_shape(start, key, batch)
    advance: Any = make(method, optimizer, layout(trees, shard), precision)
    return advance.trace(*trees, batch, key)


def scaled_value_and_grad(objective: Callable[[Tree], Loss]) -> Callable[[Tree], tuple[Loss, Tree]]:
    """Works as `jax.value_and_grad` with `has_aux`, and adds `loss_scale` to the scalars."""

    def differentiate(params: Tree) -> tuple[Loss, Tree]:
        # The forward pass is inside the loop, though only the backward pass depends on the scale.
        # What passes into a loop is kept whole and in float32, which nearly doubles the memory.
        def attempt(last: _Attempt) -> _Attempt:
            scale = last.scale / _BACKOFF
            vjp: Any = jax.vjp  # Its declared types differ between releases.
            loss, pull_back, rest = vjp(objective, params, has_aux=True)
            return _Attempt(scale, (loss, rest), optax.tree.scale(1 / scale, pull_back(scale)[0]))

        def should_try(last: _Attempt) -> jax.Array:
            return (last.scale > 1) & ~jnp.isfinite(optax.tree.norm(last.grads))

        untried = _Attempt(
            jnp.float32(_FIRST_SCALE * _BACKOFF),
            optax.tree.zeros_like(jax.eval_shape(objective, params)),
            optax.tree.full_like(params, jnp.nan),
        )
        scale, (loss, (carry, scalars)), grads = jax.lax.while_loop(should_try, attempt, untried)
        return (loss, (carry, {**scalars, "loss_scale": scale})), grads

    return differentiate
