import pytest

from drjax import errors, methods
from drjax.config import keys, loading, settings
from drjax.config.recipes.methods import OPTIONS

DATA = {"data.root": "somewhere"}


def values(name, overrides):
    return keys.flatten(loading.load(name, overrides).config.to_dict())


def test_dgadr_is_the_published_recipe():
    expected = {
        "network.backbone": "timm/resnet50.a1_in1k",
        "network.image_size": 224,
        "optimizer.name": "sgd",
        "optimizer.learning_rate": 1e-3,
        "optimizer.weight_decay": 5e-4,
        "train.batch_size": 128,
        "train.num_epochs": 200,
        "train.num_steps": 0,
        "augment.min_area": 0.08,
        "augment.erase": 0.2,
        "method.alignment_weight": 10,
    }
    assert expected.items() <= values("configs/dgadr.py", DATA).items()
    assert values("configs/dgadr.py:paper", DATA)["network.backbone"] == "timm/resnet50.tv_in1k"


def test_every_shipped_config_loads_with_and_without_data(repository):
    for path in repository.glob("configs/*.py"):
        demo, real = (values(str(path), overrides) for overrides in ({}, DATA))
        assert real["data.root"].endswith("somewhere") and not demo["data.root"]
        assert demo.get("network.backbone", "random:tiny") in ("random:tiny", "random:tiny_vit")


def test_the_command_line_wins_over_presets_and_the_demo():
    demo = values("dgadr:cpu", {"train.batch_size": "8", "augment.trivial": "False"})
    assert (demo["network.backbone"], demo["data.target"]) == ("random:tiny", "rose")
    assert (demo["train.batch_size"], demo["augment.trivial"]) == (8, False)
    real = values("erm:cpu", {**DATA, "train.num_epochs": "3", "data.target": ["a", "2019"]})
    assert (real["train.num_epochs"], real["train.num_steps"]) == (3, 0)
    assert (real["network.backbone"], real["data.target"]) == ("timm/resnet18.a1_in1k", "a,2019")


def test_a_file_at_the_given_path_wins_over_the_shipped_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert values("configs/dgadr.py", DATA)["method.name"] == "dgadr"
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/dgadr.py").write_text("from drjax.config import defaults as get_config")
    assert values("configs/dgadr.py", DATA)["method.name"] == "erm"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c.train.bach_size = 4", "did you mean 'train.batch_size'"),
        ("c.trian.batch_size = 4", "line 4: .*trian"),
        ("c.train.batch_size = 'many'", "line 4: .*batch_size"),
        ("c = None", "returns its config"),
    ],
)
def test_mistakes_in_a_config_file_are_named(tmp_path, line, message):
    body = f"import drjax\ndef get_config():\n  c = drjax.config.defaults()\n  {line}\n  return c"
    (tmp_path / "mine.py").write_text(body)
    with pytest.raises(errors.DrjaxError, match=message):
        loading.load(str(tmp_path / "mine.py"), {})


def test_the_pipeline_joins_the_three_configs():
    for preset in ("", ":paper"):
        pipeline = loading.load(f"pipeline{preset}", DATA).config
        for name in ("simclr", "draug"):
            assert (
                settings.stage(pipeline, name).to_dict()
                == loading.load(name + preset, DATA).config.to_dict()
            )
    for preset, data in ("", DATA), (":cpu", DATA), (":paper", DATA), ("", {}):
        grading = values(f"dgadr{preset}", data) | {"task": "pipeline"}
        assert grading.items() <= values(f"pipeline{preset}", data).items()


def test_each_methods_config_has_the_declared_options():
    for name in methods.GRADING:
        declared = {option: key.default for option, key in OPTIONS.get(name, {}).items()}
        assert loading.load(name, DATA).config.method.to_dict() == {"name": name, **declared}
