"""VAE-DG (Chokuwa and Khan 2023): the grade is read from the latents of an autoencoder."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax.methods import grading
from drjax.models import classifier
from drjax.records import Batch, Loss, Method, Tree


class Decoder(nn.Module):
    """From latents to a 32 px image in (0, 1). It is used in training only."""

    @nn.compact
    def __call__(self, latents: jax.Array) -> jax.Array:
        x = nn.Dense(1024)(nn.relu(nn.Dense(1024)(latents))).reshape(-1, 4, 4, 64)
        for width in 32, 8, 3:
            x = nn.ConvTranspose(width, (3, 3), (2, 2))(nn.relu(x))
        return nn.sigmoid(x)


def make(setup: grading.GradingSetup, *, reconstruction_weight: float, kl_weight: float) -> Method:
    """Divides the published loss by 50,000 and the batch size, so that any optimizer serves."""
    setup.require_linear_head("vae_dg")
    setup = dataclasses.replace(setup, network=setup.network.clone(has_encoder=True))

    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        key, own_key = jax.random.split(key)
        params, frozen, carry = setup.init(key, batch)
        latents = jnp.zeros((1, len(params["head"]["kernel"])))
        return {**params, "decoder": jax.jit(Decoder().init)(own_key, latents)}, frozen, carry

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        key, noise_key = jax.random.split(key)
        views = setup.view(batch, key)
        out = setup.forward(params, frozen, carry, batch, key, views)
        encoder = classifier.LatentEncoder().bind({"params": params[classifier.ENCODER]})
        mean, log_variance = encoder(out.features)
        latents = mean + jax.random.normal(noise_key, mean.shape) * jnp.exp(log_variance / 2)
        logits = latents @ params["head"]["kernel"] + params["head"]["bias"]
        small = Decoder().bind(params["decoder"])(latents)
        error = jnp.sum((jax.image.resize(small, views.shape, "bilinear") - views) ** 2)
        kl = jnp.mean(mean**2 + jnp.expm1(log_variance) - log_variance) / 2
        penalty = (reconstruction_weight * error + kl_weight * kl) / len(views)
        return out.total(setup.grade_loss(logits, batch), penalty)

    return Method(init, loss)
