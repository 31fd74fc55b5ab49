"""The costly operations, each in the form that is fastest on the platform.

All forms give the same values but for rounding. Images are NHWC and kernels HWIO.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax.models import cpu, onnx_ops
from drjax.runtime import platforms

ATTENTION_SCORES = "attention_scores"  # Marks in a traced program what cuDNN would not store
_LAYOUT = "NHWC", "HWIO", "NHWC"
_MAX_FUSED_HEAD_WIDTH = 128  # cuDNN's limit before Hopper


def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves with a square kernel, padded to give one output per `stride` pixels."""
    if platforms.current().kernels == "cpu":
        return cpu.conv(x, kernel, stride)
    padding = (len(kernel) - 1) // 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=_LAYOUT
    )


def depthwise(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves each channel by itself, padded as in `conv`. The kernel is [side, side, 1, C]."""
    if platforms.current().kernels == "cpu":
        return cpu.depthwise(x, kernel, stride)
    padding = [(len(kernel) // 2, len(kernel) // 2)] * 2
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        padding,
        dimension_numbers=_LAYOUT,
        feature_group_count=x.shape[-1],
    )


def conv_transpose(
    x: jax.Array, kernel: jax.Array, stride: int, trim: tuple[int, int]
) -> jax.Array:
    """PyTorch's 5x5 transposed convolution, less `trim` pixels at the start and the end."""
    if platforms.current().kernels == "cpu":
        return cpu.conv_transpose(x, kernel, stride, trim)
    padding = 4 - trim[0], 4 - trim[1]
    return jax.lax.conv_general_dilated(
        x, kernel[::-1, ::-1], (1, 1), [padding] * 2, (stride, stride), dimension_numbers=_LAYOUT
    )


def linear(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Returns `x @ kernel` in the precision of `x`, for [..., inputs] and [inputs, outputs]."""
    kernel = kernel.astype(x.dtype)
    if platforms.current().kernels == "cpu":
        return cpu.matmul(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)
    if platforms.current().kernels == "onnx":
        return onnx_ops.matmul(x, kernel)
    return x @ kernel


def gelu(x: jax.Array) -> jax.Array:
    """Uses the exact form. On a CPU, `jax.nn.gelu` takes three times as long."""
    if platforms.current().kernels == "onnx":
        return onnx_ops.gelu(x, approximates=platforms.current().int8)
    y = x.astype(jnp.float32)
    return (0.5 * y * (1 + jax.lax.erf(y * 0.5**0.5))).astype(x.dtype)


def gelu_tanh(x: jax.Array) -> jax.Array:
    """Uses the approximation with tanh, as SigLIP does."""
    if platforms.current().kernels == "onnx":
        return onnx_ops.gelu(x, approximates=True)
    return jax.nn.gelu(x.astype(jnp.float32)).astype(x.dtype)


def silu(x: jax.Array) -> jax.Array:
    return x * jax.lax.logistic(x)


def max_pool(x: jax.Array) -> jax.Array:
    """Returns the 3x3 maximum at stride 2 with padding 1, for images of even height and width."""
    if platforms.current().kernels == "cpu":
        return cpu.max_pool(x)
    if platforms.current().kernels == "onnx":
        return _max_pool_by_slices(x)
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def attention(q: jax.Array, k: jax.Array, v: jax.Array, recompute: bool = False) -> jax.Array:
    """Scaled dot-product attention, for [B, T, heads, C].

    With `recompute`, the scores are not kept for the backward pass. cuDNN never keeps them.
    """
    kernels, width = platforms.current().kernels, q.shape[-1]
    is_half = q.dtype in (jnp.bfloat16, jnp.float16)
    if kernels == "cuda" and is_half and width % 8 == 0 and width <= _MAX_FUSED_HEAD_WIDTH:
        return _fused_attention(q, k, v)
    if kernels == "onnx":
        return onnx_ops.attention(q, k, v, platforms.current().int8)
    attend = cpu.attention if kernels == "cpu" else jax.nn.dot_product_attention
    with jax.named_scope(ATTENTION_SCORES):
        return jax.checkpoint(attend)(q, k, v) if recompute else attend(q, k, v)


def _fused_attention(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    """JAX refuses to train with cuDNN on an odd number of tokens, so one is added and masked."""
    (count, num_queries, *_), num_keys = q.shape, k.shape[1]
    if num_queries % 2 == 0 and num_keys % 2 == 0:
        return jax.nn.dot_product_attention(q, k, v, implementation="cudnn")
    q, k, v = (jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, 0), (0, 0))) for x in (q, k, v))
    lengths = jnp.full(count, num_keys, jnp.int32)
    padded = jax.nn.dot_product_attention(
        q, k, v, key_value_seq_lengths=lengths, implementation="cudnn"
    )
    return padded[:, :num_queries]


def _max_pool_by_slices(x: jax.Array) -> jax.Array:
    """The converter to ONNX gets the window and the padding of the stock operation wrong."""
    for _ in range(2):
        pairs = x.reshape(-1, x.shape[1] // 2, 2, *x.shape[2:])
        even, odd = pairs[:, :, 0], pairs[:, :, 1]
        before = jnp.concatenate([even[:, :1], odd[:, :-1]], 1)
        x = jnp.maximum(jnp.maximum(before, even), odd).swapaxes(1, 2)
    return x
