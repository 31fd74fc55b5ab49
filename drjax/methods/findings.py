"""Trains the outputs for macular oedema and for lesions beside any method's grade.

Graded photographs train the oedema output where it is labelled, and those of grade 0 are negatives
for both. Photographs with masks need no grade: a few go through the network with each batch.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax

from drjax import errors
from drjax.augment import views
from drjax.methods import network
from drjax.records import Batch, Loss, Method, Scalars, Tree

_OEDEMA, _FALSE_LESIONS, _MASKS = "oedema_loss", "false_mark_loss", "mask_loss"
_FALSE_LESION_WEIGHT = 0.25  # It is low, as an eye of grade 0 may hold a lesion that was missed.
_MIN_COVER = 0.2  # Of a pixel, after resampling


def graded_losses(oedema: jax.Array | None, lesions: jax.Array | None, batch: Batch) -> Scalars:
    """Returns the losses on the graded photographs' logits, from `Classifier.find`."""
    losses = {}
    if oedema is not None:
        each = optax.sigmoid_binary_cross_entropy(oedema, batch.oedema == 1)
        losses[_OEDEMA] = jnp.mean(each * (batch.oedema >= 0))
    if lesions is not None:
        strongest = lesions.max((1, 2, 3))
        losses[_FALSE_LESIONS] = jnp.mean(jax.nn.softplus(strongest) * (batch.grade == 0))
    return losses


def add(
    method: Method, setup: network.NetworkSetup, *, oedema_weight: float, lesion_weight: float
) -> Method:
    """Returns the method, with the losses of the outputs that the network has."""
    outputs = setup.network.findings

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        total, (new_carry, scalars) = method.loss(params, frozen, carry, batch, key, step)
        errors.require(
            _OEDEMA in scalars or _FALSE_LESIONS in scalars,
            "this method shows the network pictures of its own making, which the labels of "
            "findings do not fit; use another method, or leave findings unset",
        )
        if outputs.oedema:
            total += oedema_weight * scalars[_OEDEMA]
        if outputs.lesions:
            mask_key = jax.random.fold_in(key, len(batch.valid))
            scalars = {**scalars, _MASKS: _mask_loss(setup, params, frozen, carry, batch, mask_key)}
            lesion_loss = scalars[_MASKS] + _FALSE_LESION_WEIGHT * scalars[_FALSE_LESIONS]
            total += lesion_weight * lesion_loss
        return total, (new_carry, scalars)

    return Method(method.init, loss)


def unpack(masked: jax.Array | np.ndarray, count: int) -> jax.Array:
    """Returns the `count` masks of `Batch.masked`, as uint8 [M, H, W, count] of 0 and 255."""
    return 255 * (jnp.asarray(masked)[..., 3:] >> jnp.arange(count, dtype=jnp.uint8) & 1)


def in_cells(masks: jax.Array, side: int) -> jax.Array:
    """Returns whether each of `side` by `side` cells holds any of the masks [M, S, S, L]."""
    size = masks.shape[1]
    holds = np.float32(np.arange(size) * side // size == np.arange(side)[:, None])
    return jnp.einsum("yi,xj,mijl->myxl", holds, holds, jnp.float32(masks > _MIN_COVER)) > 0


def _mask_loss(
    setup: network.NetworkSetup,
    params: Tree,
    frozen: Tree,
    carry: Tree,
    batch: Batch,
    key: jax.Array,
) -> jax.Array:
    size, policy = setup.image_size, dataclasses.replace(setup.policy, erase=0.0)
    if batch.masked_maps is not None:  # They are those of the plain view.
        policy = views.Policy()
    unpacked = unpack(batch.masked, len(setup.network.findings.lesions))
    masks = views.masks(key, unpacked, size, policy)
    x, first = batch.masked_maps, setup.frozen_stages
    if x is None:
        x, first = views.random(key, batch.masked[..., :3], size, policy), 0
    # So few images must not set BatchNorm's statistics.
    maps, _ = setup.maps(params, frozen, carry, x, jnp.ones(len(x), bool), first, train=False)
    _, logits = setup.network.bind(network.variables(params, frozen, carry)).find(maps)
    assert logits is not None
    losses = optax.sigmoid_binary_cross_entropy(logits, in_cells(masks, logits.shape[1]))
    return losses.sum(-1).mean()
