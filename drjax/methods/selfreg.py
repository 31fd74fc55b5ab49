"""SelfReg (Kim et al. 2021): logits and features are drawn to those of the same grade."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax.methods import grading
from drjax.models import classifier
from drjax.records import Batch, Loss, Method, Tree


class Projection(nn.Module):
    """Three layers with batch normalization, which are used in training only."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in range(3):
            x = nn.Dense(x.shape[-1], use_bias=False)(nn.relu(x) if layer else x)
            x = nn.LayerNorm(1e-5, reduction_axes=0, use_fast_variance=False)(x)  # Over the batch
        return x


def partners(key: jax.Array, grades: jax.Array) -> jax.Array:
    """Returns a random permutation of the batch that keeps each grade in its places."""
    shuffled = jnp.lexsort((jax.random.uniform(key, grades.shape), grades))
    return jnp.zeros_like(shuffled).at[jnp.argsort(grades)].set(shuffled)


def distance(
    anchors: jax.Array, partners: jax.Array, first: jax.Array, second: jax.Array, share: jax.Array
) -> jax.Array:
    """Returns the mean squared distance to the first partner, and to a mix of both."""
    mixed = share * partners[first] + (1 - share) * partners[second]
    return (
        share * ((anchors - partners[first]) ** 2).mean()
        + (1 - share) * ((anchors - mixed) ** 2).mean()
    )


def make(setup: grading.GradingSetup, *, logit_weight: float, feature_weight: float) -> Method:
    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        key, own_key = jax.random.split(key)
        params, frozen, carry = setup.init(key, batch)
        features = jnp.zeros((1, classifier.num_features(setup.network)))
        projection = jax.jit(Projection().init)(own_key, features)
        return {**params, "projection": projection}, frozen, carry

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        key, share_key, *keys = jax.random.split(key, 4)
        out = setup.forward(params, frozen, carry, batch, key)
        first, second = (partners(drawn_key, batch.grade) for drawn_key in keys)
        drawn = first, second, jax.random.beta(share_key, 0.5, 0.5)
        projected = jnp.asarray(Projection().apply(params["projection"], out.features))
        penalty = logit_weight * distance(out.logits, out.logits, *drawn)
        penalty += feature_weight * distance(out.features, projected, *drawn)
        grade_loss = setup.grade_loss(out.logits, batch)
        return out.total(grade_loss, jax.lax.stop_gradient(jnp.minimum(grade_loss, 1)) * penalty)

    return Method(init, loss)
