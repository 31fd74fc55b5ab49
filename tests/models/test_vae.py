import jax
import numpy as np

from drjax.models import vae
from drjax.runtime import platforms


def inputs(count, side):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(count, side, side, 3)), random.normal(size=(count, 10))
    return np.float32(x), np.ones(count, bool), np.float32(noise)


def test_at_paper_size_it_has_the_released_generators_parameters():
    generator = vae.Generator(128, 10)
    found, variables = jax.eval_shape(
        generator.init_with_output, jax.random.key(0), *inputs(2, 224)
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(variables)) == 41_082_519
    assert found.output.shape == (2, 224, 224, 3)


def test_the_cpu_path_gives_the_stock_operations_values():
    batch = inputs(3, 32)
    shapes = jax.eval_shape(vae.Generator(2, 10).init, jax.random.key(0), *batch)
    random = np.random.default_rng(1)
    variables = jax.tree.map(lambda like: np.float32(random.normal(0, 0.2, like.shape)), shapes)
    generate = jax.jit(vae.Generator(2, 10).apply)
    with platforms.assume(platforms.CPU):
        ours = generate(variables, *batch).output
    with platforms.assume(platforms.STOCK), jax.default_matmul_precision("highest"):
        stock = generate(variables, *batch).output
    assert not np.array_equal(ours, stock), "each platform must have a trace of its own"
    assert stock.std() > 0.02
    np.testing.assert_allclose(ours, stock, atol=1e-5)


def test_the_first_weights_have_pytorchs_bounds():
    params = jax.jit(lambda key: vae.first_weights(vae.Generator(4, 10), 32, key))(
        jax.random.key(0)
    )
    for name, fan in {
        "down1": 16 * 4,
        "mean": 4 * 32,
        "expand": 10,
        "up1": 25 * 8,
        "output": 75,
    }.items():
        scaled = params[name]["kernel"] * fan**0.5
        np.testing.assert_allclose(
            [scaled.min(), scaled.mean(), scaled.max()], [-1, 0, 1], atol=0.1
        )
    assert (params["up1_bn"]["scale"] == 1).all()
