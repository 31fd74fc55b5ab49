"""SAR (Niu et al. 2023): TENT on confident photographs, sharpness-aware, and reset on collapse."""

import math

import jax
import jax.numpy as jnp
import optax

from drjax import errors, records
from drjax.adapters import white_box
from drjax.graders import model
from drjax.models import stages
from drjax.records import Adapter, Tree

_MARGIN = 0.4 * math.log(records.NUM_GRADES)
_COLLAPSED = 0.2 * math.log(records.NUM_GRADES) / math.log(1000)  # 0.2 was chosen for ImageNet.
_RADIUS = 0.05
_UNSET = -1.0


def make(grader: model.Grader, learning_rate: float) -> Adapter:
    paths = white_box.normalization_weights(grader)
    adapted = [path for path in paths if stages.of(path.split("/")[1]) < stages.LAST]
    errors.require(
        adapted,
        "sar leaves the last stage alone, and a network of your own is all one stage; use tent",
    )
    return white_box.make(grader, _rule, adapted, learning_rate, running=jnp.float32(_UNSET))


def _rule(problem: white_box.Problem, state: Tree) -> tuple[Tree, jax.Array]:
    def loss(params: Tree, among: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        logits = problem.logits(params)
        entropies = white_box.entropies(logits)
        reliable = among & (entropies < _MARGIN)
        return entropies.sum(where=reliable) / jnp.maximum(reliable.sum(), 1), (logits, reliable)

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
