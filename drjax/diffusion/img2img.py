"""Guided image-to-image sampling (Meng et al. 2022), as one compiled loop over a sharded batch."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from drjax.diffusion import components
from drjax.records import Tree
from drjax.runtime import mesh


@dataclasses.dataclass(frozen=True)
class Sampling:
    strength: float  # The share of the steps that is run, from the photograph's noised latents
    guidance: float
    num_steps: int
    scheduler: str
    from_noise: bool = False  # Text to image: ignores the photograph, at strength 1

    @property
    def num_run(self) -> int:
        return self.num_steps if self.from_noise else int(self.num_steps * self.strength)


def sample(
    networks: components.Networks,
    settings: Sampling,
    weights: Tree,
    images: jax.Array,
    tokens: jax.Array,
    noise: jax.Array,
) -> jax.Array:
    """Returns variants of uint8 images, as floats in [0, 1].

    Args:
        tokens: [B, 2, L], of the prompt to move away from and the one to move towards.
        noise: [B, 2, ...], for the autoencoder's posterior and for the diffusion.
    """
    if not settings.num_run:
        return networks.decode(weights, networks.encode(weights, images, 0 * noise[:, 0]))
    latents = noise[:, 1]
    sampler = networks.sampler(settings.scheduler, settings.num_steps, latents.shape)
    timesteps = sampler.timesteps[settings.num_steps - settings.num_run :]
    if not settings.from_noise:
        clean = networks.encode(weights, images, noise[:, 0])
        latents = networks.add_noise(clean, latents, timesteps[:1])
    # An image's two passes are neighbours in the batch, and so stay on its device.
    context = networks.embed(weights, tokens.reshape(-1, tokens.shape[-1]))

    def step(carry: tuple[jax.Array, Tree], timestep: jax.Array) -> tuple[Tree, None]:
        latents, state = carry
        times = jnp.full(len(context), timestep)
        both = networks.predict_noise(weights, latents.repeat(2, 0), times, context)
        away, towards = jnp.unstack(both.reshape(-1, 2, *both.shape[1:]), axis=1)
        guided = away + settings.guidance * (towards - away)
        return sampler.step(state, guided, timestep, latents), None

    (latents, _), _ = jax.lax.scan(step, (latents, sampler.state), timesteps)
    return networks.decode(weights, latents)


def make(
    networks: components.Networks, settings: Sampling
) -> Callable[[Tree, ArrayLike, ArrayLike, ArrayLike], jax.Array]:
    """Returns `generate(weights, images, tokens, seeds)`. An image's noise is its seed's alone."""

    def generate(
        weights: Tree, images: jax.Array, tokens: jax.Array, seeds: jax.Array
    ) -> jax.Array:
        shape = (2, *networks.noise_shape(images))
        noise = jax.vmap(lambda seed: jax.random.normal(jax.random.key(seed), shape))(seeds)
        return sample(networks, settings, weights, images, tokens, noise)

    split = mesh.split()
    shardings = mesh.replicated(), split, split, split
    return jax.jit(generate, in_shardings=shardings, out_shardings=split)


def trace(
    networks: components.Networks, settings: Sampling, count: int, side: int
) -> jax.stages.Traced:
    """Returns the program that makes `count` images, from shapes alone."""
    length = networks.text_encoder.max_position_embeddings
    images = jax.ShapeDtypeStruct((count, side, side, 3), jnp.uint8)
    tokens = jax.ShapeDtypeStruct((count, 2, length), jnp.int32)
    seeds = jax.ShapeDtypeStruct((count,), jnp.int32)
    generate: Any = make(networks, settings)
    weights = jax.eval_shape(networks.frozen, networks.weight_shapes())
    return generate.trace(weights, images, tokens, seeds)
