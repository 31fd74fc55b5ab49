"""DreamBooth and textual inversion, which both minimize the error of the predicted noise."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from drjax import records
from drjax.diffusion import components, loading, text
from drjax.models import low_rank
from drjax.records import Batch, Loss, Method, Tree

CLASS = records.NUM_GRADES  # What a class photograph has in the place of a grade
MAX_GRADIENT_NORM = 1.0
_TRAINED = ("unet", "text")

# The layers of the UNet and the text encoder that get low-rank factors
ATTENTION = "to_q", "to_k", "to_v", "to_out_0", "q_proj", "k_proj", "v_proj", "out_proj"


class Draws(NamedTuple):
    posterior: jax.Array  # Noise for the autoencoder's sample
    noise: jax.Array
    timesteps: jax.Array


def draw(networks: components.Networks, key: jax.Array, batch: Batch) -> Draws:
    """Each image has a key of its own, so that padding changes nothing."""

    def one(number: jax.Array) -> Draws:
        noise_key, time_key = jax.random.split(jax.random.fold_in(key, number))
        shape = networks.noise_shape(batch.image)
        posterior, noise = jax.random.normal(noise_key, (2, *shape))
        return Draws(posterior, noise, jax.random.randint(time_key, (), 0, networks.num_timesteps))

    return jax.vmap(one)(jnp.arange(len(batch.image)))


def squared_errors(
    networks: components.Networks, weights: Tree, prompts: jax.Array, batch: Batch, key: jax.Array
) -> jax.Array:
    """Returns each image's mean squared error, [B], under the prompt `prompts[batch.grade]`."""
    posterior, noise, timesteps = draw(networks, key, batch)
    noisy = networks.add_noise(networks.encode(weights, batch.image, posterior), noise, timesteps)
    context = networks.embed(weights, prompts[batch.grade])
    predicted = networks.predict_noise(weights, noisy, timesteps, context)
    return jnp.mean((predicted - noise) ** 2, (1, 2, 3))


def dreambooth(model: loading.DiffusionModel, *, prior_weight: float, lora_rank: int) -> Method:
    """Ruiz et al. 2023: trains the UNet and the text encoder, or low-rank factors for them."""

    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        params, kept = {part: model.weights[part] for part in _TRAINED}, model.weights
        if lora_rank:
            params = low_rank.init(key, params, lora_rank, ATTENTION)
            kept = model.networks.frozen(kept, but=ATTENTION)
        else:
            kept = {part: tree for part, tree in kept.items() if part not in _TRAINED}
        prompts = [*map(text.prompt, range(records.NUM_GRADES)), text.CLASS_PROMPT]
        return params, {"weights": kept, "prompts": model.tokenizer(prompts)}, {}

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        weights = low_rank.merge(frozen["weights"], params)
        squares = squared_errors(model.networks, weights, frozen["prompts"], batch, key)
        instance = squares.mean(where=batch.valid & (batch.grade != CLASS))
        if not prior_weight:
            return instance, (carry, {})
        prior = squares.mean(where=batch.valid & (batch.grade == CLASS))
        return instance + prior_weight * prior, (carry, {"instance": instance, "prior": prior})

    return Method(init, loss)


def learned_prompts(tokenizer: text.Tokenizer, grades: Sequence[int]) -> np.ndarray:
    """Returns the tokens [5, L] of every grade's prompt, with new tokens for `grades`."""
    words = [text.prompt(grade, learned=grade in grades) for grade in range(records.NUM_GRADES)]
    return tokenizer(words, [text.new_token(grade) for grade in grades])


def flip_half(key: jax.Array, images: jax.Array) -> jax.Array:
    """Mirrors each image by chance, with a key of its own so that padding changes nothing."""

    def one(number: jax.Array, image: jax.Array) -> jax.Array:
        is_flipped = jax.random.bernoulli(jax.random.fold_in(key, number))
        return jnp.where(is_flipped, image[:, ::-1], image)

    return jax.vmap(one)(jnp.arange(len(images)), images)


def textual_inversion(
    model: loading.DiffusionModel, grades: Sequence[int], first_token: int
) -> Method:
    """Gal et al. 2022: trains a new token for each grade, and nothing else.

    The new rows are apart from the embedding, so not even weight decay reaches the old ones.
    """

    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        table = model.weights["text"]["embeddings.token_embedding"]["embedding"]
        weights = model.networks.frozen(model.weights)
        frozen = {"weights": weights, "prompts": learned_prompts(model.tokenizer, grades)}
        return {"tokens": table[np.full(len(grades), first_token)]}, frozen, {}

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        weights = {**frozen["weights"], **params}
        key, flip_key = jax.random.split(key)
        if not components.are_latents(batch.image):  # Mirrored latents are no image's.
            batch = batch._replace(image=flip_half(flip_key, batch.image))
        squares = squared_errors(model.networks, weights, frozen["prompts"], batch, key)
        return squares.mean(where=batch.valid), (carry, {})

    return Method(init, loss)
