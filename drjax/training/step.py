"""The training state, and the compiled step that advances it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from drjax.records import Batch, Loss, Method, Scalars, Tree
from drjax.runtime import mesh
from drjax.training import loss_scaling

_value_and_grad = functools.partial(jax.value_and_grad, has_aux=True)


class State(NamedTuple):
    step: jax.Array  # The number of updates so far
    params: Tree
    carry: Tree
    opt_state: Tree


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

        differentiate = loss_scaling.value_and_grad if precision == "float16" else _value_and_grad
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
