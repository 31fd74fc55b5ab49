"""Tables and folders that could be read as something they are not."""

import json
import shutil
import time
import timeit

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image, ImageOps

import drjax
from drjax import main
from drjax.data import domains, manifest
from drjax.data.labels import columns, label_tables, matching, tables

LABELS = "image,grade\n1.jpg,0\n2.jpg,3\n3.jpg,2\n"


@pytest.fixture
def command(tmp_path):
    def make(grades, labels, *flags):
        (tmp_path / "grades.csv").write_text(grades)
        (tmp_path / "labels.csv").write_text(labels)
        files = f"{tmp_path}/grades.csv", f"--labels={tmp_path}/labels.csv"
        return ["evaluate", *files, f"--out={tmp_path}/out", *flags]

    return make


@pytest.fixture
def evaluate(tmp_path, command):
    def run(*arguments):
        assert main.main(command(*arguments)) == 0
        (scores,) = json.loads((tmp_path / "out/metrics.json").read_text())["targets"].values()
        return scores | {"said": " ".join(scores["notes"])}

    return run


def table(images, grades):
    return pd.DataFrame({"image": images, "grade": grades}).to_csv(index=False)


@pytest.mark.parametrize(
    ("folders", "patients"), [("ab", 2), (["0", "train"], 1), (["Mild", "test"], 1)]
)
def test_a_number_in_a_name_counts_in_its_own_folder(evaluate, folders, patients):
    images = [f"{folders[0]}/1_left.jpg", f"{folders[1]}/1_right.jpg"]
    scores = evaluate(table(images, [3, 0]), table(images, [3, 3]))["by_patient"]
    assert (scores["count"], scores["sensitivity"]) == (patients, 1 / patients)


@pytest.mark.parametrize("folders", ["abcd", ["0", "train", "Mild", "test"]])
def test_one_eye_in_several_folders_is_several_peoples(evaluate, folders):
    images = [f"{folder}/1_left.jpg" for folder in folders]
    scores = evaluate(table(images, [3, 0, 0, 0]), table(images, [3, 3, 3, 0]))["by_patient"]
    assert scores["count"] == 4 and scores["sensitivity"] == pytest.approx(1 / 3)


def test_another_sites_folder_is_named(evaluate):
    grades, labels = (
        table([f"{site}/{n}.jpg" for n in "123"], [0, 3, 2]) for site in ("siteB", "siteA")
    )
    assert "the folder siteA is taken for siteB" in evaluate(grades, labels)["said"]


def test_a_row_number_is_not_the_photograph(evaluate, command, refusal):
    rows = "1,3.jpg,2\n2,1.jpg,0\n3,2.jpg,3\n"
    assert evaluate(LABELS, f"ID,Photo file,grade\n{rows}")["accuracy"] == 1
    assert "(id and aufnahme)" in refusal(*command(LABELS, f"ID,Aufnahme,grade\n{rows}"))


def test_a_second_column_of_grades_is_a_question(evaluate, command, refusal):
    labels = "image,class,Final DR grade\n1.jpg,1,0\n2.jpg,2,3\n3.jpg,1,2\n"
    assert "(class and finaldrgrade)" in refusal(*command(LABELS, labels))
    scores = evaluate(LABELS, labels, "--columns=grade=Final DR grade")
    assert scores["accuracy"] == 1 and "grade=finaldrgrade" in scores["read"]


def test_what_a_vendor_calls_ungradable_is_not_graded(evaluate):
    scores = evaluate("image,grade,gradable\n1.jpg,0,no\n2.jpg,3,yes\n3.jpg,0,No\n", LABELS)
    assert scores["left_out"] == {"not graded": 2} and scores["accuracy"] == 1


def test_a_scale_from_one_stops_the_work_until_it_is_stated(evaluate, command, refusal):
    ours, theirs = (table(list("abcde"), np.array([0, 3, 2, 4, 1]) + shift) for shift in (0, 1))
    assert "scale may be 1 to 5" in refusal(*command(theirs, ours))
    assert evaluate(theirs, ours, "--grades-scale=1-5")["accuracy"] == 1
    assert "scale=1-5" in refusal(*command(ours, theirs))
    assert evaluate(ours, theirs, "--columns=scale=0-4")["left_out"] == {"without a label": 1}
    stated = evaluate(ours, theirs, "--columns=scale=1-5")
    assert (stated["count"], stated["accuracy"]) == (5, 1)
    assert "'0' is not a grade" in refusal(*command(ours, ours, "--columns=scale=1-5"))
    named = evaluate(LABELS, "image,grade\n1,r 0\n2,R2\n3,U\n", "--columns=scale=R0:0;R2:3;u:-")
    assert (named["count"], named["accuracy"]) == (2, 1)
    assert "unknown domain" in refusal(*command(ours, theirs, "--columns=scale.other=1-5"))


