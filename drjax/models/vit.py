"""The vision transformer of ViT, DeiT, DINOv2, DINOv3 and SigLIP, at any input size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from drjax.models import blocks, kernels, low_rank, stages
from drjax.records import Tree


class Architecture(NamedTuple):
    width: int
    depth: int  # Blocks; each stage has a quarter of them.
    num_heads: int
    hidden_width: int
    patch_size: int
    grid_size: int  # Patches a side for which positions were learned; 0 if they are rotary
    num_tokens: int  # Before the patches: any class token, then those of distillation or registers
    has_scales: bool  # DINOv2's learned scale on each residual branch
    epsilon: float
    antialias: bool = False  # Whether the positions are smoothed when they are resized
    pools_first: bool = False  # Whether the final normalization is that of the patches' mean
    corners: bool = True  # Whether it reads the patches that lie beyond a round field
    two_depths: bool = False  # Whether each token also keeps what it was before the last stage
    rotary_base: float = 0.0  # If not 0, positions rotate the queries and keys, as in DINOv3.
    activation: str = "gelu"  # One of `ACTIVATIONS`
    is_gated: bool = False  # Whether half of `fc1`'s outputs, activated, multiply the other half


ARCHITECTURES = {"tiny_vit": Architecture(32, 4, 2, 64, 8, 4, 1, False, 1e-6)}  # For the demo
ACTIVATIONS = {"gelu": kernels.gelu, "gelu_tanh": kernels.gelu_tanh, "silu": kernels.silu}
MIN_DEPTH = stages.LAST
LINEAR_LAYERS = "qkv", "proj", "fc1", "fc2"  # Of a block


def block_names(depth: int) -> list[str]:
    """Returns the blocks' names, from the first."""
    numbers = [1 + stages.LAST * index // depth for index in range(depth)]
    return [f"layer{n}_{numbers[:index].count(n)}" for index, n in enumerate(numbers)]


def patches(tokens: jax.Array, architecture: Architecture) -> jax.Array:
    """Returns the patches' tokens as a map [B, H, W, C], or without corners as [B, 1, N, C]."""
    own = tokens[:, architecture.num_tokens :]
    num_rows = math.isqrt(own.shape[1]) if architecture.corners else 1
    return own.reshape(-1, num_rows, own.shape[1] // num_rows, own.shape[2])


def in_place(values: jax.Array, architecture: Architecture, fill: float) -> jax.Array:
    """Returns values laid out as `patches` gives them, as a square map with `fill` in any gaps."""
    if architecture.corners:
        return values
    side = _grid_side(values.shape[2], architecture)
    rows, start = [], 0
    for length in _row_lengths(side).tolist():
        row = values[:, :, start : start + length]
        gap = jnp.full_like(values[:, :, : (side - length) // 2], fill)  # `pad` cannot be exported.
        rows.append(jnp.concatenate([gap, row, gap], 2) if length < side else row)
        start += length
    return jnp.concatenate(rows, 1)


def _grid_side(num_patches: int, architecture: Architecture) -> int:
    side = math.isqrt(num_patches)
    while not architecture.corners and _row_lengths(side).sum() < num_patches:
        side += 1
    return side


def _row_lengths(side: int) -> np.ndarray:
    """Returns how many patches of each row have their centre within the inscribed circle."""
    centres = np.arange(side) + 0.5 - side / 2
    return np.sum(np.hypot(centres, centres[:, None]) <= side / 2, 1)


def _without_corners(x: jax.Array, side: int) -> jax.Array:
    """Keeps the patches of the round field, from all [B, side * side, C] in rows."""
    rows = []
    for number, length in enumerate(_row_lengths(side).tolist()):
        start = number * side + (side - length) // 2
        rows.append(x[:, start : start + length])
    return jnp.concatenate(rows, 1)


def _resizing(architecture: Architecture, side: int) -> np.ndarray:
    """Returns PyTorch's bicubic resizing of the learned positions along one axis, as a matrix.

    Its weights are Pillow's with antialiasing, and OpenCV's without.
    """
    identity, shape = np.eye(architecture.grid_size), (architecture.grid_size, side)
    if architecture.antialias:
        return np.asarray(Image.fromarray(identity).resize(shape, Image.Resampling.BICUBIC))
    return cv2.resize(identity, shape, interpolation=cv2.INTER_CUBIC).astype(np.float32)


def _rotated(x: jax.Array, architecture: Architecture) -> jax.Array:
    """Applies DINOv3's rotary positions to queries or keys [B, T, heads, C].

    Channel i and channel i + C / 2 are a pair. Half of the pairs turn with the patch's row, and
    half with its column, each at its own frequency. The tokens before the patches do not turn.
    """
    half = x.shape[-1] // 2
    side = _grid_side(x.shape[1] - architecture.num_tokens, architecture)
    centres = (np.arange(side) + 0.5) / side * 2 - 1
    places = np.stack(np.meshgrid(centres, centres, indexing="ij"), -1).reshape(-1, 2)
    if not architecture.corners:
        places = places[np.hypot(*places.T) <= 1]
    frequencies = architecture.rotary_base ** -np.linspace(0, 1, half // 2, endpoint=False)
    angles = (2 * np.pi * places[:, :, None] * frequencies).reshape(-1, 1, half)
    angles = np.pad(angles, ((architecture.num_tokens, 0), (0, 0), (0, 0)))
    cos, sin = np.float32(np.cos(angles)), np.float32(np.sin(angles))
    first, second = jnp.split(x, 2, -1)
    turned = [first * cos - second * sin, second * cos + first * sin]
    return jnp.concatenate(turned, -1).astype(x.dtype)


class Embedding(nn.Module):
    """From square images to tokens. Pixels beyond the last whole patch are not seen."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        architecture = self.architecture
        size, init = architecture.patch_size, nn.initializers.normal()
        side = x.shape[1] // size
        x = x[:, : side * size, : side * size].reshape(-1, side, size, side, size * 3)
        x = x.swapaxes(2, 3).reshape(-1, side * side, size * size * 3)
        x = nn.Dense(architecture.width, dtype=x.dtype, name="projection")(x)
        tokens = None
        if architecture.num_tokens:
            tokens = self.param("tokens", init, (architecture.num_tokens, architecture.width))
        if grid := architecture.grid_size:
            learned = self.param("positions", init, (grid, grid, architecture.width))
            resize = _resizing(architecture, side)
            positions = jnp.einsum("ai,ijc->ajc", resize, learned)
            positions = jnp.einsum("bj,ajc->abc", resize, positions)
            x += positions.reshape(-1, architecture.width).astype(x.dtype)
        if not architecture.corners:
            x = _without_corners(x, side)
        if tokens is None:
            return x
        tokens = jnp.broadcast_to(tokens.astype(x.dtype), (x.shape[0], *tokens.shape))
        return jnp.concatenate([tokens, x], 1)


class Linear(nn.Module):
    """A dense layer, with any low-rank factors that the variables hold for it."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        y = kernels.linear(x, kernel) + bias.astype(x.dtype)
        factors = self.variables.get(low_rank.COLLECTION)
        return y + low_rank.update(x, factors) if factors else y


class PooledNorm(nn.Module):
    """For networks that pool first: normalizes every cell by the statistics of `pooled`.

    The mean of the result is then the LayerNorm of `pooled`, and there is still a map to look at.
    """

    epsilon: float

    @nn.compact
    def __call__(self, cells: jax.Array, pooled: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, cells.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, cells.shape[-1:])
        mean = pooled.mean(-1, keepdims=True)
        variance = jnp.square(pooled - mean).mean(-1, keepdims=True)
        normalized = (cells - mean) * jax.lax.rsqrt(variance + self.epsilon)
        return (normalized * scale + bias).astype(cells.dtype)


class Block(nn.Module):
    architecture: Architecture
    is_last: bool  # The last block ends with the transformer's final normalization.
    drop_rate: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        architecture, length = self.architecture, x.shape[1]

        def norm(name: str) -> jax.Array:
            layer = nn.LayerNorm(architecture.epsilon, x.dtype, use_fast_variance=False, name=name)
            return layer(x)

        def branch(scale_name: str, y: jax.Array) -> jax.Array:
            if architecture.has_scales:
                scale = self.param(scale_name, nn.initializers.ones, (architecture.width,))
                y *= scale.astype(x.dtype)
            return blocks.drop_path(y, self.drop_rate)

        heads = -1, length, architecture.num_heads, architecture.width // architecture.num_heads
        projected = Linear(3 * architecture.width, name="qkv")(norm("norm1"))
        q, k, v = (y.reshape(heads) for y in jnp.split(projected, 3, -1))
        if architecture.rotary_base:
            q, k = _rotated(q, architecture), _rotated(k, architecture)
        y = kernels.attention(q, k, v).reshape(-1, length, architecture.width)
        x += branch("scale1", Linear(architecture.width, name="proj")(y))
        activate = ACTIVATIONS[architecture.activation]
        if architecture.is_gated:
            both = Linear(2 * architecture.hidden_width, name="fc1")(norm("norm2"))
            gate, y = jnp.split(both, 2, -1)
            y *= activate(gate)
        else:
            y = activate(Linear(architecture.hidden_width, name="fc1")(norm("norm2")))
        x += branch("scale2", Linear(architecture.width, name="fc2")(y))
        if self.is_last and architecture.pools_first:
            pooled = x[:, architecture.num_tokens :].mean(1, jnp.float32, keepdims=True)
            return PooledNorm(architecture.epsilon, name="norm")(x, pooled)
        return norm("norm") if self.is_last else x


def last_block_shapes(architecture: Architecture) -> Tree:
    """Returns the shapes of the last block's parameters. The other blocks lack `norm`."""
    tokens = jax.ShapeDtypeStruct((1, architecture.num_tokens + 1, architecture.width), jnp.float32)
    init = Block(architecture, is_last=True).init
    return jax.eval_shape(lambda x: init(jax.random.key(0), x), tokens)["params"]


class Transformer(nn.Module):
    """Maps normalized images [B, S, S, 3] to tokens [B, T, C], any class token first."""

    architecture: Architecture
    training: blocks.Training = blocks.PLAIN

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool, valid: jax.Array, chosen: Sequence[int] = stages.ALL
    ) -> jax.Array:
        """With only some stages `chosen`, `x` is what the stage before them gives."""
        del valid  # No image depends on another.
        if 0 in chosen:
            x = Embedding(self.architecture, name="embedding")(x)
        names, block = block_names(self.architecture.depth), self.training.block(Block)
        for stage in chosen:
            before = x
            for name in (name for name in names if stages.of(name) == stage):
                rate = self.training.drop_rate(name, names, train)
                x = block(self.architecture, name == names[-1], rate, name=name)(x)
            if stage == stages.LAST and self.architecture.two_depths:
                earlier = jax.nn.standardize(before.astype(jnp.float32)).astype(x.dtype)
                x = jnp.concatenate([earlier, x], -1)
        return x
