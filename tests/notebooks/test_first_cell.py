"""The cell that installs drjax, on runtimes that only pretend to have devices."""

import importlib.util
import json
import os
import sys
import types

import IPython.display  # noqa: F401  The cell's import of it would need `find_spec`.
import pytest


@pytest.fixture(scope="module")
def cell(repository):
    notebooks = [json.loads(path.read_text()) for path in repository.glob("colab/*.ipynb")]
    (source,) = {"".join(notebook["cells"][1]["source"]) for notebook in notebooks}
    return source


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A folder that is the whole PATH, on a runtime without a TPU."""
    for name in "COLAB_TPU_1VM", "TPU_ACCELERATOR_TYPE":
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("tpu", "card", "extras"),
    [
        ("1", None, "tpu"),
        ("", "echo 580.82.07, 7.5", "cuda"),
        ("", "echo 550.54.15, 8.0", "cuda12"),
        ("", "echo 580.82.07, 7.0", "cuda12"),
        ("", "exit 9", ""),
        ("", None, ""),
    ],
)
def test_the_runtime_chooses_the_extra(cell, programs, monkeypatch, capsys, tpu, card, extras):
    monkeypatch.setenv("COLAB_TPU_1VM", tpu)
    if card:
        write_program(programs / "nvidia-smi", card)
    write_program(programs / "python", 'echo "$@"')
    files = types.SimpleNamespace(upload=lambda: {"drjax (1).zip": b""})
    monkeypatch.setitem(sys.modules, "google.colab", types.SimpleNamespace(files=files))
    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    exec(cell, {})
    wanted = f"drjax[{extras}] @ file://{programs}/drjax%20%281%29.zip"
    assert capsys.readouterr().out.endswith(f"drjax-venv/bin/python {wanted}\n")


def test_a_git_url_needs_no_upload(cell, programs, monkeypatch, capsys):
    write_program(programs / "python", 'echo "$@"')
    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    exec(cell.replace('GIT_URL = ""', 'GIT_URL = "file:///drjax@v1"'), {})
    assert capsys.readouterr().out.endswith("drjax[] @ git+file:///drjax@v1\n")


@pytest.mark.full
def test_a_runtime_whose_devices_fail_trains_nothing(
    cell, programs, repository, monkeypatch, capsys
):
    write_program(programs / "nvidia-smi", "echo 580.82.07, 8.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", os.fspath(repository))
    names = {}
    exec(cell, names)
    with pytest.raises(RuntimeError, match="The command failed"):
        names["run"]("configs/dgadr.py", "run", {})
    assert "cannot use the devices of JAX_PLATFORMS=cuda" in capsys.readouterr().out
    assert not (programs / "run").exists()
