import os
import sys

import pytest

from drjax.runtime import allocator


@pytest.mark.skipif(sys.platform != "linux", reason="glibc's settings")
@pytest.mark.parametrize(
    ("launch", "tunables", "restarts"),
    [
        (["-u", "-m", "drjax.main"], None, True),
        (["/venv/bin/drjax"], None, True),
        (["-m", "drjax.main"], "", False),
        (["my_script.py"], None, False),
        (["-m", "ipykernel_launcher"], None, False),
    ],
)
def test_only_the_command_itself_restarts_and_only_once(monkeypatch, launch, tunables, restarts):
    calls = []
    monkeypatch.setattr(os, "execve", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(os, "environ", {} if tunables is None else {"GLIBC_TUNABLES": tunables})
    monkeypatch.setattr(sys, "orig_argv", ["python", *launch, "prepare", "drjax"])
    monkeypatch.setattr(sys, "argv", ["main.py", "prepare", "drjax"])
    allocator.restart()
    command = [sys.executable, *launch, "prepare", "drjax"]
    assert calls == [(sys.executable, command, {"GLIBC_TUNABLES": allocator.TUNABLES})] * restarts
