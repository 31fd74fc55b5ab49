import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from drjax.models import cpu, kernels


def value_and_gradients(function, *inputs):
    @jax.jit
    def run(*inputs):
        value, pull_back = jax.vjp(function, *inputs)
        return value, *pull_back(jax.random.normal(jax.random.key(0), value.shape))

    return run(*inputs)


@pytest.mark.parametrize(
    ("side", "stride", "height", "width"),
    [
        (3, 1, 8, 8),
        (3, 1, 7, 10),
        (3, 1, 1, 1),
        (3, 2, 7, 8),
        (1, 1, 5, 6),
        (1, 2, 7, 8),
        (7, 2, 12, 9),
    ],
)
def test_conv_and_its_gradients_match_the_stock_convolution(side, stride, height, width):
    random = np.random.default_rng(0)
    x = random.normal(size=(2, height, width, 3)).astype(np.float32)
    kernel = random.normal(size=(side, side, 3, 5)).astype(np.float32)

    def stock(x, kernel):
        padding, layout = [(side // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)

    ours = value_and_gradients(lambda x, kernel: cpu.conv(x, kernel, stride), x, kernel)
    for actual, expected in zip(ours, value_and_gradients(stock, x, kernel), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-5 * np.abs(expected).max())


def test_attention_and_its_gradients_match_the_stock_attention():
    inputs = 3 * np.random.default_rng(0).normal(size=(3, 2, 7, 3, 4)).astype(np.float32)
    stock = value_and_gradients(jax.nn.dot_product_attention, *inputs)
    for actual, expected in zip(value_and_gradients(cpu.attention, *inputs), stock, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("num_values", [3, 10**6], ids=["ties", "distinct"])
def test_max_pool_and_its_gradient_match_the_stock_pooling(num_values):
    x = -np.random.default_rng(0).integers(1, num_values, (2, 8, 6, 3)).astype(np.float32)
    stock = value_and_gradients(lambda x: nn.max_pool(x, (3, 3), (2, 2), [(1, 1)] * 2), x)
    for actual, expected in zip(value_and_gradients(cpu.max_pool, x), stock, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_a_bfloat16_product_and_its_gradients_are_those_of_float32_but_for_rounding():
    random = np.random.default_rng(0)
    a, b, g = (
        random.normal(size=shape).astype(jnp.bfloat16)
        for shape in ((2, 3, 4), (2, 4, 5), (2, 3, 5))
    )
    product, pull = jax.vjp(cpu.matmul, jnp.asarray(a), jnp.asarray(b))
    found = product, *pull(jnp.asarray(g))
    a, b, g = map(np.float32, (a, b, g))
    for ours, exact in zip(found, (a @ b, g @ b.mT, a.mT @ g), strict=True):
        np.testing.assert_allclose(np.float32(ours), exact, rtol=1 / 128)


def test_the_padding_for_cudnn_changes_nothing(monkeypatch):
    stock = jax.nn.dot_product_attention
    monkeypatch.setattr(
        jax.nn, "dot_product_attention", lambda *arrays, implementation, **y: stock(*arrays, **y)
    )
    random = np.random.default_rng(0)
    q, k, v = (np.float32(random.normal(size=(2, length, 2, 8))) for length in (5, 7, 7))
    np.testing.assert_allclose(kernels._fused_attention(q, k, v), stock(q, k, v), atol=1e-5)
