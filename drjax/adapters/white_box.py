"""What the adapters that open the grader share: batch statistics, and SGD on some weights.

Each grades a batch before it learns from it.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util

from drjax.graders import model
from drjax.records import Adapted, Adapter, Tree

_REFERENCE_BATCH = 64  # The rate is stated for this batch, and is in proportion for others.


class Problem(NamedTuple):
    """One batch, as an adapter's rule sees it."""

    logits: Callable[[Tree], jax.Array]  # From the adapted weights
    valid: jax.Array
    descend: Callable[[Tree, Tree], Tree]  # From a state and gradients, the next state
    first: Tree  # The state at the start of the stream


# From a batch and a state (`params`, `optimizer` and any extras), the next state and the logits.
Rule = Callable[[Problem, Tree], tuple[Tree, jax.Array]]


def is_normalization(path: tuple[str, ...]) -> bool:
    return path[0] == "backbone" and path[-2].startswith(("bn", "downsample_1", "norm"))


def entropies(logits: jax.Array) -> jax.Array:
    return -jnp.sum(jax.nn.softmax(logits) * jax.nn.log_softmax(logits), -1)


def minimizing(objective: Callable[[jax.Array, jax.Array], jax.Array]) -> Rule:
    """The rule of one gradient step on `objective(logits, valid)`."""

    def rule(problem: Problem, state: Tree) -> tuple[Tree, jax.Array]:
        def loss(params: Tree) -> tuple[jax.Array, jax.Array]:
            logits = problem.logits(params)
            return objective(logits, problem.valid), logits

        grads, logits = jax.grad(loss, has_aux=True)(state["params"])
        return problem.descend(state, grads), logits

    return rule


def make(
    grader: model.Grader,
    rule: Rule,
    adapts: Callable[[tuple[str, ...]], bool],
    learning_rate: float,
    **extras: Any,
) -> Adapter:
    """`adapts` picks the weights by their path. `extras` are further entries of the state."""

    def init(key: jax.Array) -> Tree:
        return _first_state(grader.variables, adapts, extras)

    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        static = grader.spec, rule, adapts
        return advance(*static, grader.variables, learning_rate, extras, state, images, valid)

    return Adapter(init, step)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def advance(
    spec: model.Spec,
    rule: Rule,
    adapts: Callable[[tuple[str, ...]], bool],
    variables: Tree,
    learning_rate: float,
    extras: Tree,
    state: Tree,
    images: jax.Array,
    valid: jax.Array,
) -> tuple[Tree, Adapted]:
    weights = traverse_util.flatten_dict(variables["params"], sep="/")

    def logits(params: Tree) -> jax.Array:
        merged = {**variables, "params": traverse_util.unflatten_dict(weights | params, sep="/")}
        return model.logits(merged, images, spec, valid)

    def descend(state: Tree, grads: Tree) -> Tree:
        grads = optax.tree.scale(valid.sum() / _REFERENCE_BATCH, grads)
        updates, optimizer = _sgd(learning_rate).update(grads, state["optimizer"])
        params = optax.apply_updates(state["params"], updates)
        return {**state, "params": params, "optimizer": optimizer}

    first = _first_state(variables, adapts, extras)
    state, found = rule(Problem(logits, valid, descend, first), state)
    return state, Adapted(jax.nn.softmax(found), {"entropy": entropies(found).mean(where=valid)})


def _sgd(learning_rate: float) -> optax.GradientTransformation:
    return optax.sgd(learning_rate, momentum=0.9)


def _first_state(variables: Tree, adapts: Callable[[tuple[str, ...]], bool], extras: Tree) -> Tree:
    weights = traverse_util.flatten_dict(variables["params"])
    params = {"/".join(path): weight for path, weight in weights.items() if adapts(path)}
    return {"params": params, "optimizer": _sgd(1).init(params), **extras}
