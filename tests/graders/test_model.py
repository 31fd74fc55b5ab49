import json

import numpy as np
import pytest
import safetensors.numpy

import drjax
from drjax.data.images import photographs
from drjax.graders import storage


@pytest.fixture
def version_1(tmp_path):
    """A model folder of format 1, spelled out. Every later release must grade alike with it."""
    convolutions = {("conv1", "bn1"): (7, 7, 3, 16)}
    for stage, (before, width) in enumerate([(16, 16), (16, 32), (32, 64), (64, 128)], 1):
        block = f"layer{stage}_0/"
        convolutions[block + "conv1", block + "bn1"] = (3, 3, before, width)
        convolutions[block + "conv2", block + "bn2"] = (3, 3, width, width)
        if stage > 1:
            convolutions[block + "downsample_0", block + "downsample_1"] = (1, 1, before, width)
    random = np.random.RandomState(0)  # Unlike `default_rng`, its stream is frozen.
    tensors = {
        "params/head/kernel": random.normal(0, 0.1, (128, 5)),
        "params/head/bias": np.ones(5),
    }
    for (conv, norm), shape in convolutions.items():
        tensors[f"params/backbone/{conv}/kernel"] = random.normal(
            0, np.prod(shape[:3]) ** -0.5, shape
        )
        for collection, scale, shift in ("params", "scale", "bias"), ("batch_stats", "var", "mean"):
            tensors[f"{collection}/backbone/{norm}/{scale}"] = random.uniform(0.5, 1.5, shape[-1])
            tensors[f"{collection}/backbone/{norm}/{shift}"] = random.normal(0, 0.1, shape[-1])
    tensors = {name: np.float32(tensor) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    description = {"architecture": "tiny", "image_size": 32, "crop_size": 37, "origin": {}}
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 1, **description}))
    return tmp_path


def test_format_1_keeps_its_meaning(version_1):
    image = np.random.RandomState(1).randint(0, 256, (37, 37, 3)).astype(np.uint8)
    recorded = [0.07354, 0.18051, 0.09758, 0.10847, 0.53990]
    np.testing.assert_allclose(storage.load(version_1).grade_all([image])[0], recorded, atol=1e-4)


def test_a_grade_does_not_depend_on_the_rest_of_the_batch(version_1, data_root):
    grader = storage.load(version_1)
    crops = [photographs.read(path, 37).pixels for path in data_root.glob("amber/images/*")]
    together = grader.grade_all(crops)
    assert together.shape == (30, 5) and together.std(0).max() > 1e-3
    np.testing.assert_allclose([grader.grade_all([crop])[0] for crop in crops], together, atol=1e-5)


def test_a_model_that_gives_nan_grades_nothing(version_1, data_root):
    tensors = safetensors.numpy.load_file(version_1 / "model.safetensors")
    tensors["params/head/bias"] = np.full(5, np.nan, np.float32)
    safetensors.numpy.save_file(tensors, version_1 / "model.safetensors")
    table = drjax.load(version_1).predict(data_root / "rose")
    assert set(table["status"]) == {"the model gave NaN"} and table["grade"].isna().all()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("model.json", b'version": 1', b'version": 99', "format version 99"),
        ("model.json", b"tiny", b"resnet18", "is damaged"),
        ("model.json", b"crop_size", b"size", "is damaged"),
        ("model.json", b"{", b"", "is damaged"),
        ("model.safetensors", b"{", b"", "is damaged"),
    ],
)
def test_damaged_and_newer_models_are_refused(version_1, name, old, new, message):
    (version_1 / name).write_bytes((version_1 / name).read_bytes().replace(old, new))
    with pytest.raises(drjax.DrjaxError, match=message):
        drjax.load(version_1)
