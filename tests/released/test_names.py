"""What programs written against release f3913ca may use."""

import inspect
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from ml_collections import ConfigDict

import drjax
from drjax import main, methods, records
from drjax.config import keys, loading, settings
from drjax.data import protocols
from drjax.methods import grading
from drjax.runtime import files
from drjax.tasks import workdir
from drjax.tasks.sweep import grid

# Each task's defaults, and for each preset and config file what it changed of them
CONFIGS = json.loads(Path(__file__).with_name("f3913ca-configs.json").read_text())
# What has been corrected since, as CHANGELOG.md says
CORRECTED = {
    "file fishr:cpu": {"method.penalty_weight": 10},
    "file drgen:cpu": {"method.penalty_weight": 10},
    "file selfreg:cpu": {"method.logit_weight": 0.01},
    "file gdrnet:cpu": {"method.contrastive_weight": 0.025},
    "task sweep:gues": {"methods": "gues_source"},
}
FLAGS = {
    "": "--config --workdir --hosts",
    "prepare": "--out --domains --columns --image-size --tfds",
    "predict": "--model --out --report",
    "evaluate": "--labels --unadapted --columns --out",
    "export": "--out",
}
FILTERS = """
import sys, warnings
import drjax
warnings.simplefilter("default")
before = list(warnings.filters)
drjax.load(sys.argv[1]).predict(sys.argv[2] + "/rose/images/0000_left.jpg")
try:
    drjax.run("erm", workdir=sys.argv[1], overrides={"data.root": sys.argv[2]})
except drjax.DrjaxError:
    assert warnings.filters == before
else:
    sys.exit("the folder holds another run")
"""


def parameters(function):
    return list(inspect.signature(function).parameters)


def test_the_functions_and_their_arguments():
    assert parameters(drjax.run)[:3] == ["config", "workdir", "overrides"]
    assert parameters(drjax.load)[0] == "path" and parameters(main.main) == ["argv"]
    assert parameters(drjax.config.defaults) == ["preset", "task"]
    assert parameters(drjax.losses.focal) == ["logits", "grades", "gamma"]
    expected = ["features", "grades", "domains", "margin", "num_neighbors"]
    assert parameters(drjax.losses.domain_alignment) == expected
    assert issubclass(drjax.DrjaxError, Exception)


def test_what_a_method_gets():
    assert " ".join(methods.names()) == "dct dgadr drgen erm fishr gdrnet mixup sd selfreg vae_dg"
    setup = {*dir(grading.GradingSetup), *grading.GradingSetup.__dataclass_fields__}
    assert {"init", "forward", "view", "grade_loss", "grade_counts", "num_steps"} <= setup
    assert {"logits", "features", "carry", "scalars", "total"} <= set(dir(grading.Outputs))
    assert {"image", "grade", "domain"} <= set(records.Batch._fields)


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags(command, capsys):
    with pytest.raises(SystemExit):
        main.main([*command.split(), "--help"])
    assert set(FLAGS[command].split()) <= set(capsys.readouterr().out.split())


def test_every_key_of_every_config_and_preset_keeps_its_value(repository):
    """Otherwise a stored run would be refused, as that of another config."""
    for label, changes in CONFIGS.items():
        kind, name, preset = label.replace(":", " ").split(" ")
        if name in ("best", "builtin"):  # Each names the best recipe so far, and keeps the earlier.
            preset = preset or "frozen"
        if kind == "task":
            config = drjax.config.defaults(preset, task=name)
        else:
            get_config = runpy.run_path(str(repository / f"configs/{name}.py"))["get_config"]
            config = get_config(preset) if preset else get_config()
        values, released = keys.flatten(config.to_dict()), CONFIGS[f"task {config.task}:"] | changes
        released |= CORRECTED.get(label, {})
        assert released.items() <= values.items(), label
        recipe = settings.RECIPES[config.task]
        for key in values.keys() - released.keys():
            is_accepted = key in workdir.LATER_PRESET_KEYS or recipe.may_change(key)
            assert is_accepted or values[key] == recipe.defaults[key], label


def test_a_sweeps_stages_keep_their_folders():
    config = loading.load("sweep:paper", {"data.root": "/data", "methods": "pipeline"}).config
    cell = grid.expand(config, protocols.cases("dgadr", protocols.DGADR), Path("/sweep"))[0]
    assert sorted(need.folder.name for need in cell.run.needs) == [
        "draug-9a28ae18",
        "simclr-3340fea1",
    ]


@pytest.mark.slow
def test_the_callers_warning_filters_are_left_alone(finished_run, data_root, repository):
    subprocess.run(
        [sys.executable, "-c", FILTERS, finished_run, data_root], cwd=repository, check=True
    )


@pytest.mark.parametrize("task", ["draug", "pipeline"])
def test_a_run_of_the_papers_preset_from_before_its_later_keys_goes_on(tmp_path, task):
    stored = settings.assign(ConfigDict(), CONFIGS[f"task {task}:"] | CONFIGS[f"task {task}:paper"])
    files.write_json(tmp_path / "config.json", stored.to_dict(), 1)
    workdir.check(tmp_path, drjax.config.defaults("paper", task=task))
