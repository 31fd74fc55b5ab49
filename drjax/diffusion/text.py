"""DR-Aug's prompts, and CLIP's byte-pair tokenizer and text encoder."""

import dataclasses
import itertools
import unicodedata
from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import regex

CLASS_PROMPT = "a photo of fundus"
GRADE_WORDS = ("no", "mild", "moderate", "severe", "proliferative")
START, END, WORD_END = "<|startoftext|>", "<|endoftext|>", "</w>"
_WORD = regex.compile(r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+")
# A byte that Latin-1 can print stands for itself; the others take the characters from 256 on.
_PRINTABLE = {*range(33, 127), *range(161, 173), *range(174, 256)}
_HIDDEN = sorted(set(range(256)) - _PRINTABLE)
SYMBOLS = [chr(byte if byte in _PRINTABLE else 256 + _HIDDEN.index(byte)) for byte in range(256)]


def new_token(grade: int) -> str:
    return f"<{GRADE_WORDS[grade]}_diabetic_retinopathy>"


def prompt(grade: int, learned: bool = False) -> str:
    """Returns a grade's prompt, in words or with the token that textual inversion learns."""
    name = new_token(grade) if learned else f"{GRADE_WORDS[grade]} diabetic retinopathy"
    return f"{CLASS_PROMPT} with {name}"


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    vocabulary: Mapping[str, int]
    ranks: Mapping[tuple[str, str], int]  # Of the merges
    length: int
    num_rows: int  # Of the encoder's embedding, after which new tokens are numbered

    def __call__(self, prompts: Sequence[str], new_tokens: Sequence[str] = ()) -> np.ndarray:
        """Returns int32 [prompts, length], each cut or padded to the length."""
        start, end = self.vocabulary[START], self.vocabulary[END]
        rows = np.full((len(prompts), self.length), end, np.int32)
        for row, words in zip(rows, prompts, strict=True):
            tokens = [start, *self.split(words, new_tokens)][: self.length - 1]
            row[: len(tokens)] = tokens
        return rows

    def split(self, words: str, new_tokens: Sequence[str] = ()) -> list[int]:
        """Returns the tokens of the words alone."""
        whole = {token: self.num_rows + number for number, token in enumerate(new_tokens)}
        whole |= {token: self.vocabulary[token] for token in (START, END)}
        tokens = []
        for part in regex.split(r"(\L<whole>)", words, whole=list(whole)):
            if part in whole:
                tokens.append(whole[part])
                continue
            for word in _WORD.findall(unicodedata.normalize("NFC", part).lower()):
                tokens += [self.vocabulary.get(piece, whole[END]) for piece in self._merge(word)]
        return tokens

    def _merge(self, word: str) -> list[str]:
        pieces = [SYMBOLS[byte] for byte in word.encode(errors="replace")]
        pieces[-1] += WORD_END
        while merges := [
            (self.ranks[pair], at)
            for at, pair in enumerate(itertools.pairwise(pieces))
            if pair in self.ranks
        ]:
            _, at = min(merges)
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
        return pieces


class TextEncoder(nn.Module):
    """Maps tokens [B, L] to states [B, L, width]. Fields and layers have their published names."""

    vocab_size: int = 49408
    hidden_size: int = 512
    intermediate_size: int = 2048
    num_hidden_layers: int = 12
    num_attention_heads: int = 8
    max_position_embeddings: int = 77
    layer_norm_eps: float = 1e-5

    @nn.compact
    def __call__(self, tokens: jax.Array, new_rows: jax.Array | None = None) -> jax.Array:
        """`new_rows` [N, width] embed the tokens that are numbered from `vocab_size`."""
        width, length = self.hidden_size, self.max_position_embeddings
        words = nn.Embed(self.vocab_size, width, name="embeddings.token_embedding")
        x = words(jnp.minimum(tokens, self.vocab_size - 1))
        if new_rows is not None:
            new = new_rows[jnp.maximum(tokens - self.vocab_size, 0)]
            x = jnp.where(tokens[..., None] >= self.vocab_size, new, x)
        x += nn.Embed(length, width, name="embeddings.position_embedding")(jnp.arange(length))
        for number in range(self.num_hidden_layers):
            x = self._layer(x, f"encoder.layers_{number}")
        return nn.LayerNorm(self.layer_norm_eps, name="final_layer_norm")(x)

    def _layer(self, x: jax.Array, name: str) -> jax.Array:
        y = nn.LayerNorm(self.layer_norm_eps, name=f"{name}.layer_norm1")(x)
        heads = (*x.shape[:2], self.num_attention_heads, -1)
        q, k, v = (
            nn.Dense(self.hidden_size, name=f"{name}.self_attn.{part}_proj")(y).reshape(heads)
            for part in "qkv"
        )
        y = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        x += nn.Dense(self.hidden_size, name=f"{name}.self_attn.out_proj")(y)
        y = nn.LayerNorm(self.layer_norm_eps, name=f"{name}.layer_norm2")(x)
        y = nn.Dense(self.intermediate_size, name=f"{name}.mlp.fc1")(y)
        return x + nn.Dense(self.hidden_size, name=f"{name}.mlp.fc2")(y * nn.sigmoid(1.702 * y))
