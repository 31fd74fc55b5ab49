"""Two processes on loopback, against one."""

import json
import signal
import socket
import time

import numpy as np
import pandas as pd
import pytest

from drjax import main

pytestmark = pytest.mark.slow
GRADER = """
import os
from scipy import special

def grade(images):
    with open(f"{__file__}.{os.getpid()}.calls", "a") as log:
        log.write("x" * len(images))
    return special.softmax(images[:, 10:15, 16, 1] / 5.0, 1)
"""


@pytest.fixture
def pair(spawn):
    started = []

    def start(arguments, second=(), **environment):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        for index, extra in enumerate(((), second)):
            flags = [*arguments, *extra, f"--hosts={address},2,{index}"]
            started.append(spawn(flags, **environment))
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(processes, status=0):
    outputs = [process.communicate(timeout=600) for process in processes]
    assert [process.returncode for process in processes] == [status] * 2, outputs
    assert outputs[1][0].count("\n") < 3  # The second host is silent, but for Gloo's greeting.
    return "".join(outputs[0])


def losses(folder):
    return [row["train/loss"] for row in json.loads((folder / "history.json").read_text())["rows"]]


def assert_same_grades(first, second):
    """The column `model` is a digest of the weights, which any rounding changes."""
    tables = (pd.read_csv(folder / "predictions.csv") for folder in (first, second))
    pd.testing.assert_frame_equal(*(table.drop(columns="model") for table in tables), atol=2e-3)


def wait_for_checkpoint(folder, processes, after=0):
    while not (saved := [path for path in folder.glob("checkpoints/*") if path.name.isdigit()]) or (
        int(saved[0].name) <= after
    ):
        assert processes[0].poll() is None, processes[0].communicate()
        time.sleep(0.005)


@pytest.mark.full
def test_every_stage_gives_what_one_process_gives(flags, pair, tmp_path):
    changes = {
        "train.num_steps": 4,
        "optimizer.learning_rate": 1e-5,  # Rounding can tip a ReLU or a mined neighbour.
        "augment.trivial": False,
        "report.photographs_per_domain": 20,
        "simclr.train.batch_size": 8,
        "simclr.train.num_steps": 3,
        "simclr.train.log_every_steps": 1,
        "draug.diffusion.model": "random:tiny",
        "draug.diffusion.per_grade": False,
        "draug.diffusion.resolution": 32,
        "draug.diffusion.log_every_steps": 1,
        "draug.diffusion.shard": True,
        "draug.dreambooth.photographs_per_grade": 4,
        "draug.dreambooth.num_steps": 2,
        "draug.inversion.enabled": False,
        "draug.generate.images_per_domain": 5,
        "draug.generate.num_steps": 4,
    }
    one, two = tmp_path / "one", tmp_path / "two"
    hosts = pair(flags(two, changes, "pipeline"), DRJAX_DEVICE_DATA_GB="1")
    assert main.main(flags(one, changes, "pipeline")) == 0
    assert "2 x cpu on 2 hosts" in finish(hosts)
    for stage in "simclr", "draug/models/all-grades/dreambooth", ".":
        np.testing.assert_allclose(losses(two / stage), losses(one / stage), rtol=2e-3)
    assert_same_grades(one, two)
    assert len(list(two.glob("events.*"))) == 1


@pytest.mark.full
def test_a_run_outlives_its_hosts(flags, pair, tmp_path, tmp_path_factory, capsys):
    """It uses ERM and small steps, as hard mining and a high rate would magnify rounding."""
    changes = {
        "train.num_steps": 30,
        "train.checkpoint_every_steps": 2,
        "optimizer.learning_rate": 1e-5,
    }
    command, whole = flags(tmp_path, changes, "erm"), tmp_path_factory.mktemp("whole")
    hosts = pair(command)
    wait_for_checkpoint(tmp_path, hosts)
    hosts[1].send_signal(signal.SIGTERM)
    stopped_at = int(finish(hosts, 143).split("Stopping after step ")[1].split(",")[0])

    hosts = pair(command)
    wait_for_checkpoint(tmp_path, hosts, stopped_at)
    hosts[1].kill()
    assert f"Resuming from step {stopped_at} " in hosts[0].communicate(timeout=300)[0]
    assert hosts[0].returncode

    assert main.main(command) == 0
    assert stopped_at < int(capsys.readouterr().out.split("Resuming from step ")[1].split()[0]) < 30
    assert main.main(flags(whole, changes, "erm")) == 0
    np.testing.assert_allclose(losses(tmp_path), losses(whole), rtol=1e-3)
    assert_same_grades(tmp_path, whole)


@pytest.mark.parametrize("adapter", ["gues+mirror+prevalence", "tent"])
@pytest.mark.full
def test_a_stream_gives_the_same_grades(adapter, finished_run, data_root, pair, tmp_path):
    (tmp_path / "vendor.py").write_text(GRADER)
    values = {
        "model": finished_run if adapter == "tent" else f"{tmp_path}/vendor.py:grade",
        "adapter": adapter,
        "data.root": data_root / "rose",
        "grader.image_size": 32,
        "gues.image_size": 32,
        "gues.width": 4,
        "stream.batch_size": 7,
        "prevalence.source": "5,1,2,1,1",
    }
    command = ["--config=gues", *(f"--config.{key}={value}" for key, value in values.items())]
    hosts = pair([*command, f"--workdir={tmp_path}/two"])
    assert main.main([*command, f"--workdir={tmp_path}/one"]) == 0
    finish(hosts)
    assert_same_grades(tmp_path / "one", tmp_path / "two")
    calls = sorted(path.stat().st_size for path in tmp_path.glob("*.calls"))
    assert calls == ([] if adapter == "tent" else [3 * 13, 3 * 17, 3 * 30])


@pytest.mark.full
def test_hosts_that_disagree_are_refused(flags, pair, tmp_path):
    assert "different configs" in finish(pair(flags(tmp_path), ["--config.seed=1"]), 1)


def test_hosts_write_their_own_shards_to_a_bucket(flags, pair, bucket, capsys):
    changes = {"train.num_steps": 4, "train.checkpoint_every_steps": 2}
    command = flags("gs://eyes/run", changes, "erm")
    finish(pair(command))
    stored = bucket.below("eyes/run/checkpoints/")
    assert {name.split("/")[0] for name in stored} == {"4"}
    assert any("ocdbt.process_1/" in name for name in stored)
    for name in "model/model.json", "model/model.safetensors", "metrics.json":
        del bucket.objects[f"eyes/run/{name}"]
    bucket.put("eyes/run/drjax-files.json", b'{"format_version": 1, "files": ["config.json"]}')
    assert main.main(command) == 0
    assert "Resuming from step 4 of 4" in capsys.readouterr().out


@pytest.mark.full
def test_hosts_with_no_folder_in_common_still_save(flags, pair, tmp_path):
    command = flags(tmp_path / "first", {"train.num_steps": 2}, "erm")
    printed = finish(pair(command, [f"--workdir={tmp_path}/second"]))
    assert "The hosts share no folder" in printed and not (tmp_path / "second").exists()
    assert (tmp_path / "first/checkpoints/2").is_dir()
