"""Fishr (Rame et al. 2022): the head's gradients must vary alike in every domain."""

import jax
import jax.numpy as jnp

from drjax import records
from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree


def variances(
    logits: jax.Array, features: jax.Array, grades: jax.Array, members: jax.Array
) -> jax.Array:
    """Returns each domain's variance of the per-photograph gradients: [D, C + 1, 5].

    The last row is the bias's, and `members` is one-hot [B, D]. A gradient is the outer product
    of the features and the error, so the sums need no gradient to be stored. The domains' shares
    of a batch differ, so the estimate is the unbiased one.
    """
    error = jax.nn.softmax(logits) - jax.nn.one_hot(grades, records.NUM_GRADES)
    inputs = jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)
    sums, squares = (
        jnp.einsum("bd,bc,bk->dck", members, inputs**n, error**n, precision="highest")
        for n in (1, 2)
    )
    counts = members.sum(0)[:, None, None]
    return (squares - sums**2 / jnp.maximum(counts, 1)) / jnp.maximum(counts - 1, 1)


def make(setup: grading.GradingSetup, *, penalty_weight: float, decay: float) -> Method:
    """The penalty starts where the optimizer restarts; the averages run from the first step."""
    setup.require_domains("fishr")
    setup.require_linear_head("fishr")
    (domains,) = setup.grade_counts.sum(1).nonzero()

    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        params, frozen, carry = setup.init(key, batch)
        shape = len(domains), len(params["head"]["kernel"]) + 1, records.NUM_GRADES
        return params, frozen, {**carry, "variances": jnp.zeros(shape)}

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        out = setup.forward(params, frozen, carry, batch, key)
        members = jnp.float32(batch.domain[:, None] == domains)
        new, old = variances(out.logits, out.features, batch.grade, members), carry["variances"]
        # One photograph has no variance, so its domain's average waits.
        averages = jnp.where(
            members.sum(0)[:, None, None] > 1, old + (1 - decay) * (new - old), old
        )
        mismatch = (averages / (1 - decay)).var(0).mean()
        out.carry["variances"], out.scalars["mismatch"] = averages, mismatch
        penalty = jnp.where(step >= setup.restart_step, penalty_weight, 0) * mismatch
        return out.total(setup.grade_loss(out.logits, batch), penalty)

    return Method(init, loss)
