"""Mixup (Zhang et al. 2018): training on blends of two photographs, and of their grades."""

import jax
import jax.numpy as jnp

from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree


def make(setup: grading.GradingSetup, *, alpha: float) -> Method:
    """The logged penalty is the lesser photograph's share of the loss."""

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
        larger, smaller = (setup.grade_loss(out.logits, x) for x in (batch, partners))
        return out.total(share * larger, (1 - share) * smaller)

    return Method(setup.init, loss)
