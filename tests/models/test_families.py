"""ConvNeXt and EfficientNet go wherever a ResNet does."""

import jax
import numpy as np
import pytest

import drjax
from drjax import main, parts
from drjax.models import weights
from drjax.runtime import tensor_files

pytestmark = pytest.mark.parametrize("name", ["random:tiny_convnext", "random:tiny_efficientnet"])


def test_stored_weights_come_back(name, tmp_path):
    architecture, random = weights.load(name).architecture, np.random.default_rng(0)
    shapes = jax.eval_shape(
        parts.Backbone(architecture).init, jax.random.key(0), np.ones((1, 32, 32, 3))
    )
    variables = jax.tree.map(lambda like: random.random(like.shape, np.float32), shapes)
    tensor_files.write(tmp_path / "model.safetensors", weights.to_tensors(variables, architecture))
    loaded = weights.load(str(tmp_path))
    assert (loaded.architecture, loaded.dropped) == (architecture, ())
    for group, tree in variables.items():
        jax.tree.map(np.testing.assert_array_equal, loaded.variables[group], tree["backbone"])


@pytest.mark.full
def test_it_is_pretrained_trained_adapted_and_exported(name, small, data_root, tmp_path):
    stages = {"draug.enabled": False, "simclr.train.batch_size": 8, "simclr.train.num_steps": 2}
    values = small | stages | {"network.backbone": name, "report.photographs_per_domain": 20}
    results = drjax.run("pipeline", workdir=tmp_path / "run", overrides=values)
    assert results["targets"]["rose"]["count"] == 30
    assert main.main(["export", f"{tmp_path}/run", f"--out={tmp_path}/model.onnx"]) == 0
    stream = {"model": tmp_path / "run", "data.root": data_root, "data.target": "rose"}
    adapted = drjax.run(
        "gues:cpu", workdir=tmp_path / "tent", overrides=stream | {"adapter": "tent"}
    )
    assert adapted["targets"]["rose"]["count"] == 30
