"""The control for the white-box adapters: each batch's own BatchNorm statistics, and no update."""

import jax

from drjax import errors
from drjax.adapters import white_box
from drjax.graders import model
from drjax.records import Adapter, Tree


def make(grader: model.Grader, learning_rate: float) -> Adapter:
    errors.require(
        "batch_stats" in grader.variables,
        "the adapter statistics changes only BatchNorm, and this backbone has none; use none",
    )
    return white_box.make(grader, _rule, [], learning_rate)


def _rule(problem: white_box.Problem, state: Tree) -> tuple[Tree, jax.Array]:
    return state, problem.logits(state["params"])
