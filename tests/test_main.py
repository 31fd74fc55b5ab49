import subprocess
import sys

import pytest

import drjax
from drjax import main
from drjax.commands import arguments
from drjax.training import loop


@pytest.mark.parametrize("command", ["", *arguments.COMMANDS])
def test_help_loads_no_heavy_library(repository, command):
    words = [sys.executable, "-X", "importtime", "-m", "drjax.main", *command.split(), "--help"]
    result = subprocess.run(words, cwd=repository, capture_output=True, text=True, check=True)
    assert f"usage: drjax {command}" in result.stdout
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "drjax.errors" in imported and not imported & {"numpy", "pandas", "jax"}


def test_the_version_is_the_changelogs(repository, capsys):
    assert main.main(["--version"]) == 0
    assert capsys.readouterr().out == f"drjax {drjax.__version__}\n"
    assert f"## {drjax.__version__}\n" in (repository / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.data.targt=rose", "did you mean 'data.target'"),
        ("--config.batch_size=8", "did you mean 'train.batch_size'"),
        ("--config.data.target=roze", "unknown domain 'roze'; did you mean 'rose'"),
        ("--config.data.target=idrid", "choose from amber, dusk, pale, rose"),
        ("--config.data.target=amber,dusk,pale,rose", "leave at least one"),
        ("--config.data.sources=amber,rose", "both a source and a target"),
        ("--config.data.root=absent", "absent; set data.root to a folder"),
        ("--config.data.root={data}/rose", "set data.root to the folder above"),
        ("--config.data.root=", "data.root is empty"),
        ("--config.data.validation_fraction=0", "train.selection=last"),
        ("--config.train.batch_size=1.5", "use a whole number"),
        ("--config.train.batch_size=64", "there are 60 training photographs"),
        ("--config.optimizer.learning_rate=nan", "use a finite number"),
        ("--config.optimizer.name=adamm", "did you mean 'adam'"),
        ("--config.augment.hue=0.7", "use 0 to 0.5"),
        ("--config.loss.name=Focal", "did you mean 'focal'"),
        ("--config.method.name=erm", "configs/erm.py"),
        ("--config.method.num_neighbors=0", "use 1 or more"),
        ("--config.network.backbone=resnet50", "hub name such as"),
        ("--config=configs/dgdr.py", "did you mean 'configs/dgadr.py'"),
        ("--config=elsewhere/dgadr.py", "unknown config file"),
        ("--config=configs/dgadr.py:gpu", "unknown preset 'gpu'"),
        ("--workdir={data}/runs", "inside data.root"),
        ("--workdir=s3://bucket/run", "not a local path"),
        ("--hosts=127.0.0.1:1,2,2", "ADDRESS:PORT,COUNT,INDEX"),
        ("--workdri=x", "unrecognized arguments"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_is_compiled_or_written(
    flags, refusal, data_root, tmp_path, monkeypatch, flag, message
):
    monkeypatch.setattr(loop, "train", pytest.fail)
    monkeypatch.chdir(tmp_path)
    assert message in refusal(*flags("run"), flag.format(data=data_root))
    assert not list(tmp_path.iterdir())


def test_a_folder_with_other_results_is_not_overwritten(flags, refusal, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    assert "already has predictions.csv" in refusal(*flags(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    assert "not written by drjax" in refusal(*flags(tmp_path))


def test_a_mistyped_command_is_named(refusal):
    assert "did you mean 'predict'" in refusal("predcit", "photos")
