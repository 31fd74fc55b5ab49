"""DreamBooth (Ruiz et al. 2023): the UNet and the text encoder learn what the grades look like."""

import jax

from drjax import records
from drjax.diffusion import loading, text
from drjax.methods import denoising
from drjax.models import low_rank
from drjax.records import Batch, Loss, Method, Tree

CLASS = records.NUM_GRADES  # What a class photograph has in the place of a grade
MAX_GRADIENT_NORM = 1.0
_TRAINED = ("unet", "text")

# The layers of the UNet and the text encoder that get low-rank factors
ATTENTION = "to_q", "to_k", "to_v", "to_out_0", "q_proj", "k_proj", "v_proj", "out_proj"


def create(model: loading.DiffusionModel, *, prior_weight: float, lora_rank: int) -> Method:
    """Trains all their weights, or with `lora_rank` only low-rank factors."""

    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        params, kept = {part: model.weights[part] for part in _TRAINED}, model.weights
        if lora_rank:
            params = jax.jit(low_rank.init, static_argnums=(2, 3))(
                key, params, lora_rank, ATTENTION
            )
            kept = model.networks.frozen(kept, but=ATTENTION)
        else:
            kept = {part: x for part, x in kept.items() if part not in _TRAINED}
        prompts = [*map(text.prompt, range(records.NUM_GRADES)), text.CLASS_PROMPT]
        return params, {"weights": kept, "prompts": model.tokenizer(prompts)}, {}

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        weights = low_rank.merge(frozen["weights"], params)
        squares = denoising.squared_errors(model.networks, weights, frozen["prompts"], batch, key)
        instance = squares.mean(where=batch.valid & (batch.grade != CLASS))
        if not prior_weight:
            return instance, (carry, {})
        prior = squares.mean(where=batch.valid & (batch.grade == CLASS))
        return instance + prior_weight * prior, (carry, {"instance": instance, "prior": prior})

    return Method(init, loss)
