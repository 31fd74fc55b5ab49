import json

import httpx
import huggingface_hub.constants
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from drjax import errors
from drjax.data import provenance
from drjax.models import classifier, vit, weights
from drjax.runtime import tensor_files


@pytest.fixture(scope="module")
def resnet18():
    """The names and shapes of torchvision's ResNet-18."""
    convolutions = {("conv1", "bn1"): (64, 3, 7, 7)}
    for stage, (before, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        for block, i in [(0, 1), (0, 2), (1, 1), (1, 2)]:
            names = f"layer{stage}.{block}.conv{i}", f"layer{stage}.{block}.bn{i}"
            convolutions[names] = (width, before if (block, i) == (0, 1) else width, 3, 3)
        if stage > 1:
            names = tuple(f"layer{stage}.0.downsample.{i}" for i in (0, 1))
            convolutions[names] = (width, before, 1, 1)
    shapes = {"fc.weight": (1000, 512)}
    for (conv, norm), shape in convolutions.items():
        shapes |= {f"{conv}.weight": shape, f"{norm}.num_batches_tracked": (1,)}
        shapes |= {
            f"{norm}.{leaf}": shape[:1]
            for leaf in ("weight", "bias", "running_mean", "running_var")
        }
    random = np.random.default_rng(0)
    return {name: random.random(shape, np.float32) for name, shape in shapes.items()}


def load(tmp_path, tensors):
    safetensors.numpy.save_file(tensors, tmp_path / "a.safetensors")
    return weights.load(str(tmp_path / "a.safetensors"))


def test_a_prefix_and_half_precision_load_and_the_rest_is_listed(tmp_path, resnet18):
    tensors = {
        f"module.net.{name}": tensor.astype(jnp.bfloat16) for name, tensor in resnet18.items()
    }
    backbone = load(tmp_path, tensors | {"projector.bias": np.ones(3)})
    assert backbone.architecture == "resnet18"
    assert backbone.dropped == ("module.net.fc.weight", "projector.bias")
    kernel = backbone.variables["params"]["layer2_0"]["conv1"]["kernel"]
    assert kernel.dtype == np.float32
    assert kernel[0, 2, 5, 100] == tensors["module.net.layer2.0.conv1.weight"][100, 5, 0, 2]
    variance = backbone.variables["batch_stats"]["layer4_0"]["downsample_1"]["var"]
    np.testing.assert_allclose(variance, resnet18["layer4.0.downsample.1.running_var"], rtol=0.01)


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("layer3.1.bn2.bias", None, "lacks the tensor layer3.1.bn2.bias"),
        ("layer1.2.conv1.weight", np.ones(1), "layer1.2.conv1.weight, which resnet18 lacks"),
        ("conv1.weight", np.ones((64, 1, 7, 7)), "conv1.weight .* wrong shape"),
        ("teacher.layer1.0.conv1.weight", np.ones(1), "holds 2 backbones"),
    ],
)
def test_a_file_that_is_not_one_whole_resnet_is_refused(tmp_path, resnet18, name, tensor, message):
    tensors = {
        key: value for key, value in (resnet18 | {name: tensor}).items() if value is not None
    }
    with pytest.raises(errors.DrjaxError, match=message):
        load(tmp_path, tensors)


def test_a_pickle_is_never_opened(tmp_path):
    (tmp_path / "a.pth").write_bytes(b"\x80\x04N.")
    with pytest.raises(errors.DrjaxError, match="convert it with drjax import"):
        weights.load(str(tmp_path / "a.pth"))
    with pytest.raises(errors.DrjaxError, match="not a whole safetensors file"):
        weights.load(str((tmp_path / "a.pth").rename(tmp_path / "model.safetensors")))


def test_an_unreachable_hub_names_the_remedy(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(errors.DrjaxError, match=r"cannot fetch timm/absent.*local safetensors"):
        weights.load("timm/absent")


def test_a_pretrained_backbone_is_saved_as_timm_would_with_its_record(tmp_path, resnet18):
    variables = {
        name: {"backbone": tree} for name, tree in load(tmp_path, resnet18).variables.items()
    }
    digests, fingerprints = np.ones((2, 32), np.uint8), np.ones((2, 176), np.uint8)
    seen = provenance.Seen(["origa"], ["idrid"], digests, fingerprints)
    provenance.save(
        tmp_path / "backbone.safetensors", seen, {}, weights.to_tensors(variables, "resnet18")
    )
    with safetensors.safe_open(tmp_path / "backbone.safetensors", "numpy") as file:
        # This spells out version 1 of the record.
        assert json.loads(file.metadata()["drjax"]) == {
            "format_version": 1,
            "domains": ["origa"],
            "held_out": ["idrid"],
            "details": {},
        }
        tensors = file.get_tensors()
    assert tensors.pop("drjax.sha256").shape == (2, 32)
    assert tensors.pop("drjax.fingerprints").shape == (2, 176)
    assert set(resnet18) - set(tensors) == {
        name for name in resnet18 if "fc" in name or "tracked" in name
    }
    assert all(np.array_equal(tensor, resnet18[name]) for name, tensor in tensors.items())
    assert weights.load(str(tmp_path)).dropped == ()


@pytest.fixture
def dinov2():
    """The tensors of a small DINOv2 with four registers, under timm's names."""
    architecture = vit.Architecture(192, 4, 3, 8, 8, 2, 5, True, 1e-6)
    random = np.random.default_rng(0)
    shapes = classifier.variable_shapes(classifier.Classifier(architecture))["params"]["backbone"]
    params = jax.tree.map(lambda like: np.float32(random.normal(size=like.shape)), shapes)
    return {
        name: tensor
        for name, tensor in weights.to_tensors(
            {"params": {"backbone": params}}, architecture
        ).items()
        if not name.startswith("drjax.")
    }


def test_metas_name_for_the_registers_is_read(dinov2, tmp_path):
    dinov2["register_tokens"] = dinov2.pop("reg_token")
    tensor_files.write(tmp_path / "model.safetensors", dinov2)
    backbone = weights.load(str(tmp_path))
    tokens = backbone.variables["params"]["embedding"]["tokens"]
    np.testing.assert_array_equal(tokens[1:], dinov2["register_tokens"][0])
    assert backbone.architecture.antialias and not backbone.dropped


def test_a_hub_transformer_needs_no_json_files(dinov2, tmp_path, monkeypatch):
    def download(name, file, revision):
        if file != "model.safetensors":
            response = httpx.Response(404, request=httpx.Request("GET", "http://127.0.0.1"))
            raise huggingface_hub.errors.RemoteEntryNotFoundError(file, response=response)
        return tmp_path / file

    tensor_files.write(tmp_path / "model.safetensors", dinov2)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert weights.load("someone/retina").architecture.num_heads == 3
