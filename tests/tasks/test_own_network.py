"""A network of the user's own, from the manual's example to its exported file."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import drjax
from drjax import main, records
from drjax.adapters import white_box
from drjax.config import loading
from drjax.graders import storage
from drjax.methods import grading
from drjax.tasks import networks
from tests import manual

KEY, COLUMNS = jax.random.key(0), records.PROBABILITY_COLUMNS
MODULES = """
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import nnx

class Tokens(nn.Module):
    @nn.compact
    def __call__(self, x, deterministic=True):
        x = nn.Conv(8, (8, 8), 8)(x).reshape(len(x), -1, 8)
        x += self.param("positions", nn.initializers.normal(1), x.shape[1:])
        return nn.Dropout(0.5)(x, deterministic)

class New(nnx.Module):
    def __init__(self, rngs):
        conv, norm = nnx.Conv(3, 8, (3, 3), rngs=rngs), nnx.BatchNorm(8, rngs=rngs)
        self.layers = nnx.Sequential(conv, norm, nnx.Dropout(0.5, rngs=rngs))

    def __call__(self, x):
        return self.layers(x)

class Stuck(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.BatchNorm(use_running_average=True)(x)

def tokens(): return Tokens()
def new(): return New
def flat(): return nn.Sequential([lambda x: x.reshape(len(x), -1), nn.Dense(8)])
def pretrained(): return nn.Dense(8), {"params": {"kernel": jnp.ones((3, 8)), "bias": jnp.ones(8)}}
def misfit(): return nn.Dense(9), pretrained()[1]
def pair(): return nn.Sequential([nn.Dense(8), lambda x: (x, x)])
def failing(): return nn.Sequential([lambda x: x.reshape(7, 7)])
def stuck(): return Stuck()
def nothing(): return Tokens
def narrow(): return nn.Dense(4)
"""


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "modules.py"
    path.write_text(MODULES)
    return path


def set_up(modules, function):
    values = {"network.backbone": f"{modules}:{function}", "network.image_size": 40}
    config = loading.load("erm", values).config
    backbone, _ = networks.load_backbone(config.network.backbone, config.network)
    base = vars(networks.setup(config, backbone))
    return grading.GradingSetup(**base, grade_loss=None, grade_counts=None, num_steps=1)


@pytest.mark.parametrize("function", ["tokens", "new", "flat"])
def test_any_module_gets_gradients_and_drops_out_only_in_training(modules, function):
    setup, images = set_up(modules, function), np.linspace(0, 1, 9600).reshape(2, 40, 40, 3)
    batch = records.Batch(np.uint8(255 * images), np.ones(2, bool))
    params, *rest = setup.init(KEY, batch)

    def loss(params, key):
        out = setup.forward(params, *rest, batch, key, jnp.float32(images))
        return (out.logits**2).sum(), out.carry

    step = jax.jit(jax.value_and_grad(loss, has_aux=True))
    ((first, carry), grads), ((second, _), _) = step(params, KEY), step(params, jax.random.key(1))
    moved = jax.tree.leaves(jax.tree.map(lambda a, b: bool((a != b).any()), carry, rest[1]))
    assert moved == ([True, True] if function == "new" else []), "batch statistics are learned"
    assert all(np.abs(leaf).max() > 0 for leaf in jax.tree.leaves(grads) if leaf.ndim > 1)
    assert (first != second) == (function != "flat")
    np.testing.assert_allclose(jax.jit(setup.predict)(params, *rest, batch).sum(1), 1, atol=1e-5)


def test_a_module_starts_from_the_variables_that_come_with_it(modules):
    params, _, _ = set_up(modules, "pretrained").init(KEY, None)
    assert all((leaf == 1).all() for leaf in jax.tree.leaves(params["backbone"]))


@pytest.mark.parametrize(
    ("key", "function", "message"),
    [
        ("backbone", "misfit", "not those that its init gives"),
        ("backbone", "pair", "must return one array"),
        ("backbone", "failing", "raised TypeError: cannot reshape"),
        ("backbone", "stuck", "give its __call__ the argument train"),
        ("backbone", "nothing", "must return a flax.linen module"),
        ("backbone", "absent", "has no function 'absent'"),
        ("head", "narrow", "into logits [B, 5]"),
    ],
)
def test_a_fault_in_the_code_gets_one_line(
    refusal, flags, modules, tmp_path, key, function, message
):
    changes = {f"network.{key}": f"{modules}:{function}"}
    assert message in refusal(*flags(tmp_path / "run", changes))
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def swept(made_once, small):
    """The manual's network after a sweep with an adapter: the sweep's folder, and the run's."""

    def fill(folder):
        folder.mkdir()
        values = {
            f"run.{key}": value for key, value in small.items() if not key.startswith("data.")
        }
        del values["run.network.backbone"]
        values |= {"data.root": small["data.root"], "data.target": "rose", "seeds": 0}
        values |= {"run.screening.calibrate": True, "run.report.photographs_per_domain": 20}
        values |= {"run.optimizer.name": "adam", "run.train.num_steps": 100, "run.augment.hue": 0}
        values |= {"run.train.validate_every_epochs": 20, "run.train.log_every_steps": 20}
        values |= {"methods": manual.save("net.py", folder), "adapters": "tent", "batch_sizes": 16}
        drjax.run("sweep", workdir=folder / "sweep", overrides=values)

    folder = made_once("own_network", fill)
    return folder, folder / "sweep/runs/net/to-rose/seed-0"


@pytest.mark.slow
def test_it_is_swept_saved_and_exported_with_its_head(swept, data_root, tmp_path):
    (folder, run), photos = swept, data_root / "rose"
    assert list(pd.read_csv(folder / "sweep/results.csv")["status"]) == ["ok", "ok"]
    params = storage.load(run, [folder / "net.py"]).variables["params"]
    assert params["own_head"]["prototypes"].shape == (128, 5)
    np.testing.assert_allclose(params["head"]["kernel"] / params["head"]["kernel"][0, 0], np.eye(5))
    expected = pd.read_csv(run / "predictions.csv").set_index("image")[COLUMNS]
    expected.index = [str(photos / image) for image in expected.index]
    code, exported = f"--code={folder}/net.py", tmp_path / "net.onnx"
    assert main.main(["export", str(run), code, f"--out={exported}"]) == 0
    for number, model in enumerate([[f"--model={run}", code], [f"--model={exported}"]]):
        assert main.main(["predict", str(photos), *model, f"--out={tmp_path}/{number}.csv"]) == 0
        found = pd.read_csv(tmp_path / f"{number}.csv").set_index("image")[COLUMNS].dropna()
        assert len(found) > 20
        np.testing.assert_allclose(found, expected.loc[found.index], atol=1e-4)


@pytest.mark.slow
def test_its_code_runs_only_when_named_and_must_compute_the_same(swept, refusal, tmp_path):
    folder, run = swept
    for command in ["export", run], ["predict", folder, f"--model={run}"]:
        line = refusal(*command, f"--out={tmp_path}/out.{'onnx' if len(command) < 3 else 'csv'}")
        assert "add --code PATH/net.py" in line
    with pytest.raises(drjax.DrjaxError, match="runs only if you name it"):
        drjax.load(run)
    copy, text = tmp_path / "net.py", (folder / "net.py").read_text()
    copy.write_text(f"# Moved, and edited without harm\n{text}")
    drjax.load(run, code=copy)
    for old, new in ("nn.relu", "nn.gelu"), ("16 * features", "8 * features"), ("16, 32", "8, 32"):
        copy.write_text(text.replace(old, new))
        with pytest.raises(drjax.DrjaxError, match="not the network that this model was trained"):
            drjax.load(run, code=copy)


@pytest.mark.slow
def test_tent_sees_neither_its_dropout_nor_the_padding(swept):
    grader = storage.load(swept[1], [swept[0] / "net.py"])
    adapter = white_box.tent(grader, 0.1)
    images = np.random.default_rng(0).integers(0, 256, (16, 37, 37, 3), np.uint8)
    other, valid = np.concatenate([images[:9], 0 * images[9:]]), np.arange(16) < 9
    first, second = (
        adapter.step(adapter.init(KEY), batch, valid, KEY)[1][0][:9] for batch in (images, other)
    )
    np.testing.assert_allclose(first, second, atol=1e-5)
    assert np.abs(first - grader(images)[:9]).max() > 0.01, "it uses the batch's statistics"


@pytest.mark.slow
def test_it_is_calibrated_and_tuned_further(swept, small, odd_sweep, tmp_path):
    folder, run = swept
    site, code = odd_sweep["data.root"] / "dusk", shutil.copy(folder / "net.py", tmp_path)
    changes = {"network.start": run, "train.num_steps": 1, "optimizer.learning_rate": 1e-9}
    values = {key: value for key, value in small.items() if key != "network.backbone"} | changes
    drjax.run(code, workdir=tmp_path / "tuned", overrides=values)
    command = ["calibrate", site / "images", f"--labels={site}/labels.csv", f"--model={run}"]
    assert main.main([*map(str, command), f"--code={code}", f"--out={tmp_path}/site"]) == 0
    heads = [
        storage.load(folder, [code]).variables["params"]["own_head"]["prototypes"]
        for folder in (run, tmp_path / "tuned", tmp_path / "site")
    ]
    np.testing.assert_allclose(heads[1:], [heads[0]] * 2, atol=1e-5)
