"""Untrained models in Stable Diffusion's form, small enough for a CPU.

`random:tiny` is for phantoms. `random:small` learns real photographs' latents.
"""

import itertools

import jax
import numpy as np

from drjax import records
from drjax.diffusion import components, patches, text
from drjax.records import Tree

NAME, SMALL = "random:tiny", "random:small"
_WIDTH, _LENGTH = 32, 16
_UNET = {
    "sample_size": 8,
    "block_out_channels": [_WIDTH],
    "down_block_types": ["DownBlock2D"],
    "up_block_types": ["UpBlock2D"],
    "layers_per_block": 1,
    "attention_head_dim": 1,
    "cross_attention_dim": _WIDTH,
}
_SMALL_UNET = {
    **_UNET,
    "block_out_channels": [64, 128],
    "down_block_types": ["DownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "UpBlock2D"],
    "attention_head_dim": 2,
}
_LAST_IN_A_BRANCH = "conv2", "proj_out", "conv_out"
SCHEDULE = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012}


def build(
    name: str = NAME, num_channels: int = patches.NUM_CHANNELS
) -> tuple[components.Networks, text.Tokenizer, Tree]:
    tokenizer = _tokenizer()
    encoder = {
        "vocab_size": tokenizer.num_rows,
        "hidden_size": _WIDTH,
        "intermediate_size": 2 * _WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": _LENGTH,
    }
    channels = {"in_channels": num_channels, "out_channels": num_channels}
    unet = (_SMALL_UNET if name == SMALL else _UNET) | channels
    networks = components.Networks(unet, None, encoder, SCHEDULE)
    random = np.random.default_rng(0)

    def draw(path: jax.tree_util.KeyPath, like: jax.ShapeDtypeStruct) -> np.ndarray:
        kind = jax.tree_util.keystr(path[-1:], simple=True)
        deviations = {"kernel": (like.size / like.shape[-1]) ** -0.5, "embedding": 1}
        values = random.normal(kind == "scale", deviations.get(kind, 0), like.shape)
        if name == SMALL and jax.tree_util.keystr(path[-2:-1], simple=True) in _LAST_IN_A_BRANCH:
            values *= 0  # Each block then starts as the identity, and learns far sooner.
        return values.astype(np.float32)

    return networks, tokenizer, jax.tree.map_with_path(draw, networks.weight_shapes())


def _tokenizer() -> text.Tokenizer:
    """It spells every word out, but for those of the prompts."""
    words = sorted({w for grade in range(records.NUM_GRADES) for w in text.prompt(grade).split()})
    vocabulary = [*text.SYMBOLS, *(symbol + text.WORD_END for symbol in text.SYMBOLS)]
    merges: list[tuple[str, str]] = []
    for word in [*words, "the"]:
        # Joining from the end, each merge holds the word's end and so cannot split another word.
        pieces = [word[-1] + text.WORD_END, *word[-2::-1]]
        endings = list(itertools.accumulate(pieces, lambda ending, letter: letter + ending))
        merges += zip(pieces[1:], endings[:-1], strict=True)
        vocabulary += endings
    tokens = list(dict.fromkeys([*vocabulary, text.START, text.END]))
    numbers = {token: number for number, token in enumerate(tokens)}
    return text.Tokenizer(numbers, dict(zip(merges, itertools.count())), _LENGTH, len(tokens))
