import json
import shutil
import signal
import time

import filelock
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import drjax
from drjax import main


def history(workdir):
    return json.loads((workdir / "history.json").read_text())["rows"]


def assert_same_run(a, b):
    for name in ("model/model.safetensors", "predictions.csv", "history.json"):
        assert (a / name).read_bytes() == (b / name).read_bytes(), name


def test_a_run_writes_what_the_manual_promises(finished_run, data_root):
    predictions = pd.read_csv(finished_run / "predictions.csv")
    labels = pd.read_csv(data_root / "rose/labels.csv")
    assert ",".join(predictions).startswith(
        "image,status,grade,p0,p1,p2,p3,p4,refer,domain,outcome"
    )
    assert list(predictions["image"]) == list(labels["image"])
    assert (predictions.loc[:, "p0":"p4"].to_numpy().argmax(1) == predictions["grade"]).all()
    scores = json.loads((finished_run / "metrics.json").read_text())["targets"]["rose"]
    assert scores["count"] == 30
    assert scores["accuracy"] == np.mean(predictions["grade"] == labels["grade"])

    split = pd.read_csv(finished_run / "split.csv")
    assert split["split"].value_counts().to_dict() == {"train": 60, "validation": 30}
    assert split.groupby(["domain", "patient"])["split"].nunique().max() == 1
    origin = json.loads((finished_run / "model/model.json").read_text())["origin"]
    assert origin["domains"] == ["amber", "dusk", "pale"]
    aucs = pd.DataFrame(history(finished_run)).set_index("step")["validation/auc"].dropna()
    assert list(aucs.index) == [8, 16, 18]
    assert aucs[origin["step"]] == aucs.max()
    report = (finished_run / "report.html").read_text()
    assert f"<b>{100 * scores['auc']:.1f}</b>" in report and "not a medical device" in report
    assert "Demo" not in report


