"""What release f3913ca stored opens whole, and goes on as it would have there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import drjax
from drjax import main
from drjax.data.images import photographs
from drjax.graders import frozen_maps
from drjax.training import loop

OTHER_RUNS = "adam-ema", "adamw-last", "restart-swad"
PLACE = "/RELEASED"
PROBABILITIES = ["p0", "p1", "p2", "p3", "p4"]


@pytest.fixture
def top(tmp_path, monkeypatch):
    return unpack("f3913ca", tmp_path, monkeypatch)


def unpack(release, tmp_path, monkeypatch):
    """The archive that a release's `make_` script wrote, as if its runs had been made here."""
    folder = tmp_path.resolve() / "released"
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.tar.xz"), folder, filter="data")
    for path in [*folder.rglob("*.json"), *folder.rglob("*.csv")]:
        path.write_text(path.read_text().replace(PLACE, str(folder)))
    monkeypatch.setenv("DRJAX_CACHE", str(folder / "cache"))
    return folder


def run_again(top, name, workdir=None, **changes):
    command = json.loads((top / "commands.json").read_text())[name]
    overrides = command["overrides"] | changes
    return drjax.run(command["config"], workdir=workdir or top / name, overrides=overrides)


def losses(folder):
    return [row["train/loss"] for row in json.loads((folder / "history.json").read_text())["rows"]]


def assert_same_grades(found, expected, tolerance=1e-3):
    """That release wrote 0 under `refer` for a retake that was not referred. It is now empty."""
    for name in {"refer", "unadapted_refer"} & set(expected):
        is_emptied = (expected[name] == 0) & found[name].isna()
        assert not (is_emptied & (found["outcome"] == "clear")).any()
        if name == "refer":
            assert is_emptied.equals((expected[name] == 0) & (found["outcome"] == "retake"))
        found = found.assign(**{name: found[name].astype(float).mask(is_emptied, 0)})
    pd.testing.assert_frame_equal(
        found[list(expected)], expected, atol=tolerance, check_dtype=False
    )


def predictions(folder):
    return pd.read_csv(folder / "predictions.csv")


@pytest.mark.parametrize(
    "name", ["sgd-best", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_RUNS)]
)
def test_a_stopped_run_resumes(top, name, capsys):
    run_again(top, f"stopped/{name}")
    assert "Resuming from step 2 of 4" in capsys.readouterr().out
    resumed, whole = top / "stopped" / name, top / "whole" / name
    np.testing.assert_allclose(losses(resumed), losses(whole), rtol=1e-3)
    assert_same_grades(predictions(resumed), predictions(whole))
    now, then = (
        json.loads((run / "metrics.json").read_text())["targets"] for run in (resumed, whole)
    )
    for rate in "sensitivity", "specificity":
        assert now["rose"][rate] == pytest.approx(then["rose"][rate])


def test_a_stopped_run_in_a_bucket_resumes(top, bucket, capsys):
    for path in (top / "bucket").rglob("*"):
        if path.is_file():
            bucket.put(f"released/run/{path.relative_to(top / 'bucket')}", path.read_bytes())
    results = run_again(top, "bucket", "gs://released/run")
    assert "Resuming from step 2 of 4" in capsys.readouterr().out
    expected = json.loads((top / "whole/sgd-best/metrics.json").read_text())
    assert results["targets"]["rose"]["confusion"] == expected["targets"]["rose"]["confusion"]
    assert {name.split("/")[0] for name in bucket.below("released/run/checkpoints/")} == {"4"}


@pytest.mark.slow
def test_a_stopped_dreambooth_resumes(top, capsys):
    run_again(top, "stopped/dreambooth")
    assert "Resuming from step 2 of 4" in capsys.readouterr().out
    stage = "dreambooth/models/all-grades/dreambooth"
    found, expected = losses(top / "stopped" / stage), losses(top / "whole" / stage)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.slow
