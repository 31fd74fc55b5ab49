"""Textual inversion (Gal et al. 2022): a new token per grade, and nothing else, learns."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from drjax import records
from drjax.diffusion import loading, text
from drjax.methods import denoising
from drjax.records import Batch, Loss, Method, Tree


def prompts(tokenizer: text.Tokenizer, grades: Sequence[int]) -> np.ndarray:
    """The tokens [5, L] of every grade's prompt, in which those of `grades` are the new ones."""
    words = [text.prompt(grade, learned=grade in grades) for grade in range(records.NUM_GRADES)]
    return tokenizer(words, [text.new_token(grade) for grade in grades])


def flip_half(key: jax.Array, images: jax.Array) -> jax.Array:
    """Mirrors each image by chance, with a key of its own so that padding changes nothing."""

    def one(number: jax.Array, image: jax.Array) -> jax.Array:
        is_flipped = jax.random.bernoulli(jax.random.fold_in(key, number))
        return jnp.where(is_flipped, image[:, ::-1], image)

    return jax.vmap(one)(jnp.arange(len(images)), images)


def create(model: loading.DiffusionModel, grades: Sequence[int], first_token: int) -> Method:
    """The new rows are apart from the embedding, so not even weight decay reaches the old ones."""

    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        table = model.weights["text"]["embeddings.token_embedding"]["embedding"]
        weights = model.networks.frozen(model.weights)
        frozen = {"weights": weights, "prompts": prompts(model.tokenizer, grades)}
        return {"tokens": table[np.full(len(grades), first_token)]}, frozen, {}

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        weights = {**frozen["weights"], **params}
        key, flip_key = jax.random.split(key)
        batch = batch._replace(image=flip_half(flip_key, batch.image))
        squares = denoising.squared_errors(model.networks, weights, frozen["prompts"], batch, key)
        return squares.mean(where=batch.valid), (carry, {})

    return Method(init, loss)
