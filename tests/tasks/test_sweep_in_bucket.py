"""A sweep in a stand-in bucket, by machines that share nothing else."""

import io
import json
import time

import pandas as pd
import pytest

from drjax import main

pytestmark = pytest.mark.slow


@pytest.fixture
def command(small):
    values = {f"run.{key}": value for key, value in small.items() if not key.startswith("data.")}
    values |= {"data.root": small["data.root"], "data.target": "rose", "seeds": 0}
    return ["--config=sweep", *(f"--config.{key}={value}" for key, value in values.items())]


def results(bucket):
    return pd.read_csv(io.BytesIO(bucket.below("eyes/sweep/")["results.csv"]))


def test_it_is_killed_and_goes_on_to_the_same_table(command, bucket, spawn, tmp_path, capsys):
    command += ["--config.methods=erm", "--config.seeds=0,1", "--config.adapters=none"]
    command += ["--config.run.train.num_steps=150", "--config.run.train.checkpoint_every_steps=20"]
    with spawn([*command, "--workdir=gs://eyes/sweep"], DRJAX_CACHE=str(tmp_path)) as process:
        while not any("seed-1/checkpoints/60" in name for name in list(bucket.objects)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.kill()
    assert main.main([*command, "--workdir=gs://eyes/sweep"]) == 0
    printed = capsys.readouterr().out
    assert "4 runs, and 2 are left" in printed and "Resuming from step" in printed
    assert main.main([*command, f"--workdir={tmp_path}/local"]) == 0
    pd.testing.assert_frame_equal(results(bucket), pd.read_csv(tmp_path / "local/results.csv"))
    assert {"report.html", "tables/main.tex"} < set(bucket.below("eyes/sweep/"))


def test_two_machines_share_the_runs_and_one_stage(command, bucket, spawn, tmp_path, refusal):
    command += [
        "--config.methods=pipeline",
        "--config.run.draug.enabled=false",
        "--config.seeds=0,1",
    ]
    command += ["--config.run.simclr.train.num_steps=2", "--config.run.simclr.train.batch_size=16"]
    command += ["--workdir=gs://eyes/sweep"]
    machines = [
        spawn(
            [*command, f"--config.shard={n}", "--config.num_shards=2"],
            DRJAX_CACHE=f"{tmp_path}/{n}",
        )
        for n in range(2)
    ]
    printed, failed = zip(*(machine.communicate() for machine in machines), strict=True)
    for machine, said in zip(machines, failed, strict=True):
        assert machine.returncode == 0, said[-2000:]
    assert [said.count("Training simclr") for said in printed] == [1, 0]
    assert [said.count("Training dgadr") for said in printed] == [1, 1]
    table = results(bucket)
    assert list(table["status"]) == ["ok", "ok"]
    stored = json.loads(bucket.below("eyes/sweep/")[f"{table['folder'][1]}/config.json"])
    assert stored["network"]["backbone"].startswith("gs://eyes/sweep/stages/simclr-")
    assert "num_steps is 18 there" in refusal(*command, "--config.run.train.num_steps=3")


def test_a_bucket_with_other_files_is_left_alone(command, bucket, refusal):
    bucket.put("eyes/sweep/results.csv", b"mine")
    assert "no sweep of drjax's" in refusal(*command, "--workdir=gs://eyes/sweep")
    assert bucket.below("eyes/sweep/") == {"results.csv": b"mine"}
