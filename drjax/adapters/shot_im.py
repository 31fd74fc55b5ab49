"""SHOT-IM (Liang et al. 2020): the backbone learns to make predictions confident, yet varied."""

import jax

from drjax.adapters import white_box
from drjax.graders import model
from drjax.records import Adapter


def make(grader: model.Grader, learning_rate: float) -> Adapter:
    return white_box.make(grader, _rule, white_box.backbone_weights(grader), learning_rate)


@white_box.minimizing
def _rule(logits: jax.Array, valid: jax.Array) -> jax.Array:
    pooled = jax.nn.logsumexp(jax.nn.log_softmax(logits), 0, where=valid[:, None])
    return white_box.entropies(logits).mean(where=valid) - white_box.entropies(pooled)
