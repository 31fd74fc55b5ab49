import json
import shutil

import pandas as pd
import pytest
from PIL import Image

import drjax
from drjax import main
from drjax.config import loading
from drjax.tasks import inputs


@pytest.fixture
def messy(data_root, tmp_path):
    """`amber` as it is, a clinic with a spreadsheet and faults, and a folder without labels."""
    root = tmp_path / "data"
    shutil.copytree(data_root / "amber", root / "amber")
    shutil.copytree(data_root / "rose/images", root / "new")
    photos = shutil.copytree(data_root / "pale/images", root / "clinic/Fotos")
    Image.open(root / "amber/images/0004_left.jpg").resize((400, 300)).save(photos / "<b>.png")
    Image.open(root / "new/0002_left.jpg").save(photos / "again.webp")
    (photos / "0000_left.jpg").write_bytes(b"")
    for name in ("Thumbs.db", "extra.jpg", "../../README.md"):
        (photos / name).write_text("x")
    table = pd.read_csv(data_root / "pale/labels.csv")
    rows = [(name[7:-4], grade) for name, grade in zip(table["image"], table["grade"], strict=True)]
    rows += [("<b>", "Mild"), ("again", 2), ("lost", 1)]
    rows[2] = (rows[2][0], 5)
    pd.DataFrame(rows, columns=["Foto", "Stufe"]).to_excel(
        root / "clinic/Befunde.xlsx", index=False
    )
    return root


COLUMNS = "image=Foto,grade=Stufe"


def test_prepare_accounts_for_every_file_and_finds_the_leaks(messy, tmp_path, capsys):
    before = {path: path.stat().st_mtime_ns for path in messy.rglob("*")}
    command = ["prepare", str(messy), f"--out={tmp_path}/out", "--columns", COLUMNS]
    assert main.main(command) == 0
    out = capsys.readouterr().out
    counts = {line.split()[0]: line.split()[1:] for line in out.splitlines()[1:4]}
    assert counts["clinic"] == ["5", "6", "7", "6", "6", "0", "4", "34"]
    assert counts["new"] == [*"00000", "30", "0", "30"]
    assert "in amber and clinic at once: 1" in out and "conflicting grades: 1" in out
    files = pd.read_csv(tmp_path / "out/files.csv", dtype=str, keep_default_na=False)
    paths = {messy / row.domain / row.image for row in files.itertuples()}
    assert paths == {path for path in before if path.is_file()} | {messy / "clinic/lost"}
    assert len(paths) == len(files)
    assert dict(files[files["status"] != "ok"][["image", "status"]].to_numpy()) == {
        "Fotos/0000_left.jpg": "not an image",
        "Fotos/0001_left.jpg": "ungradable",
        "Fotos/extra.jpg": "not in the labels",
        "Fotos/Thumbs.db": "hidden or system file",
        "lost": "file not found",
        "README.md": "outside every domain",
        **dict.fromkeys(["labels.csv", "Befunde.xlsx"], "label file"),
    }
    assert files[files["copies"] != ""].groupby("copies")["image"].agg(list).tolist() == [
        ["images/0004_left.jpg", "Fotos/<b>.png"],
        ["Fotos/again.webp", "0002_left.jpg"],
    ]
    report = (tmp_path / "out/report.html").read_text()
    assert "Fotos/&lt;b&gt;.png" in report and "Fotos/<b>" not in report
    assert main.main(command) == 0
    assert "Decoded 0 photographs" in capsys.readouterr().out
    assert before == {path: path.stat().st_mtime_ns for path in messy.rglob("*")}


@pytest.mark.parametrize("domain", ["amber", "new"])
def test_one_domain_can_be_prepared_alone(messy, tmp_path, monkeypatch, domain):
    monkeypatch.chdir(tmp_path)
    assert main.main(["prepare", f"data/{domain}"]) == 0
    files = pd.read_csv(f"runs/prepare-{domain}/files.csv")
    assert set(files["domain"]) == {domain} and (files["status"] == "ok").sum() == 30


def test_a_name_in_another_encoding_is_named(messy, tmp_path, capsys):
    (messy / "new/0000_left.jpg").rename(messy / "new/caf\udce9.jpg")
    assert main.main(["prepare", f"{messy}/new", f"--out={tmp_path}/out"]) == 0
    assert "1 name is not UTF-8; rename it (such as caf" in capsys.readouterr().out


@pytest.mark.slow
def test_training_applies_the_audit_and_grades_an_unlabelled_target(messy, small, tmp_path, capsys):
    changes = {
        "data.root": messy,
        "data.target": "new",
        "data.columns": COLUMNS,
        "train.num_steps": 2,
    }
    assert drjax.run("dgadr", workdir=tmp_path / "run", overrides=small | changes)["targets"] == {}
    assert "graded but not scored" in capsys.readouterr().out
    split = pd.read_csv(tmp_path / "run/split.csv").set_index("image")
    names = ["Fotos/again.webp", "Fotos/<b>.png", "images/0004_left.jpg"]
    assert split["split"][names].isna().all()
    assert list(split["status"][names]) == [
        "copy of a target photograph",
        "copies with different grades",
        "copies with different grades",
    ]
    assert pd.read_csv(tmp_path / "run/predictions.csv")["grade"].count() == 30


def test_published_splits_are_mended_unless_kept(data_root, tmp_path):
    shutil.copytree(data_root / "amber/images", tmp_path / "images/Amber/nodr")
    (tmp_path / "splits").mkdir()
    for name, eye in ("train", "left"), ("crossval", "right"):
        lines = [f"AMBER/nodr/{n:04}_{eye}.jpg {n % 5}\n" for n in range(15)]
        (tmp_path / f"splits/AMBER_{name}.txt").write_text("".join(lines))
    for keep, count, note in (True, 15, "15 patients and 0 groups"), (False, 0, "moved 15"):
        overrides = {"data.root": tmp_path, "data.keep_published_splits": keep}
        data = loading.load("dgadr", overrides).config.data
        prepared = inputs.prepare(inputs.survey(data), 37, data)
        assert len(prepared.validation.rows) == count and note in prepared.notes[-1]


def test_evaluate_takes_a_domains_folder(messy, tmp_path):
    (tmp_path / "g.csv").write_text("File;Level\n0003_left.jpg;3\n0004_left.jpg;0\n")
    command = (
        f"evaluate {tmp_path}/g.csv --labels {messy}/clinic --columns {COLUMNS} --out {tmp_path}"
    )
    assert main.main(command.split()) == 0
    scores = json.loads((tmp_path / "metrics.json").read_text())["targets"]["clinic"]
    assert (scores["count"], scores["accuracy"]) == (2, 0.5)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prepare absent", "there is no folder"),
        ("prepare data", "Befunde.xlsx has no header row"),
        ("prepare data/amber --columns grade=Grde", "did you mean 'grade'"),
        ("prepare data --columns grde=x", "unknown kind of column"),
        ("prepare data --domains ambr", "did you mean 'amber'"),
        ("prepare data --image-size 3", "--image-size is 3"),
        ("prepare data --out data/out", "never written to"),
        ("prepare data --tfds data/out", "never written to"),
        ("prepare data --tfds s3://x", "not a local path"),
        ("--config=dgadr --config.data.root=data --config.data.sources=new", "new has no grades"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(messy, refusal, monkeypatch, command, message):
    monkeypatch.chdir(messy.parent)
    assert message in refusal(*command.split())
    assert list(messy.parent.iterdir()) == [messy]


def test_a_runs_report_is_not_replaced(data_root, finished_run, refusal):
    assert "other results" in refusal("prepare", data_root, "--out", finished_run)
