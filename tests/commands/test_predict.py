import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax
from drjax import main


def run(*arguments):
    assert main.main(list(map(str, arguments))) == 0


def test_predict_and_evaluate_repeat_the_runs_own_results(finished_run, data_root, tmp_path):
    alone = shutil.copytree(finished_run / "model", tmp_path / "alone")
    grades, labels = tmp_path / "new/grades.csv", data_root / "rose/labels.csv"
    run("predict", data_root / "rose", "--model", alone, "--out", grades)
    ours, theirs = pd.read_csv(grades), pd.read_csv(finished_run / "predictions.csv")
    assert ",".join(ours) == (
        "image,status,grade,p0,p1,p2,p3,p4,refer,patient,eye,eye_grade,patient_grade,patient_refer"
    )
    np.testing.assert_allclose(ours.loc[:, "grade":"p4"], theirs.loc[:, "grade":"p4"], atol=1e-6)
    run("evaluate", grades, "--labels", labels, "--out", tmp_path / "scores")
    ours, theirs = (
        json.loads((folder / "metrics.json").read_text())["targets"]
        for folder in (tmp_path / "scores", finished_run)
    )
    assert ours == theirs
    assert "on 30 photographs" in (tmp_path / "scores/report.html").read_text()


def test_every_photograph_gets_a_row(finished_run, data_root, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    for name in ("=a.jpg", "sub/b é.JPG", "._b.jpg"):
        shutil.copy(data_root / "rose/images/0003_left.jpg", name)
    Image.new("RGB", (50, 50)).save("black.png")
    for name in ("empty.jpg", "Thumbs.db", "scan.pdf"):
        (tmp_path / name).touch()
    run("predict", ".", "empty.jpg", "--model", finished_run, "--out", "grades.csv")
    lines = (tmp_path / "grades.csv").read_text().splitlines()[1:]
    assert lines[1:3] == ["black.png,blank image,,,,,,,", "empty.jpg,not an image,,,,,,,"]
    assert [line.split(",ok,")[0] for line in lines[::3]] == ["'=a.jpg", "sub/b é.JPG"]
    assert len(lines) == 4
    out = capsys.readouterr().out
    assert (
        "Graded 2 of 4" in out
        and "1 other file type (.pdf)" in out
        and "not a medical device" in out
    )
    table = drjax.load(finished_run).predict(["absent.jpg", "=a.jpg"])
    assert list(table["status"]) == ["file not found", "ok"]
    assert table["grade"][1] == int(lines[0].split(",")[2])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict {data}/rose --model . --out g.csv", "there is no model in"),
        ("predict absent --model {run} --out g.csv", "no file or folder absent"),
        ("predict . --model {run} --out g.csv", "no photographs in ."),
        ("predict {data}/rose/labels.csv --model {run} --out g.csv", "1 not an image"),
        ("predict {data}/rose --model {run} --out {data}/rose/labels.csv", "another --out"),
        ("predict {data}/rose --model {run} --out .", "name a .csv file"),
        ("predict {data}/rose --model {run} --out g.csv --report {run}/report.html", "another"),
        ("predict {data}/rose --report {data}/pale --model {run} --out g.csv", "a .html file"),
        ("export {run} --out model.txt", "an .onnx file"),
        ("evaluate {run}/predictions.csv --labels absent.csv --out x", "no file absent.csv"),
        ("evaluate {run}/predictions.csv --labels {data}/rose/labels.csv --out {run}", "a run's"),
        ("evaluate {run}/predictions.csv --out x", "add --labels"),
    ],
)
def test_bad_commands_get_one_line(
    finished_run, data_root, refusal, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    words = [word.format(data=data_root, run=finished_run) for word in command.split()]
    assert message in refusal(*words)
