"""A run that an earlier release began is still taken for a run of its config."""

import json
import runpy
from pathlib import Path

import pytest
from ml_collections import ConfigDict

import drjax
from drjax.config import loading, settings
from drjax.data import protocols
from drjax.runtime import files
from drjax.tasks import workdir
from drjax.tasks.sweep import grid

# Each task's defaults, and for each preset and config file what it changed of them
CONFIGS = json.loads(Path(__file__).with_name("f3913ca-configs.json").read_text())
# These now train otherwise, as CHANGELOG.md says, so their earlier runs are rightly refused.
CHANGED = "fishr:cpu", "drgen:cpu", "selfreg:cpu", "gdrnet:cpu", "sweep:gues", "best:", "builtin:"


@pytest.mark.parametrize(
    "label", [label for label in CONFIGS if not label.split()[1].startswith(CHANGED)]
)
def test_a_stored_run_goes_on_under_the_same_config_and_preset(repository, tmp_path, label):
    kind, name, preset = label.replace(":", " ").split(" ")
    if kind == "task":
        config = drjax.config.defaults(preset, task=name)
    else:
        get_config = runpy.run_path(str(repository / f"configs/{name}.py"))["get_config"]
        config = get_config(preset) if preset else get_config()
    stored = settings.assign(ConfigDict(), CONFIGS[f"task {config.task}:"] | CONFIGS[label])
    files.write_json(tmp_path / "config.json", stored.to_dict(), 1)
    workdir.check(tmp_path, config)


def test_a_sweeps_stages_keep_their_folders():
    """With the changelog's step for a sweep that was begun on the sources alone."""
    keys = "draug.diffusion.domains", "simclr.unlabelled", "draug.generate.domains"
    values = {"data.root": "/data", "methods": "pipeline"} | {f"run.{key}": "" for key in keys}
    config = loading.load("sweep:paper", values).config
    cell = grid.expand(config, protocols.cases("dgadr", protocols.DGADR), Path("/sweep"))[0]
    assert sorted(need.folder.name for need in cell.run.needs) == [
        "draug-9a28ae18",
        "simclr-3340fea1",
    ]
