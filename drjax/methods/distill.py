"""Distillation (Hinton et al. 2015): a student learns a teacher's probabilities beside the grades.

The teacher has graded each photograph once, before training, and `batch.teacher` has its answers.
"""

import jax
import jax.numpy as jnp
import optax

from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree

_LEAST_PROBABILITY = 1e-12


def make(
    setup: grading.GradingSetup, *, teacher: str, code: str, weight: float, temperature: float
) -> Method:
    del teacher, code  # The run opens the teacher; see `tasks.grade.teaching`.

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        each = divergences(out.logits, batch.teacher, temperature)
        if batch.unlabelled is not None:
            other_key = jax.random.fold_in(key, 1)
            other = setup.forward(params, frozen, out.carry, batch.unlabelled, other_key)
            of_unlabelled = divergences(other.logits, batch.unlabelled.teacher, temperature)
            each = jnp.concatenate([each, of_unlabelled])
            out = out._replace(carry=other.carry)
        return out.total((1 - weight) * setup.grade_loss(out.logits, batch), weight * each.mean())

    return Method(setup.init, loss)


def divergences(logits: jax.Array, taught: jax.Array, temperature: float) -> jax.Array:
    """Returns KL(teacher || student) [B], with both softened by the temperature.

    The factor of the squared temperature keeps the gradient's size the same at any temperature.
    """
    softened = jax.nn.softmax(jnp.log(jnp.maximum(taught, _LEAST_PROBABILITY)) / temperature)
    return temperature**2 * optax.kl_divergence(jax.nn.log_softmax(logits / temperature), softened)
