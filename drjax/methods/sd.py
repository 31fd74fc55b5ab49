"""Spectral decoupling (Pezeshki et al. 2021): a penalty on the size of the logits."""

import jax

from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree


def make(setup: grading.GradingSetup, *, penalty_weight: float) -> Method:
    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        penalty = penalty_weight * (out.logits**2).mean()
        return out.total(setup.grade_loss(out.logits, batch), penalty)

    return Method(setup.init, loss)
