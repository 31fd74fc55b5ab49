"""`random:tiny`: an untrained model in Stable Diffusion's form, small enough to tune on a CPU."""

import itertools

import jax
import numpy as np

from drjax import records
from drjax.diffusion import components, patches, text
from drjax.records import Tree

NAME = "random:tiny"
_WIDTH, _LENGTH = 32, 16
_UNET = {
    "sample_size": 8,
    "in_channels": patches.NUM_CHANNELS,
    "out_channels": patches.NUM_CHANNELS,
    "block_out_channels": [_WIDTH],
    "down_block_types": ["DownBlock2D"],
    "up_block_types": ["UpBlock2D"],
    "layers_per_block": 1,
    "attention_head_dim": 1,
    "cross_attention_dim": _WIDTH,
}
SCHEDULE = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012}


def build() -> tuple[components.Networks, text.Tokenizer, Tree]:
    tokenizer = _tokenizer()
    encoder = {
        "vocab_size": tokenizer.num_rows,
        "hidden_size": _WIDTH,
        "intermediate_size": 2 * _WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": _LENGTH,
    }
    networks = components.Networks(_UNET, None, encoder, SCHEDULE)
    random = np.random.default_rng(0)

    def draw(path: jax.tree_util.KeyPath, like: jax.ShapeDtypeStruct) -> np.ndarray:
        kind = jax.tree_util.keystr(path[-1:], simple=True)
        deviations = {"kernel": (like.size / like.shape[-1]) ** -0.5, "embedding": 1}
        values = random.normal(kind == "scale", deviations.get(kind, 0), like.shape)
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
