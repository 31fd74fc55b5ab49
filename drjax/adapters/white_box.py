"""The adapters that open the grader: TENT, SHOT-IM, SAR and their control.

All use the statistics of the batch, and grade it before they take a step of SGD on some weights.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util

from drjax import errors, records
from drjax.graders import model
from drjax.models import families, stages
from drjax.records import Adapted, Adapter, Tree

_REFERENCE_BATCH = 64  # The rate is stated for this batch, and is in proportion for others.
# SAR's settings
_MARGIN = 0.4 * math.log(records.NUM_GRADES)
_COLLAPSED = 0.2 * math.log(records.NUM_GRADES) / math.log(1000)  # 0.2 was chosen for ImageNet.
_RADIUS = 0.05
_UNSET = -1.0


class Problem(NamedTuple):
    """One batch, as an adapter's rule sees it."""

    logits: Callable[[Tree], jax.Array]  # From the adapted weights
    valid: jax.Array
    descend: Callable[[Tree, Tree], Tree]  # From a state and gradients, the next state
    first: Tree  # The state at the start of the stream


# From a batch and a state (`params`, `optimizer` and any extras), the next state and the logits.
Update = Callable[[Problem, Tree], tuple[Tree, jax.Array]]


def statistics(grader: model.Grader, learning_rate: float) -> Adapter:
    """The control: each batch's own BatchNorm statistics, and no update."""
    errors.require(
        "batch_stats" in grader.variables,
        "the adapter statistics changes only BatchNorm, and this backbone has none; use none",
    )
    return _adapter(grader, _no_update, [], learning_rate)


def tent(grader: model.Grader, learning_rate: float) -> Adapter:
    """TENT (Wang et al. 2021): the normalization layers learn to make predictions confident."""
    return _adapter(grader, _tent_rule, _normalization_weights(grader), learning_rate)


def shot_im(grader: model.Grader, learning_rate: float) -> Adapter:
    """SHOT-IM (Liang et al. 2020): the backbone learns to be confident, yet varied."""
    return _adapter(grader, _shot_im_rule, _backbone_weights(grader), learning_rate)


def sar(grader: model.Grader, learning_rate: float) -> Adapter:
    """SAR (Niu et al. 2023): TENT on confident photographs, sharpness-aware, reset on collapse."""
    paths = _normalization_weights(grader)
    adapted = [path for path in paths if stages.of(path.split("/")[1]) < stages.LAST]
    errors.require(
        adapted,
        "sar leaves the last stage alone, and a network of your own is all one stage; use tent",
    )
    return _adapter(grader, _sar_rule, adapted, learning_rate, running=jnp.float32(_UNSET))


def weights(variables: Tree) -> dict[str, jax.Array]:
    """Returns a grader's weights by path, such as `backbone/bn1/scale`."""
    return traverse_util.flatten_dict(variables["params"], sep="/")


def replace(variables: Tree, changed: Tree) -> Tree:
    """Returns the variables, with some weights replaced by path."""
    params = traverse_util.unflatten_dict(weights(variables) | changed, sep="/")
    return {**variables, "params": params}


def _normalization_weights(grader: model.Grader) -> list[str]:
    """Returns the paths of the scales and biases of the backbone's normalization layers."""
    layers = families.of(grader.spec.architecture).normalization_layers
    paths = [path for path in _backbone_weights(grader) if path.split("/")[-2].startswith(layers)]
    errors.require(
        paths, "this adapter tunes normalization layers, and the model has none; use shot_im"
    )
    return paths


def _backbone_weights(grader: model.Grader) -> list[str]:
    return [path for path in weights(grader.variables) if path.startswith("backbone/")]


def _entropies(logits: jax.Array) -> jax.Array:
    return -jnp.sum(jax.nn.softmax(logits) * jax.nn.log_softmax(logits), -1)


def _minimizing(objective: Callable[[jax.Array, jax.Array], jax.Array]) -> Update:
    """Returns the rule of one gradient step on `objective(logits, valid)`."""

    def rule(problem: Problem, state: Tree) -> tuple[Tree, jax.Array]:
        def loss(params: Tree) -> tuple[jax.Array, jax.Array]:
            logits = problem.logits(params)
            return objective(logits, problem.valid), logits

        grads, logits = jax.grad(loss, has_aux=True)(state["params"])
        return problem.descend(state, grads), logits

    return rule


def _no_update(problem: Problem, state: Tree) -> tuple[Tree, jax.Array]:
    return state, problem.logits(state["params"])


@_minimizing
def _tent_rule(logits: jax.Array, valid: jax.Array) -> jax.Array:
    return _entropies(logits).mean(where=valid)


@_minimizing
def _shot_im_rule(logits: jax.Array, valid: jax.Array) -> jax.Array:
    pooled = jax.nn.logsumexp(jax.nn.log_softmax(logits), 0, where=valid[:, None])
    return _entropies(logits).mean(where=valid) - _entropies(pooled)


def _sar_rule(problem: Problem, state: Tree) -> tuple[Tree, jax.Array]:
    def loss(params: Tree, among: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        logits = problem.logits(params)
        each = _entropies(logits)
        reliable = among & (each < _MARGIN)
        return each.sum(where=reliable) / jnp.maximum(reliable.sum(), 1), (logits, reliable)

    slope = jax.value_and_grad(loss, has_aux=True)
    (_, (logits, reliable)), grads = slope(state["params"], problem.valid)
    uphill = _RADIUS / (optax.tree.norm(grads) + 1e-12)
    nearby = optax.tree.add_scale(state["params"], uphill, grads)
    (entropy, (_, reliable)), grads = slope(nearby, reliable)

    running = state["running"]
    averaged = jnp.where(running == _UNSET, entropy, 0.9 * running + 0.1 * entropy)
    running = jnp.where(reliable.any(), averaged, running)
    state = {**problem.descend(state, grads), "running": running}
    has_collapsed = (running != _UNSET) & (running < _COLLAPSED)
    return optax.tree.where(has_collapsed, problem.first, state), logits


def _adapter(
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
    return state, Adapted(jax.nn.softmax(graded), {"entropy": _entropies(graded).mean(where=valid)})


def _sgd(learning_rate: float) -> optax.GradientTransformation:
    return optax.sgd(learning_rate, momentum=0.9)


def _first_state(variables: Tree, adapted: Sequence[str], extras: Tree) -> Tree:
    every_weight = weights(variables)
    params = {path: every_weight[path] for path in adapted}
    return {"params": params, "optimizer": _sgd(1).init(params), **extras}