def test_tuned_diffusion_models_give_their_images_again(top):
    path = top / "whole/dreambooth/synthetic/amber/3/00000.png"
    before = photographs.read(path, 32).pixels
    path.unlink()
    (top / "whole/dreambooth/metrics.json").unlink()
    run_again(top, "whole/dreambooth", **{"generate.keep_spots": False})  # The upgrade step
    assert np.abs(np.int16(photographs.read(path, 32).pixels) - before).max() <= 1


@pytest.mark.parametrize("name", ["whole/sgd-best", "transformer"])
def test_a_model_of_version_2_gives_its_probabilities(top, name):
    assert json.loads((top / name / "model/model.json").read_text())["format_version"] == 2
    found = drjax.load(top / name).predict(top / "data/rose")
    assert_same_grades(found, predictions(top / name)[["status", "grade", *PROBABILITIES, "refer"]])


def test_a_backbone_synthetic_images_and_the_cache_train_the_same_grader(top, monkeypatch):
    monkeypatch.setattr(photographs, "decode", lambda *_: pytest.fail("decoded again"))
    monkeypatch.setattr(
        frozen_maps.FrozenMaps, "_add", lambda _, new, __: new and pytest.fail("computed again")
    )
    run_again(top, "transformer", top / "again")
    np.testing.assert_allclose(losses(top / "again"), losses(top / "transformer"), rtol=1e-3)
    assert_same_grades(predictions(top / "again"), predictions(top / "transformer"))


@pytest.mark.parametrize("name", ["whole/sgd-best", "whole/dreambooth", "simclr", "transformer"])
def test_a_finished_run_is_still_finished(top, name, capsys):
    run_again(top, name)
    assert "already finished" in capsys.readouterr().out


def test_a_run_of_a_papers_preset_takes_the_key_that_the_preset_has_gained(top, capsys):
    run_again(top, "whole/sgd-best", **{"data.keep_published_overlap": True})
    assert "already finished" in capsys.readouterr().out


@pytest.mark.slow
def test_a_stream_goes_on(top):
    shutil.copytree(top / "data/rose/images", top / "camera", dirs_exist_ok=True)
    run_again(top, "stopped/stream")
    found, expected = predictions(top / "stopped/stream"), predictions(top / "whole/stream")
    assert_same_grades(found, expected, tolerance=5e-3)


def test_a_sweep_keeps_its_runs_and_its_table(top, monkeypatch):
    def figures():
        """The rows of means. Names and bold type are no part of them, and intervals may improve."""
        rows = (top / "sweep/table.md").read_text().replace("**", "").splitlines()
        return {row.split("|", 2)[2] for row in rows if row.startswith("| ") and "\\[" not in row}

    results, table = pd.read_csv(top / "sweep/results.csv"), figures()
    monkeypatch.setattr(loop, "train", lambda *_: pytest.fail("trained again"))
    run_again(top, "sweep")
    pd.testing.assert_frame_equal(pd.read_csv(top / "sweep/results.csv")[list(results)], results)
    assert len(table) > 5 and table <= figures()


def test_a_tfds_data_set_has_its_photographs_and_labels(top):
    assert main.main(["prepare", str(top / "tfds"), f"--out={top}/summary"]) == 0
    found, labels = (
        pd.read_csv(top / "summary/files.csv"),
        pd.read_csv(top / "data/rose/labels.csv"),
    )
    read = found[found["status"] == "ok"][list(labels)].reset_index(drop=True)
    pd.testing.assert_frame_equal(read, labels, check_dtype=False)


def test_an_exported_model_gives_its_probabilities(top):
    found = drjax.load(top / "exported.onnx").predict(top / "data/rose")
    assert_same_grades(found, predictions(top / "transformer")[["grade", *PROBABILITIES]], 2e-3)


@pytest.mark.hub
def test_the_built_in_grader_gives_its_probabilities(top):
    expected = pd.read_csv(top / "builtin.csv")[["image", "status", *PROBABILITIES]]
    assert (expected["status"] == "ok").any()
    assert_same_grades(drjax.load(top / "builtin").predict(expected["image"]), expected, 1e-4)
