"""Empirical risk minimization: the grade loss on the pooled sources, and nothing else."""

import jax

from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree


def make(setup: grading.GradingSetup) -> Method:
    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        return setup.grade_loss(out.logits, batch), (out.carry, out.scalars)

    return Method(setup.init, loss)