def test_shuffling_the_targets_grades_changes_no_weight_and_no_prediction(
    finished_run, small, data_root, tmp_path
):
    root = shutil.copytree(data_root, tmp_path / "data")
    labels = pd.read_csv(root / "rose/labels.csv")
    labels["grade"] = np.random.default_rng(0).permutation(labels["grade"])
    labels.to_csv(root / "rose/labels.csv", index=False)
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    results = drjax.run("dgadr", workdir=tmp_path / "run", overrides=small | {"data.root": root})
    assert_same_run(tmp_path / "run", finished_run)
    assert results["targets"] != json.loads((finished_run / "metrics.json").read_text())["targets"]
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_bytes(finished_run, flags, spawn, tmp_path, capsys):
    with spawn(flags(tmp_path, {"train.checkpoint_every_steps": 3})) as process:
        while not any(path.name.isdigit() for path in tmp_path.glob("checkpoints/*")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert main.main(flags(tmp_path)) == 0
    resumed_at = int(capsys.readouterr().out.split("Resuming from step ")[1].split()[0])
    assert 0 < resumed_at < 18
    assert_same_run(tmp_path, finished_run)


@pytest.mark.slow
def test_a_run_in_a_bucket_outlives_a_broken_upload(
    finished_run, flags, bucket, refusal, tmp_path, capsys
):
    command = flags("gs://eyes/run", {"train.checkpoint_every_steps": 6})
    bucket.put("eyes/run2/other.txt", b"")
    bucket.before_upload = lambda path: "checkpoints/12/record" not in path
    assert main.main(command) == 1
    assert "cannot write the checkpoint in gs://eyes/run/checkpoints" in capsys.readouterr().err
    bucket.before_upload = lambda path: True
    assert main.main(command) == 0
    out = capsys.readouterr().out
    assert "Resuming from step 6" in out and "Report: gs://eyes/run/report.html" in out
    stored = bucket.below("eyes/run/")
    for name in "model/model.safetensors", "predictions.csv", "history.json":
        assert stored[name] == (finished_run / name).read_bytes()
    assert {name.split("/")[1] for name in stored if name.startswith("checkpoints/")} == {"18"}
    assert "gs://eyes/run holds a run with a different" in refusal(*command, "--config.seed=1")
    assert "no run of drjax's" in refusal(*flags("gs://eyes"))


@pytest.mark.slow
def test_eight_devices_give_the_losses_of_one(finished_run, flags, spawn, tmp_path):
    process = spawn(flags(tmp_path, {"train.num_steps": 4}), devices=8)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "on 8 x cpu" in out
    eight, one = pd.DataFrame(history(tmp_path)), pd.DataFrame(history(finished_run)[:4])
    for name in ("train/loss", "train/alignment"):
        np.testing.assert_allclose(eight[name], one[name], rtol=1e-3)


@pytest.mark.full
def test_a_batch_that_the_devices_do_not_divide_is_refused(flags, spawn, tmp_path):
    process = spawn(flags(tmp_path, {"train.batch_size": 12}), devices=8)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert "8 devices do not divide; use --config.train.batch_size=16" in line


def test_a_finished_run_is_left_alone(finished_run, flags, refusal, capsys):
    before = {path: path.stat().st_mtime_ns for path in finished_run.rglob("*")}
    assert main.main(flags(finished_run, {"train.log_every_steps": 7})) == 0
    assert "already finished" in capsys.readouterr().out
    assert "seed is 0 there and 1 here" in refusal(*flags(finished_run, {"seed": 1}))
    assert "method.name is 'dgadr' there" in refusal(*flags(finished_run, config="erm"))
    assert before == {path: path.stat().st_mtime_ns for path in finished_run.rglob("*")}


def test_a_run_goes_on_only_alone_and_with_the_same_sources(finished_run, flags, refusal, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    with filelock.FileLock(run / ".lock"):
        assert "another process" in refusal(*flags(run))
    split = (run / "split.csv").read_text()
    (run / "split.csv").write_text(split.replace(".jpg,0,", ".jpg,1,", 1))
    assert "labels differ" in refusal(*flags(run))
    (run / "split.csv").write_text(split)
    assert main.main(flags(run)) == 0
    assert_same_run(run, finished_run)


@pytest.mark.parametrize(
    ("targets", "expected"), [("", {}), ("rose,pale", {"pale": 29, "rose": 30})]
)
@pytest.mark.slow
def test_any_number_of_targets_with_bad_files_among_the_good(
    small, data_root, tmp_path, capsys, targets, expected
):
    root = shutil.copytree(data_root, tmp_path / "data")
    (root / "pale/images/0000_left.jpg").write_bytes(b"")
    shutil.copy(root / "amber/images/0001_left.jpg", root / "amber/images/ungradable.jpg")
    with (root / "amber/labels.csv").open("a") as file:
        file.write("images/absent.jpg,2,90,left\nimages/ungradable.jpg,5,91,left\n")
    changes = {"data.root": root, "data.target": targets, "train.num_steps": 2}
    changes["report.photographs_per_domain"] = 20
    if not targets:
        changes |= {"data.validation_fraction": 0, "train.selection": "last"}
    results = drjax.run("dgadr", workdir=tmp_path / "run", overrides=small | changes)
    assert {name: scores["count"] for name, scores in results["targets"].items()} == expected
    assert len(pd.read_csv(tmp_path / "run/predictions.csv")) == 30 * len(expected)
    report = (tmp_path / "run/report.html").read_text()
    assert report.count("<h3>Wrong grades") == len(expected) and "tsne-by-grade" in report
    out = capsys.readouterr().out
    assert "1 file not found (such as images/absent.jpg), 1 ungradable" in out
    assert "pale: 29 photographs; left out: 1 not an image" in out


@pytest.mark.slow
def test_a_latent_encoder_and_averaged_weights_are_saved_whole(small, data_root, tmp_path):
    changes = {"train.num_steps": 4, "train.selection": "swad", "network.frozen_stages": 5}
    drjax.run("vae_dg", workdir=tmp_path, overrides=small | changes)
    assert all("validation/loss" in row for row in history(tmp_path))
    names = safetensors.numpy.load_file(tmp_path / "model/model.safetensors")
    assert {"/".join(name.split("/")[:2]) for name in names} == {
        "params/backbone",
        "params/latent_encoder",
        "params/head",
        "batch_stats/backbone",
        "checks/fundus",
    }
    saved = pd.read_csv(tmp_path / "predictions.csv").loc[:, "p0":"p4"]
    again = drjax.load(tmp_path).predict(data_root / "rose").loc[:, "p0":"p4"]
    np.testing.assert_allclose(again, saved, atol=1e-6)
    assert "valley of the source validation loss" in (tmp_path / "report.html").read_text()
