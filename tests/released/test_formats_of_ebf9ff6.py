"""What release ebf9ff6 stored, where that differs from the release before, opens whole."""

import json
import shutil

import pandas as pd
import pytest

from drjax import main
from tests.released.test_formats import (
    PROBABILITIES,
    assert_same_grades,
    predictions,
    run_again,
    unpack,
)

ANSWERS = ["image", "status", "grade", *PROBABILITIES]


@pytest.fixture
def top(tmp_path, monkeypatch):
    return unpack("ebf9ff6", tmp_path, monkeypatch)


def predict(top, *flags):
    assert main.main(["predict", f"{top}/data/rose/images", *flags, f"--out={top}/new.csv"]) == 0
    return pd.read_csv(top / "new.csv")


@pytest.mark.parametrize("name", ["whole/run", "exported.onnx"])
def test_a_model_of_version_3_and_its_exported_file_give_their_outcomes(top, name):
    assert json.loads((top / "whole/run/model/model.json").read_text())["format_version"] == 3
    expected = pd.read_csv(top / "grades.csv")[[*ANSWERS, "oedema", "outcome"]]
    assert_same_grades(predict(top, f"--model={top / name}"), expected)


@pytest.mark.parametrize("name", ["site", "function"])
def test_a_calibration_gives_its_grades_and_loses_no_referral(top, name):
    function = [f"--grader={top}/vendor.py:grade"] if name == "function" else []
    found = predict(top, f"--model={top / name}", *function)
    expected = pd.read_csv(top / f"{name}.csv")
    assert_same_grades(found, expected[ANSWERS])
    is_referred = (expected["outcome"] == "refer") | (expected["grade"] >= 2)
    assert list(found["outcome"] == "refer") == list(is_referred)


def test_predict_replaces_its_earlier_table_and_deletes_the_earlier_cache(top):
    assert (top / ".drjax-grades.csv.sqlite").exists()
    flags = f"--model={top}/exported.onnx", f"--out={top}/grades.csv"
    assert main.main(["predict", f"{top}/data/rose/images", *flags]) == 0
    assert "model" in pd.read_csv(top / "grades.csv")
    assert not (top / ".drjax-grades.csv.sqlite").exists()


@pytest.mark.slow
def test_a_stopped_run_resumes(top, capsys):
    run_again(top, "stopped/run")
    assert "Resuming from step 2 of 4" in capsys.readouterr().out
    expected = predictions(top / "whole/run")[[*ANSWERS, "oedema"]]
    assert_same_grades(predictions(top / "stopped/run"), expected)


@pytest.mark.slow
def test_a_stream_goes_on_with_the_oedema_of_photographs_that_are_gone(top):
    for path in sorted((top / "camera").iterdir())[:8]:
        shutil.move(path, top)
    run_again(top, "stopped/stream")
    expected = predictions(top / "whole/stream")[[*ANSWERS, "oedema", "outcome"]]
    assert_same_grades(predictions(top / "stopped/stream"), expected)
