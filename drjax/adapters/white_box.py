"""What the adapters that open the grader share: batch statistics, and SGD on some weights.

Each grades a batch before it learns from it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util

from drjax import errors
from drjax.graders import model
from drjax.models import families
from drjax.records import Adapted, Adapter, Tree

_REFERENCE_BATCH = 64  # The rate is stated for this batch, and is in proportion for others.


class Problem(NamedTuple):
    """One batch, as an adapter's rule sees it."""

    logits: Callable[[Tree], jax.Array]  # From the adapted weights
    valid: jax.Array
    descend: Callable[[Tree, Tree], Tree]  # From a state and gradients, the next state
    first: Tree  # The state at the start of the stream


# From a batch and a state (`params`, `optimizer` and any extras), the next state and the logits.
Update = Callable[[Problem, Tree], tuple[Tree, jax.Array]]


def weights(variables: Tree) -> dict[str, jax.Array]:
    """A grader's weights by path, such as `backbone/bn1/scale`."""
    return traverse_util.flatten_dict(variables["params"], sep="/")


def replace(variables: Tree, changed: Tree) -> Tree:
    """The variables, with some weights replaced by path."""
    params = traverse_util.unflatten_dict(weights(variables) | changed, sep="/")
    return {**variables, "params": params}


def normalization_weights(grader: model.Grader) -> list[str]:
    """The paths of the scales and biases of the backbone's normalization layers."""
    layers = families.of(grader.spec.architecture).normalization_layers
    paths = [path for path in backbone_weights(grader) if path.split("/")[-2].startswith(layers)]
    errors.require(
        paths, "this adapter tunes normalization layers, and the model has none; use shot_im"
    )
    return paths


def backbone_weights(grader: model.Grader) -> list[str]:
    return [path for path in weights(grader.variables) if path.startswith("backbone/")]


def entropies(logits: jax.Array) -> jax.Array:
    return -jnp.sum(jax.nn.softmax(logits) * jax.nn.log_softmax(logits), -1)


def minimizing(objective: Callable[[jax.Array, jax.Array], jax.Array]) -> Update:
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
    rule: Update,
    adapted: Sequence[str],
    learning_rate: float,
    **extras: Any,
) -> Adapter:
    """`adapted` has the paths of the weights that change. `extras` are added to the state."""

    def init(key: jax.Array) -> Tree:
        return _first_state(grader.variables, adapted, extras)

    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        static = grader.spec, rule, tuple(adapted)
        return advance(*static, grader.variables, learning_rate, extras, state, images, valid)

    return Adapter(init, step)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def advance(
    spec: model.Spec,
    rule: Update,
    adapted: tuple[str, ...],
    variables: Tree,
    learning_rate: float,
    extras: Tree,
    state: Tree,
    images: jax.Array,
    valid: jax.Array,
) -> tuple[Tree, Adapted]:
    def logits(params: Tree) -> jax.Array:
        return model.logits(replace(variables, params), images, spec, valid)

    def descend(state: Tree, grads: Tree) -> Tree:
        grads = optax.tree.scale(valid.sum() / _REFERENCE_BATCH, grads)
        updates, optimizer = _sgd(learning_rate).update(grads, state["optimizer"])
        params = optax.apply_updates(state["params"], updates)
        return {**state, "params": params, "optimizer": optimizer}

    first = _first_state(variables, adapted, extras)
    state, graded = rule(Problem(logits, valid, descend, first), state)
    return state, Adapted(jax.nn.softmax(graded), {"entropy": entropies(graded).mean(where=valid)})


def _sgd(learning_rate: float) -> optax.GradientTransformation:
    return optax.sgd(learning_rate, momentum=0.9)


def _first_state(variables: Tree, adapted: Sequence[str], extras: Tree) -> Tree:
    every_weight = weights(variables)
    params = {path: every_weight[path] for path in adapted}
    return {"params": params, "optimizer": _sgd(1).init(params), **extras}
