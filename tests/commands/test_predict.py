import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax
from drjax import main
from drjax.data.images import photographs
from drjax.graders import model, storage
from drjax.screening import examination


def run(*arguments):
    assert main.main(list(map(str, arguments))) == 0


def test_predict_and_evaluate_repeat_the_runs_own_results(finished_run, data_root, tmp_path):
    alone = shutil.copytree(finished_run / "model", tmp_path / "alone")
    grades, labels = tmp_path / "new/grades.csv", data_root / "rose/labels.csv"
    run("predict", data_root / "rose", "--model", alone, "--out", grades)
    ours, theirs = pd.read_csv(grades), pd.read_csv(finished_run / "predictions.csv")
    assert ",".join(ours) == (
        "image,status,grade,p0,p1,p2,p3,p4,refer,patient,eye,eye_grade,patient_grade,patient_refer,"
        "visit,outcome,reason,urgency,field,model,scope"
    )
    np.testing.assert_allclose(ours.loc[:, "grade":"p4"], theirs.loc[:, "grade":"p4"], atol=1e-6)
    run("evaluate", grades, "--labels", labels, "--out", tmp_path / "scores")
    ours, theirs = (
        json.loads((folder / "metrics.json").read_text())["targets"]
        for folder in (tmp_path / "scores", finished_run)
    )
    assert "labels.csv: image, grade" in ours["rose"].pop("read") and theirs["rose"].pop("read")
    assert ours == theirs
    assert "on the 30 photographs" in (tmp_path / "scores/report.html").read_text()


def test_a_trained_grader_has_the_fundus_check(finished_run, data_root):
    grader = storage.load(finished_run)
    size, paths = grader.crop_size, sorted(data_root.glob("rose/images/*"))
    noise = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    scores = grader.outputs([noise, *(photographs.read(path, size).pixels for path in paths)])[
        "fundus"
    ]
    assert scores[0] > 0 > scores[1:].max()  # The eyes are from a camera that it has not seen.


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
    assert lines[1].startswith('black.png,blank image,,,,,,,,retake,"blank image: check the flash')
    assert lines[2].startswith('empty.jpg,not an image,,,,,,,,retake,"not an image: the file is e')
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
        ("predict {data}/rose --model {run} --out g.csv --patients g.csv", "one file"),
        ("predict {data}/rose --model {run} --out {run}/config.json/g.csv", "cannot write"),
        ("predict {data}/rose --model {run} --out g.csv --names {{patinet}}", "patient"),
        ("predict {data}/rose --model {run} --out g.csv --names a/b/{{eye}}", "fits no photo"),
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


@pytest.fixture
def clinic(finished_run, data_root, tmp_path, monkeypatch):
    """A folder of ten photographs, and the command that grades it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path / "cache"))
    (tmp_path / "photos").mkdir()
    for path in sorted(data_root.glob("rose/images/*"))[:10]:
        shutil.copy(path, "photos")
    return "predict", "photos", "--model", finished_run, "--out", "g.csv", "--patients", "p.csv"


@pytest.fixture
def examined(monkeypatch):
    """The names of the files that have been looked at."""
    names, examine = [], examination.examine
    monkeypatch.setattr(
        examination, "examine", lambda path, *x: names.append(path.name) or examine(path, *x)
    )
    return names


def test_only_what_is_new_or_changed_is_graded(
    clinic, examined, data_root, finished_run, monkeypatch
):
    run(*clinic)
    shutil.copy(data_root / "pale/images/0003_left.jpg", "photos/0000_left.jpg")
    shutil.copy(data_root / "pale/images/0004_left.jpg", "photos/0099_left.jpg")
    Path("photos/0001_left.jpg").unlink()
    examined.clear()
    run(*clinic)
    assert sorted(examined) == ["0000_left.jpg", "0099_left.jpg"]
    monkeypatch.setenv("DRJAX_CACHE", "another")
    run(*clinic[:4], "--out", "fresh/g.csv", "--patients", "fresh/p.csv")
    for name in "g.csv", "p.csv":
        assert Path(name).read_text() == Path("fresh", name).read_text()
    other = shutil.copytree(finished_run / "model", Path("other"))
    (other / "model.json").write_text(
        (other / "model.json").read_text().replace("likeliest", "median")
    )
    examined.clear()
    run(*clinic, "--model", other)
    assert len(examined) == 10


def test_stopping_keeps_the_work_and_writes_no_half_table(clinic, examined, monkeypatch):
    answer = model.Grader.outputs_by_batch

    def interrupted(grader, crops):
        yield from answer(grader, itertools.islice(crops, 6))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(model.Grader, "outputs_by_batch", interrupted)
        assert main.main(list(map(str, clinic))) != 0
    assert not Path("g.csv").exists()
    examined.clear()
    run(*clinic)
    assert len(examined) == 4


@pytest.mark.parametrize("name", ["g.csv", "p.csv"])
def test_a_doctors_column_is_not_overwritten(clinic, refusal, name):
    run(*clinic)
    pd.read_csv(name).assign(Remark="seen").to_csv(name, index=False, encoding="utf-8-sig")
    before = Path(name).read_bytes()
    assert "added column (Remark)" in refusal(*clinic) and Path(name).read_bytes() == before


@pytest.mark.parametrize("name", ["g.csv", "p.csv"])
def test_an_edited_cell_is_never_overwritten(clinic, refusal, name):
    run(*clinic)
    Path(name).write_text(edited := Path(name).read_text().replace("0004", "0005"))
    assert "has edited cells" in refusal(*clinic) and Path(name).read_text() == edited
    Path(f".drjax-{name}.sha256").unlink()  # As for a table of an earlier release
    run(*clinic)
    assert Path(name).with_suffix(".earlier-1.csv").read_text() == edited != Path(name).read_text()


def test_outputs_keep_their_mode_and_the_cache_is_private(clinic, tmp_path, monkeypatch):
    (cache := tmp_path / "cache").mkdir(0o755)
    monkeypatch.setenv("DRJAX_CACHE", str(cache))
    run(*clinic)
    Path("g.csv").chmod(0o640)
    Path("photos/0000_left.jpg").unlink()
    run(*clinic)
    modes = [
        path.stat().st_mode & 0o777 for path in (Path("g.csv"), cache, *cache.glob("*.sqlite"))
    ]
    assert modes == [0o640, 0o700, 0o600] and len(pd.read_csv("g.csv")) == 9


def test_no_old_result_outlives_its_photograph(clinic, refusal):
    run(*clinic)
    for path in Path("photos").iterdir():
        Image.open(path).point(lambda level: level // 10).save(path)
    run(*clinic)
    assert set(pd.read_csv("g.csv")["status"]) == {"too dark"}
    assert set(pd.read_csv("p.csv")["outcome"]) == {"retake"}
    for path in Path("photos").iterdir():
        path.write_bytes(b"")
    assert "g.csv lists them" in refusal(*clinic)
    before = Path("g.csv").read_text()
    Path("other.jpg").touch()
    assert "g.csv is kept" in refusal("predict", "other.jpg", *clinic[2:])
    assert Path("g.csv").read_text() == before and before.count(",not an image,") == 10


def test_any_name_keeps_its_row(clinic):
    Path("photos/0000_left.jpg").rename(os.fsdecode(b"photos/caf\xe9_1_left.jpg"))
    Path("photos/0001_left.jpg").rename("photos/a\rb_1_left.jpg")
    run(*clinic, "--report")
    table = pd.read_csv("g.csv")
    assert list(table["status"]) == ["ok"] * 10
    assert list(table["patient"])[-2:] == ["a b_1", "caf\\udce9_1"]
