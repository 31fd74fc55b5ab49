import jax
import jax.numpy as jnp
import numpy as np
import pytest

from drjax.models import classifier, kernels
from drjax.tasks import workload


def test_resnet_50_has_its_published_count():
    """torchvision gives 4.09 billion multiply-adds at 224 px."""
    network = classifier.Classifier("resnet50")
    images = jax.ShapeDtypeStruct((1, 224, 224, 3), np.float32)
    count = workload.operations_of_call(network.apply, classifier.variable_shapes(network), images)
    assert count / 2 == pytest.approx(4.09e9, rel=0.002)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolutions_two_gradients_each_cost_what_it_does(stride):
    def total(x, kernel):
        return kernels.conv(x, kernel, stride).sum()

    arguments = np.ones((2, 8, 8, 5), np.float32), np.ones((3, 3, 5, 7), np.float32)
    forward = 2 * 2 * (8 // stride) ** 2 * 3 * 3 * 5 * 7
    assert workload.operations_of_call(total, *arguments) == forward
    assert workload.operations_of_call(jax.value_and_grad(total, (0, 1)), *arguments) == 3 * forward


def test_a_loop_counts_each_turn():
    def power(x):
        return jax.lax.scan(lambda y, _: (jax.checkpoint(jnp.matmul)(y, x), None), x, length=10)

    assert workload.operations_of_call(power, np.ones((4, 4), np.float32)) == 10 * 2 * 4**3
