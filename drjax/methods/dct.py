"""DCT (Guo and Lovell 2023): a triplet loss whose positives come from other domains only."""

import jax

from drjax.losses import alignment
from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree


def make(
    setup: grading.GradingSetup, *, alignment_weight: float, margin: float, num_neighbors: int
) -> Method:
    setup.require_domains("dct")

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        same_grade, same_domain = (x[:, None] == x for x in (batch.grade, batch.domain))
        positives, negatives = same_grade & ~same_domain, same_domain & ~same_grade
        triplet = alignment.triplet(out.features, positives, negatives, margin, num_neighbors)
        return out.total(setup.grade_loss(out.logits, batch), alignment_weight * triplet)

    return Method(setup.init, loss)
