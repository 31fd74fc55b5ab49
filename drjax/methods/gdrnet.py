"""GDRNet (Che et al. 2023): degraded views, a contrastive term, and a rebalanced grade loss."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from drjax.augment import fundus, views
from drjax.losses import alignment
from drjax.methods import grading
from drjax.records import Batch, Loss, Method, Tree

_DARK = 0.04  # Outside the field of view, no channel is brighter.


def pairs(key: jax.Array, images: jax.Array, size: int, policy: views.Policy) -> jax.Array:
    """Returns a weak and a strong view [B, 2, size, size, 3] from one draw of `policy`."""
    key, own_key = jax.random.split(key)
    side = images.shape[1]
    shared = views.random(key, images, side, policy)
    # With the same key, the crop and the flips are the same.
    geometry = dataclasses.replace(policy, jitter=0, hue=0, greyscale=0)
    fields = views.random(key, images, side, geometry).max(-1, keepdims=True) > _DARK

    def cut(key: jax.Array, image: jax.Array) -> jax.Array:
        u = jax.random.uniform(key, (4,))
        top, left = jnp.int32(u[:2] * (side - size + 1))
        image = jax.lax.dynamic_slice(image, (top, left, 0), (size, size, 3))
        image = jnp.where(policy.vertical_flip & (u[2] < 0.5), image[::-1], image)
        return jnp.where(policy.horizontal_flip & (u[3] < 0.5), image[:, ::-1], image)

    def pair(key: jax.Array, image: jax.Array, field: jax.Array) -> jax.Array:
        keys = jax.random.split(key, 3)
        return jax.vmap(cut)(keys[:2], jnp.stack([image, fundus.degrade(keys[2], image, field)]))

    drawn = jax.vmap(pair)(jax.random.split(own_key, len(images)), shared, fields)
    return jax.lax.optimization_barrier(drawn)


def rebalanced(
    losses: jax.Array, batch: Batch, domain_sizes: np.ndarray, grade_sizes: np.ndarray, power: float
) -> jax.Array:
    """Averages `losses` [B] under inverse frequencies, each scaled to a batch mean of 1."""
    for sizes, index in (domain_sizes, batch.domain), (grade_sizes, batch.grade):
        weights = jnp.asarray(sizes, jnp.float32)[index] ** -power
        losses *= weights / weights.mean()
    return losses.mean()


def contrast(weak: jax.Array, strong: jax.Array, temperature: float) -> jax.Array:
    return alignment.nt_xent(weak, strong, temperature)[0] * temperature / 0.07


def make(
    setup: grading.GradingSetup,
    *,
    contrastive_weight: float,
    temperature: float,
    single_source_temperature: float,
    balance_power: float,
) -> Method:
    temperature = single_source_temperature if setup.is_single_source else temperature
    sizes = setup.grade_counts.sum(1), setup.grade_counts.sum(0)

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        count, size = len(batch.image), setup.image_size
        images = pairs(key, batch.image, size, setup.policy).reshape(-1, size, size, 3)
        twice = jax.tree.map(lambda array: jnp.repeat(array, 2, 0), batch)
        out = setup.forward(params, frozen, carry, twice, key, images)
        alone = jax.tree.map(lambda array: array[:, None], (out.logits[1::2], batch))
        supervised = rebalanced(jax.vmap(setup.grade_loss)(*alone), batch, *sizes, balance_power)
        features = out.features.reshape(count, 2, -1)
        penalty = contrastive_weight * contrast(features[:, 0], features[:, 1], temperature)
        progress = step / setup.num_steps
        return out.total(progress * supervised, (1 - progress) * penalty)

    return Method(setup.init, loss)
