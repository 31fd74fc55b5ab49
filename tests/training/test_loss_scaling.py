import jax
import jax.numpy as jnp
import numpy as np
import pytest

from drjax.training import step


def through_float16(slope):
    def objective(weights):
        return slope * (3 * weights.astype(jnp.float16)).astype(jnp.float32).sum(), ({}, {})

    return objective


@pytest.mark.parametrize(("slope", "scale"), [(2e-8, 1024), (1, 1024), (100, 32), (1e4, 1)])
def test_gradients_neither_vanish_nor_overflow(slope, scale):
    differentiate = jax.jit(step.scaled_value_and_grad(through_float16(slope)))
    (loss, (_, scalars)), gradient = differentiate(jnp.ones(2))
    assert loss == pytest.approx(6 * slope) and scalars["loss_scale"] == scale
    np.testing.assert_allclose(gradient, 3 * slope, rtol=0.01)


def test_a_gradient_that_no_scale_saves_is_passed_on_to_stop_the_run():
    _, gradient = step.scaled_value_and_grad(through_float16(jnp.inf))(jnp.ones(2))
    assert not np.isfinite(gradient).any()
