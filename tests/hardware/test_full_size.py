"""The true architecture of Stable Diffusion 1.4, as shapes alone."""

import jax
import pytest

from benchmarks import full_size
from drjax.runtime import platforms
from tests import lowering

pytestmark = pytest.mark.slow


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@pytest.mark.full
def test_the_full_dreambooth_step_lowers_for_accelerators():
    _, advance, arguments = full_size.training_step("configs/draug.py")
    state, frozen, batch, _ = arguments
    assert count(state.params["unet"]) == 859_520_964
    assert count(state.params["text"]) == 123_060_480
    assert count(frozen["weights"]) == 83_653_863
    with platforms.assume(platforms.TPU):
        exported = jax.export.export(advance, platforms=["tpu", "cuda"])(*arguments)
    assert max(lowering.lookups(exported)) <= len(batch.image) * 77, "only tokens are looked up"
    convolutions = [x for x in exported.mlir_module().splitlines() if "stablehlo.convolution" in x]
    assert convolutions and all("bf16" in line for line in convolutions)
    assert {str(x.dtype) for x in exported.out_avals} == {"float32", "int32"}
