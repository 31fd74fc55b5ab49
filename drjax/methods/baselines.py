"""The baselines that are only a loss, with no layers or state of their own."""

import jax
import jax.numpy as jnp

from drjax.losses import alignment
from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree


def erm(setup: grading.GradingSetup) -> Method:
    """Empirical risk minimization: the grade loss on the pooled sources, and nothing else."""

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        return setup.grade_loss(out.logits, batch), (out.carry, out.scalars)

    return Method(setup.init, loss)


def spectral_decoupling(setup: grading.GradingSetup, *, penalty_weight: float) -> Method:
    """Pezeshki et al. 2021: a penalty on the size of the logits."""

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        penalty = penalty_weight * (out.logits**2).mean()
        return out.total(setup.grade_loss(out.logits, batch), penalty)

    return Method(setup.init, loss)


def dct(
    setup: grading.GradingSetup, *, alignment_weight: float, margin: float, num_neighbors: int
) -> Method:
    """Guo and Lovell 2023: a triplet loss whose positives come from other domains only."""
    setup.require_domains("dct")

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        same_grade = batch.grade[:, None] == batch.grade
        same_domain = batch.domain[:, None] == batch.domain
        positives, negatives = same_grade & ~same_domain, same_domain & ~same_grade
        triplet = alignment.triplet(out.features, positives, negatives, margin, num_neighbors)
        return out.total(setup.grade_loss(out.logits, batch), alignment_weight * triplet)

    return Method(setup.init, loss)


def mixup(setup: grading.GradingSetup, *, alpha: float) -> Method:
    """Zhang et al. 2018: blends of two photographs. The lesser one's loss is the logged penalty."""

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        key, share_key = jax.random.split(key)
        share = jax.random.beta(share_key, alpha, alpha)
        share = jnp.maximum(share, 1 - share)
        # A batch is in random order, and a shift passes only one image between devices.
        views = setup.view(batch, key)
        blends = share * views + (1 - share) * jnp.roll(views, 1, 0)
        partners = batch._replace(grade=jnp.roll(batch.grade, 1), domain=jnp.roll(batch.domain, 1))
        out = setup.forward(params, frozen, carry, batch, key, blends)
        larger, smaller = (setup.grade_loss(out.logits, labels) for labels in (batch, partners))
        return out.total(share * larger, (1 - share) * smaller)

    return Method(setup.init, loss)
