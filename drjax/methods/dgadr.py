"""DG-ADR (Chokuwa and Khan): the grade loss plus DomAlign on the pooled features."""

import jax

from drjax import losses
from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree


def make(
    setup: grading.GradingSetup, *, alignment_weight: float, margin: float, num_neighbors: int
) -> Method:
    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        alignment = losses.domain_alignment(
            out.features, batch.grade, batch.domain, margin=margin, num_neighbors=num_neighbors
        )
        out.scalars["alignment"] = alignment
        return out.total(setup.grade_loss(out.logits, batch), alignment_weight * alignment)

    return Method(setup.init, loss)