def test_probabilities_that_contradict_the_grades_are_doubted(evaluate):
    grades = "image,grade,p0,p1,p2,p3,p4\n1,0,0,0,1,0,0\n2,3,0,0,0,0,1\n3,2,0,1,0,0,0\n"
    assert "contradict the grade in 3 of 3 rows" in evaluate(grades, LABELS)["said"]


def test_a_graders_output_is_no_labels_until_a_doctor_adds_a_column(evaluate, command, refusal):
    output = "image,status,grade,refer,doctor\n1.jpg,ok,0,0,0\n2.jpg,ok,3,1,2\n"
    assert "a grader's output" in refusal(*command(output, output))
    assert evaluate(output, output, "--columns=grade=doctor")["accuracy"] == 0.5


def test_a_comparison_shows_a_fall_in_sensitivity(evaluate, tmp_path, capsys):
    images, truth = [f"{number}.jpg" for number in range(40)], [0, 2] * 20
    (tmp_path / "before.csv").write_text(table(images, truth))
    evaluate(
        table(images, [0] * 20 + truth[20:]),
        table(images, truth),
        f"--unadapted={tmp_path}/before.csv",
    )
    said = capsys.readouterr().out
    (line,) = (line for line in said.splitlines() if line.startswith("Sensitivity"))
    assert line.split()[1:4] == ["100.0", "50.0", "-50.0"] and "sensitivity has fallen" in said


@pytest.mark.parametrize("name", ["report.html", "metrics.json"])
def test_evaluate_replaces_only_its_own_results(evaluate, command, refusal, tmp_path, name):
    evaluate(LABELS, LABELS), evaluate(LABELS, LABELS)
    (tmp_path / "out" / name).write_text("{}")
    assert name in refusal(*command(LABELS, LABELS))
    assert (tmp_path / "out" / name).read_text() == "{}"


def test_a_list_is_not_read_against_its_heading(tmp_path):
    for title, is_read in ("image quality", False), ("image DR grade", True), ("My list", True):
        (tmp_path / "list.txt").write_text(f"{title}\na.jpg 1\nb.jpg 0\n")
        assert bool(label_tables.read(tmp_path / "list.txt", {})) == is_read


def test_a_format_in_a_workbooks_last_column_costs_nothing(tmp_path, monkeypatch):
    workbook = openpyxl.Workbook()
    for number in range(1, 101):
        workbook.active.cell(number, 1, "image" if number == 1 else f"{number}.jpg")
        workbook.active.cell(number, 2, "grade" if number == 1 else 1)
        workbook.active.cell(number, 16384).number_format = "0.0"
    workbook.save(tmp_path / "labels.xlsx")
    cells, shown = [], tables._shown
    monkeypatch.setattr(tables, "_shown", lambda cell: cells.append(1) or shown(cell))
    assert len(label_tables.read(tmp_path / "labels.xlsx", {}).rows) == 99 and len(cells) < 300


def read(folder, images, unusual="", **texts):
    """The grades by name, and the notes, of a domain with those files."""
    for name in images:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    listing = domains.read(manifest.Domain("site", folder), columns.parse(unusual))
    rows = listing.rows[listing.rows["status"] == ""]
    return dict(zip(rows["image"], rows["grade"], strict=True)), " ".join(listing.notes)


def test_messidors_scale_is_not_ours(tmp_path):
    text = "Image name,Ophthalmologic department,Retinopathy grade\na.tif,A,0\nb.tif,A,3\n"
    read(tmp_path, ["a.tif", "b.tif"], Annotation=text)
    with pytest.raises(drjax.DrjaxError, match="not ICDR's"):
        domains.read_grades(manifest.Domain("site", tmp_path), {})
    assert read(tmp_path, [], "scale.Site=3:4") == ({"a.tif": 0, "b.tif": 4}, "")


def test_all_sibling_folders_are_understood_or_the_rest_are_named(tmp_path):
    folders = "No DR signs,Mild (or early) NPDR,Moderate NPDR,Severe NPDR,"
    folders += "Very Severe NPDR,PDR,Advanced PDR"
    images = [f"{n}. {name}/a.jpg" for n, name in enumerate(folders.split(","), 1)]
    assert list(read(tmp_path, images)[0].values()) == [0, 1, 2, 3, 3, 4, 4]
    with pytest.raises(drjax.DrjaxError, match="but not Gesund, Laser;"):
        read(tmp_path, ["Gesund/a.jpg", "Laser/a.jpg"])
    found, _ = read(tmp_path, [], "scale=gesund:0;laser:-")
    assert found["Gesund/a.jpg"] == 0 and found["Laser/a.jpg"] < 0


