"""TENT (Wang et al. 2021): the normalization layers learn to make predictions confident."""

import jax

from drjax.adapters import white_box
from drjax.graders import model
from drjax.records import Adapter


def make(grader: model.Grader, learning_rate: float) -> Adapter:
    return white_box.make(grader, _rule, white_box.normalization_weights(grader), learning_rate)


@white_box.minimizing
def _rule(logits: jax.Array, valid: jax.Array) -> jax.Array:
    return white_box.entropies(logits).mean(where=valid)
