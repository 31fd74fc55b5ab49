"""Steps at their true size, as shapes alone, and what XLA's GPU compiler makes of them."""

import jax
import pytest

from benchmarks import full_size, full_size_steps
from drjax.runtime import platforms
from tests import lowering


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@pytest.mark.full
def test_the_full_dreambooth_step_lowers_for_a_tpu():
    with platforms.assume(platforms.TPU):
        traced = full_size_steps.tuning("draug", "dreambooth")
        program = traced.lower(lowering_platforms=("tpu",)).as_text()
    (state, frozen, batch, _), _ = traced.in_avals
    assert count(state.params["unet"]) == 859_520_964
    assert count(state.params["text"]) == 123_060_480
    assert count(frozen["weights"]) == 83_653_863
    assert max(lowering.lookups(program)) <= batch.valid.size * 77, "only tokens are looked up"
    convolutions = [line for line in program.splitlines() if "stablehlo.convolution" in line]
    assert convolutions and all("bf16" in line for line in convolutions)
    assert {str(leaf.dtype) for leaf in jax.tree.leaves(traced.out_info)} == {"float32", "int32"}


def test_the_bytes_of_a_programs_exchanges_are_added_up():
    program = """
      %a = (bf16[2,3]{1,0}, bf16[16,3]{1,0}) all-gather-start(%x)
      %b = bf16[16,3]{1,0} all-gather-done(%a)
      %c = (f32[5]{0}, pred[], s32[2,2]{1,0}) all-reduce(%x, %y, %z), to_apply=%add
    """
    assert full_size.exchanges(program, "all-gather") == [2 * 16 * 3]
    assert full_size.exchanges(program, "all-reduce") == [4 * 5 + 1 + 4 * 4]


@pytest.mark.cuda
def test_a_transformers_step_compiles_for_eight_h100s_with_fused_attention(tmp_path):
    found = full_size.record("small_dgadr", "8xh100", tmp_path)
    assert found.get("fits"), found
    assert found["fused_attentions"] == 2 * 4, "forward and backward, in each block"
    assert 0 < sum(found["exchanged"].values()) < 256 * 256 * 3, "less than one image"


@pytest.mark.cuda
@pytest.mark.full
def test_dinov2_large_at_1022_px_and_batch_128_fits_one_h100(tmp_path):
    found = full_size.record("large_input", "h100", tmp_path)
    assert found.get("fits"), found


@pytest.mark.cuda
def test_sharded_dreambooth_moves_weights_and_no_activations(tmp_path):
    found = full_size.record("small_dreambooth", "8xh100", tmp_path)
    assert found.get("fits"), found
    assert not found["rematerializations"]
    # The prompts' rows of the sharded embedding table travel, which costs less than the table.
    program = (tmp_path / "small_dreambooth-8xh100.hlo").read_text()
    moves = [line for line in program.splitlines() if " all-to-all-start(" in line]
    assert len(moves) == found["collectives"]["all-to-all"]
    assert all("token_embedding" in line for line in moves)
    one_activation = 2 * 128 * 128 * 32
    assert 0 < found["exchanged"]["all-gather"] < one_activation


@pytest.mark.cuda
@pytest.mark.full
def test_dg_adr_sums_its_kernels_gradients_together(tmp_path):
    found = full_size.record("dgadr", "8xh100", tmp_path)
    num_batch_norms = 53
    assert found["collectives"]["all-reduce"] <= 2 * num_batch_norms + 2
