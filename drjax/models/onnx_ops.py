"""ONNX's own operators, for a network that is being traced into a graph.

Converted from JAX's primitives, a normalization or a softmax becomes a dozen passes over its
input. These functions stand for one operator each, and can only be traced, never run.
"""

from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

OPERATOR = jax.extend.core.Primitive("drjax_onnx_operator")
OPERATOR.def_abstract_eval(lambda *_, shape, dtype, **__: jax.core.ShapedArray(shape, dtype))
RUNTIME_DOMAIN = "com.microsoft"  # Of the operators that only ONNX Runtime has
# AVX2 adds pairs of products in 16 bits, which weights beyond this would overflow.
_MAX_WEIGHT = 64
_TINY = 1e-12  # The scale of what is all zero


def _call(name: str, shape: Any, *inputs: Any, dtype: Any = jnp.float32, **attributes: Any) -> Any:
    """The shape and the type are the result's."""
    fixed = tuple(attributes.items())
    return OPERATOR.bind(*inputs, name=name, shape=tuple(shape), dtype=dtype, attributes=fixed)


def matmul(a: Any, b: Any) -> jax.Array:
    return _call("MatMul", jax.eval_shape(jnp.matmul, a, b).shape, a, b)


def take(x: jax.Array, places: np.ndarray, axis: int) -> jax.Array:
    shape = *x.shape[:axis], *places.shape, *x.shape[axis + 1 :]
    return _call("Gather", shape, x, places.astype(np.int32), dtype=x.dtype, axis=axis)


def layer_norm(x: jax.Array, scale: Any, bias: Any, epsilon: float) -> jax.Array:
    return _call("LayerNormalization", x.shape, x, scale, bias, epsilon=epsilon)


def gelu(x: jax.Array, approximates: bool) -> jax.Array:
    """The form with tanh takes half the time, and is off by far less than an int8 step."""
    return _call("Gelu", x.shape, x, approximate="tanh" if approximates else "none")


def linear(x: jax.Array, kernel: np.ndarray, bias: np.ndarray, int8: bool) -> jax.Array:
    """With `int8`, each column of the kernel has its own scale, and all of `x` has one."""
    if not int8:
        return matmul(x, kernel) + bias
    scales = np.maximum(np.abs(kernel).max(0), _TINY) / _MAX_WEIGHT
    whole = np.round(kernel / scales).astype(np.int8)
    shape, zeros = (*x.shape[:-1], len(bias)), np.zeros(len(bias), np.int8)
    return _call(
        "DynamicQuantizeMatMul", shape, x, whole, scales, zeros, bias, domain=RUNTIME_DOMAIN
    )


def attention(q: jax.Array, k: jax.Array, v: jax.Array, int8: bool) -> jax.Array:
    """Computes scaled dot-product attention for [B, T, heads, C]."""
    if int8:
        scores = _int8_scores(q, k)
    else:
        scores = matmul((q * q.shape[-1] ** -0.5).transpose(0, 2, 1, 3), k.transpose(0, 2, 3, 1))
    weights = _call("Softmax", scores.shape, scores)
    return matmul(weights, v.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)


def _int8_scores(q: jax.Array, k: jax.Array) -> jax.Array:
    """The keys stand in for a kernel, each with its own scale.

    Their mean is taken away first. The softmax ignores it, and it would use up most of the bits.
    """
    count, length, num_heads, width = k.shape
    averaging = np.full((1, length), 1 / length, np.float32)
    flat = k.reshape(count, length, -1)
    centred = (flat - matmul(averaging, flat)).reshape(k.shape)
    scales = jnp.maximum(jnp.abs(centred).max(3), _TINY) / _MAX_WEIGHT
    steps = _call("Div", k.shape, centred, scales.reshape(count, length, num_heads, 1))
    whole = _call("QuantizeLinear", k.shape, steps, np.float32(1), np.int8(0), dtype=jnp.int8)
    return _call(
        "DynamicQuantizeMatMul",
        (count, num_heads, length, length),
        q.transpose(0, 2, 1, 3),
        whole.transpose(0, 2, 3, 1),
        scales.swapaxes(1, 2).reshape(count, num_heads, 1, length) * width**-0.5,
        domain=RUNTIME_DOMAIN,
    )
