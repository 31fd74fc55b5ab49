"""The CPU's forms of the operations in `kernels`.

XLA's CPU convolutions, and above all their weight gradients, run far below its matrix
multiplications. These functions give the values of the stock operations, which stay in use on
GPU and TPU, from matrix multiplications and slices. Images are NHWC and kernels HWIO.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

# Winograd's F(4x4, 3x3), for flattened tiles (Lavin and Gray 2016). A 6x6 tile gives
# 4x4 outputs with 36 multiplications per pair of channels, where the direct sum takes 144.
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves with a square kernel, padded to give one output per `stride` pixels."""
    side, (_, height, width, _) = len(kernel), x.shape
    if side == 3 and stride == 1:
        # Winograd's transforms cancel large terms, so they need float32.
        return _winograd(x.astype(jnp.float32), kernel.astype(jnp.float32)).astype(x.dtype)
    x = _pad(x, (side - 1) // 2, side // 2, side // 2)
    rows = jnp.concatenate([x[:, :, j : j + width : stride] for j in range(side)], -1)
    patches = jnp.concatenate([rows[:, i : i + height : stride] for i in range(side)], -1)
    product = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return product.reshape(*patches.shape[:3], -1)


@functools.partial(jax.jit, static_argnums=2)  # Traced once per shape, not once per layer.
def depthwise(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves each channel by itself, padded as in `conv`. The kernel is [side, side, 1, C]."""
    side, (_, height, width, _) = len(kernel), x.shape
    padded = _pad(x, side // 2, side // 2, side // 2).astype(jnp.float32)
    products = [
        padded[:, i : i + height : stride, j : j + width : stride] * kernel[i, j, 0]
        for i in range(side)
        for j in range(side)
    ]
    return sum(products[1:], products[0]).astype(x.dtype)


def conv_transpose(
    x: jax.Array, kernel: jax.Array, stride: int, trim: tuple[int, int]
) -> jax.Array:
    """PyTorch's 5x5 transposed convolution of square images, less 1 or 2 pixels at each end."""
    (n, side, _, inputs), outputs = x.shape, kernel.shape[-1]
    length = stride * (side - 1) + 5 - sum(trim)
    if stride == 1:
        # With few outputs, it is cheapest to multiply first, and shift the products.
        y = x.reshape(-1, inputs) @ kernel.transpose(2, 0, 1, 3).reshape(inputs, -1)
        y = y.reshape(n, side, side, 5, -1)
        rows = [jnp.pad(y[..., i, :], ((0, 0), (i, 4 - i), (0, 0), (0, 0))) for i in range(5)]
        y = sum(rows[1:], rows[0]).reshape(n, side + 4, side, 5, -1)
        columns = [jnp.pad(y[..., j, :], ((0, 0), (0, 0), (j, 4 - j), (0, 0))) for j in range(5)]
        y = sum(columns[1:], columns[0])
        start = trim[0]
    else:
        # At stride 2, each pixel of a 2x2 block of the output is a 3x3 convolution of the input.
        taps = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))).reshape(3, 2, 3, 2, inputs, -1)
        taps = taps[::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(3, 3, inputs, -1)
        start = 2 - trim[0]
        y = conv(_pad(x, start, 0, 0), taps, 1)
        y = y.reshape(*y.shape[:3], 2, 2, outputs).swapaxes(2, 3)
        y = y.reshape(n, 2 * (side + start), -1, outputs)
    return y[:, start : start + length, start : start + length]


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    """Returns `a @ b` for arrays with the same leading axes."""
    return _bfloat16_matmul(a, b) if a.dtype == jnp.bfloat16 else a @ b


def attention(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    """`jax.nn.dot_product_attention` for [B, T, heads, C], and normalizing last."""
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    scores = matmul(q * q.shape[-1] ** -0.5, k.mT).astype(jnp.float32)
    shares = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    weighted = matmul(shares.astype(v.dtype), v)
    return (weighted / shares.sum(-1, keepdims=True)).astype(v.dtype).swapaxes(1, 2)


@jax.custom_vjp
def _bfloat16_matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    """XLA uses the processor's bfloat16 instructions only if the result is float32."""
    return jnp.matmul(a, b, preferred_element_type=jnp.float32).astype(a.dtype)


@jax.custom_vjp
def max_pool(x: jax.Array) -> jax.Array:
    """Returns the 3x3 maximum at stride 2 with padding 1, for images of even height and width."""
    return _pool_with_winners(x)[0]


def _pad(x: jax.Array, before: int, bottom: int, right: int, value: float = 0) -> jax.Array:
    return jnp.pad(x, ((0, 0), (before, bottom), (before, right), (0, 0)), constant_values=value)


def _pool_with_winners(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    _, h, w, _ = x.shape
    x = _pad(x, 1, 1, 1, -jnp.inf)
    best, *others = (x[:, i : i + h : 2, j : j + w : 2] for i in range(3) for j in range(3))
    winner = jnp.zeros(best.shape, jnp.int8)
    for index, other in enumerate(others, 1):
        winner = jnp.where(other > best, index, winner)
        best = jnp.maximum(best, other)
    return best, winner


def _pool_gradient(winner: jax.Array, g: jax.Array) -> tuple[jax.Array]:
    n, h, w, c = g.shape
    g, winner = _pad(g, 0, 1, 1), _pad(winner, 0, 1, 1)
    # Even rows lie in the middle of one window; odd ones end one window and begin the next.
    spans = [[(1, 0)], [(2, 0), (0, 1)]]
    quarters = [
        sum(
            jnp.where(winner == 3 * i + j, g, 0)[:, down : down + h, right : right + w]
            for i, down in rows
            for j, right in columns
        )
        for rows in spans
        for columns in spans
    ]
    even, odd = jnp.stack(quarters[:2], 3), jnp.stack(quarters[2:], 3)
    return (jnp.stack([even, odd], 2).reshape(n, 2 * h, 2 * w, c),)


def _transform(matrix: np.ndarray, tiles: jax.Array) -> jax.Array:
    both_axes = jnp.asarray(np.kron(matrix, matrix), jnp.float32)
    return (both_axes @ tiles.reshape(len(tiles), -1)).reshape(-1, *tiles.shape[1:])


@functools.partial(jax.jit, static_argnums=1)  # Traced once per shape, not once per layer.
def _tiles(x: jax.Array, halo: int) -> jax.Array:
    """Cuts into 4x4 tiles, each with a rim of `halo`: [pixels of a tile, tiles, channels]."""
    _, height, width, channels = x.shape
    x = _pad(x, halo, halo + -height % 4, halo + -width % 4)
    offsets = range(4 + 2 * halo)
    pixels = [x[:, i : i + height : 4, j : j + width : 4] for i in offsets for j in offsets]
    return jnp.stack(pixels).reshape(len(pixels), -1, channels)


def _apply(tiles: jax.Array, kernel: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    n, height, width, _ = shape
    rows, columns = -(-height // 4), -(-width // 4)
    y = _transform(_OUTPUT, tiles @ _transform(_KERNEL, kernel.reshape(9, *kernel.shape[2:])))
    y = y.reshape(4, 4, n, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(n, 4 * rows, 4 * columns, -1)[:, :height, :width]


@jax.custom_vjp
def _winograd(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _apply(_transform(_INPUT, _tiles(x, 1)), kernel, x.shape)


def _winograd_gradient(saved: tuple[jax.Array, ...], g: jax.Array) -> tuple[jax.Array, ...]:
    """Both gradients are convolutions with `g`, so they share its transformed tiles."""
    x, kernel = saved
    tiles = _transform(_INPUT, _tiles(g, 1))
    dx = _apply(tiles, kernel[::-1, ::-1].mT, x.shape)
    products = _transform(_OUTPUT.T, _tiles(x, 0)).mT @ tiles
    return dx, _transform(_KERNEL.T, products).reshape(kernel.shape)[::-1, ::-1]


max_pool.defvjp(_pool_with_winners, _pool_gradient)
_winograd.defvjp(lambda x, kernel: (_winograd(x, kernel), (x, kernel)), _winograd_gradient)
_bfloat16_matmul.defvjp(
    lambda a, b: (_bfloat16_matmul(a, b), (a, b)),
    lambda saved, g: (_bfloat16_matmul(g, saved[1].mT), _bfloat16_matmul(saved[0].mT, g)),
)