def test_retfounds_folders_are_grades_and_five_unknown_ones_are_named(tmp_path):
    folders = "anodr", "bmilddr", "cmoderatedr", "dseveredr", "eproliferativedr"
    images = [f"{split}/{name}/a.jpg" for split in ("test", "val") for name in folders]
    assert list(read(tmp_path / "a", images)[0].values()) == [0, 1, 2, 3, 4] * 2
    found, notes = read(tmp_path / "b", [f"train/{name}/a.jpg" for name in "vwxyz"])
    assert set(found.values()) == {-1} and "folders v, w, x, y, z are not read as grades" in notes


def test_training_stops_on_labels_from_one_to_five(tmp_path, data_root, flags, refusal):
    shutil.copytree(data_root, tmp_path / "data")
    labels = pd.read_csv(tmp_path / "data/amber/labels.csv")
    labels.assign(grade=labels["grade"] + 1).to_csv(tmp_path / "data/amber/labels.csv", index=False)
    said = refusal(*flags(tmp_path / "run", {"data.root": tmp_path / "data"}))
    assert "scale may be 1 to 5" in said and not (tmp_path / "run").exists()


def test_englands_grades_score_referrals_alone(evaluate, command, refusal):
    images = list("abcdef")
    given = table(images, [0, 2, 2, 3, 0, 2])
    labels = table(images, ["R0M0", "R1M0", "R1 M1", "R2", "R3A", "U"])
    assert "scale=england" in refusal(*command(given, labels))
    scores = evaluate(given, labels, "--columns=scale=england")
    assert (scores["sensitivity"], scores["specificity"]) == (2 / 3, 1)
    assert scores["accuracy"] is scores["qwk"] is None and "1 of 1 such" in scores["said"]
    apart = "image,grade,maculopathy\na,R0,M0\nb,R1,M0\nc,R1,M1\nd,R2,\ne,R3,M0\n"
    assert evaluate(given, apart, "--columns=scale=england")["counts"] == scores["counts"]


def test_numbered_folders_are_not_read_against_the_one_above(tmp_path):
    assert set(read(tmp_path, ["patients/0/a.jpg", "patients/1/a.jpg"])[0].values()) == {-1}


def test_an_eye_that_a_second_table_regrades_has_that_grade(tmp_path):
    texts = {"all": "image,grade\na,0\nb,5\nc,5\n", "regraded": "image,grade\nb,4\n"}
    found, notes = read(tmp_path, ["a.jpg", "b.jpg", "c.jpg"], **texts)
    assert found == {"a.jpg": 0, "b.jpg": 4, "c.jpg": -2} and "regraded" in notes


def test_a_renamed_top_folder_is_matched_by_the_longest_ending(tmp_path):
    listed = [
        rf"D:\export\{patient}\{eye}.jpg" for patient in (7, 8, 9) for eye in ("left", "right")
    ]
    present = [f"images/{patient}/{eye}.jpg" for patient in (7, 8) for eye in ("left", "right")]
    found, notes = read(tmp_path, present, labels=table(listed, [0, 1, 2, 3, 4, 4]))
    assert (
        found == dict(zip(present, range(4), strict=True))
        and "D:/export is taken for images" in notes
    )


def test_matching_renamed_folders_takes_linear_time():
    def seconds(count):
        wanted, present = ([f"{top}/{n}/left.jpg" for n in range(count)] for top in ("old", "new"))

        def match():
            assert sum(map(len, matching.candidates(wanted, present))) == count

        # timeit pauses the garbage collector, whose time depends on what other tests have left.
        return timeit.timeit(match, timer=time.process_time, number=1)

    assert seconds(30_000) < 40 * seconds(3_000)  # Quadratic time would give 100.


def test_mirrored_copies_are_found(tmp_path, data_root):
    flips = [ImageOps.mirror, ImageOps.flip, lambda picture: picture.rotate(180)]
    for number, path in enumerate(sorted(data_root.glob("amber/images/*"))[:3]):
        for domain, picture in ("a", Image.open(path)), ("b", flips[number](Image.open(path))):
            (tmp_path / "data" / domain).mkdir(parents=True, exist_ok=True)
            picture.save(tmp_path / "data" / domain / f"{number}.jpg", quality=90)
    assert main.main(["prepare", f"{tmp_path}/data", f"--out={tmp_path}/out"]) == 0
    assert list(pd.read_csv(tmp_path / "out/files.csv")["copies"]) == [0, 1, 2] * 2
