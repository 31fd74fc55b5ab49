import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from drjax import errors
from drjax.graders import batching
from drjax.models import kernels, vit
from drjax.runtime import mesh, platforms

DINOV2_S = vit.Architecture(384, 12, 6, 1536, 14, 37, 1, True, 1e-6)


@pytest.mark.parametrize(
    ("version", "capability", "expected"),
    [
        ("PJRT C API cuda 13000", "12.0", ("cuda", True, "bfloat16")),
        ("PJRT C API cuda 12090", "8.0", ("cuda", True, "bfloat16")),
        ("PJRT C API cuda 12090", "7.5", ("stock", True, "float16")),
        ("PJRT C API cuda 12090", "6.1", ("stock", True, "float32")),
        ("PJRT C API rocm 60342", "gfx942", ("stock", True, "bfloat16")),
    ],
)
def test_each_metadata_gets_the_precision_that_is_fast_there(version, capability, expected):
    client = types.SimpleNamespace(platform_version=version)
    metadata = types.SimpleNamespace(platform="gpu", client=client, compute_capability=capability)
    assert platforms.of(metadata) == platforms.Platform(*expected)


def test_a_tpu_can_be_imitated(monkeypatch):
    monkeypatch.setenv("DRJAX_IMITATE", "tpu")
    assert platforms.precision("auto") == "bfloat16" and platforms.precision("float32") == "float32"
    monkeypatch.setenv("DRJAX_IMITATE", "tpuu")
    with pytest.raises(errors.DrjaxError, match="did you mean 'tpu'"):
        platforms.current()


@pytest.mark.parametrize(
    ("platform", "dtype", "width", "expected"),
    [
        (platforms.CUDA, "bfloat16", 64, "cudnn"),
        (platforms.CUDA, "float16", 40, "cudnn"),
        (platforms.CUDA, "float32", 64, None),
        (platforms.CUDA, "bfloat16", 160, None),
        (platforms.CUDA, "bfloat16", 12, None),
        (platforms.STOCK, "float16", 64, None),
    ],
)
def test_attention_is_fused_where_cudnn_allows_it(platform, dtype, width, expected, monkeypatch):
    asked = []

    def attention(q, k, v, implementation=None, key_value_seq_lengths=None):
        asked.append(implementation)
        return q

    monkeypatch.setattr(jax.nn, "dot_product_attention", attention)
    with platforms.assume(platform):
        kernels.attention(*[np.zeros((1, 5, 2, width), jnp.dtype(dtype))] * 3)
    assert asked == [expected]


@pytest.mark.parametrize(
    ("gibibytes", "expected"),
    [(0, [16, 1, 1]), (1, [8, 1, 1]), (12, [64, 16, 1]), (72, [256, 128, 8])],
)
def test_grading_batches_follow_the_devices_memory(gibibytes, expected, monkeypatch):
    monkeypatch.setattr(mesh, "memory", lambda: gibibytes * 2**30)
    networks = ("resnet50", 224), (DINOV2_S, 448), (DINOV2_S, 896)
    assert [batching.size(*network) // jax.device_count() for network in networks] == expected


def test_absent_devices_get_one_line(spawn, tmp_path):
    arguments = ["--config=erm", f"--workdir={tmp_path}/run"]
    process = spawn(arguments, JAX_PLATFORMS="gpu", CUDA_VISIBLE_DEVICES="")
    line = process.communicate()[1].splitlines()[-1]
    assert process.returncode == 1 and "JAX cannot use the devices of JAX_PLATFORMS=gpu" in line
