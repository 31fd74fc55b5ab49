"""Sheets with several readers, and sheets by eye."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import drjax
from drjax.data import domains, manifest
from drjax.data.labels import columns, grades, label_tables

READINGS = {"a": "0,0,0", "b": "1,2,2", "c": "0,3,", "d": "2,5,5", "e": "1,2,4", "f": ",,"}
WIDE = "".join(f"{image},{cells}\n" for image, cells in READINGS.items())
LONG = "".join(
    f"{image},{reader},{cell}\n"
    for image, cells in READINGS.items()
    for reader, cell in zip(("Ann", "Bo", "Cy"), cells.split(","), strict=True)
)
NONE, TWO = grades.BLANK, grades.CONFLICT


def read(folder, text, unusual=""):
    (folder / "labels.csv").write_text(text)
    labels = label_tables.require(folder / "labels.csv", columns.parse(unusual))
    return list(label_tables.merge(labels.rows)[0]["grade"]), labels.agreement


@pytest.mark.parametrize(
    ("text", "unusual"),
    [
        (f"image,Reader 1,Reader 2,Reader 3\n{WIDE}", ""),
        (f"image,grade_a,grade_b,grade_c\n{WIDE}", ""),
        (f"image,Dr Ng,Dr Roy,Dr Li\n{WIDE}", "readers=Dr Ng;Dr Roy;Dr Li"),
        (f"image,grader,grade\n{LONG}", ""),
    ],
)
@pytest.mark.parametrize(
    ("rule", "labels"),
    [
        ("", [0, 2, 3, grades.UNGRADABLE, 2, NONE]),
        ("rule=worst", [0, 2, 3, grades.UNGRADABLE, 4, NONE]),
        ("rule=agreed", [0, TWO, TWO, grades.UNGRADABLE, TWO, NONE]),
    ],
)
def test_the_label_follows_the_rule(tmp_path, text, unusual, rule, labels):
    found, agreement = read(tmp_path, text, f"{unusual},{rule}")
    assert found == labels
    assert (agreement.num_shared, agreement.same_grade, agreement.same_referral) == (4, 1, 1)


def test_a_final_grade_comes_first_and_a_named_column_stands_alone(tmp_path):
    text = "image,grader 1,grade 1,grader 2,grade 2,Adjudicated\na,X,1,Y,3,1\nb,X,0,Y,0,\n"
    found, agreement = read(tmp_path, text)
    assert found == [1, 0] and agreement.rule.startswith("the final grade")
    assert read(tmp_path, text, "grade=grade 2") == ([3, 0], None)


def test_two_readers_qwk_is_cohens(tmp_path):
    random = np.random.default_rng(0)
    first = random.integers(5, size=80)
    second = np.clip(first + random.integers(-1, 3, 80), 0, 4)
    text = pd.DataFrame({"image": range(80), "reader1": first, "reader2": second}).to_csv(
        index=False
    )
    expected = metrics.cohen_kappa_score(first, second, weights="quadratic")
    assert read(tmp_path, text)[1].qwk == pytest.approx(expected)


def listed(folder, images, **texts):
    for name in images:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    assert domains.is_one_domain(folder, {})
    rows = domains.read(manifest.Domain("site", folder), {}).rows
    return dict(
        zip(rows["image"], rows["status"].where(rows["status"] != "", rows["grade"]), strict=True)
    )


def test_a_readers_sheet_grades_each_photograph_of_an_eye(tmp_path):
    sheet = "MRN,Name,Eye,First grade,Second grade\n7,Ada,OS,2,3\n7,Ada,OD,0,0\n9,Ben,OD,1,1\n"
    images = ["new/7_left_1.jpg", "new/7_left_2.jpg", "new/7_right.jpg", "new/8_left.jpg"]
    expected = dict(zip(images, [3, 3, 0, manifest.UNLISTED], strict=True))
    assert listed(tmp_path, images, reading=sheet) == expected | {"9 right": "file not found"}
    with pytest.raises(drjax.DrjaxError, match="two folders have a patient 7"):
        listed(tmp_path, ["other/7_right.jpg"])


def test_a_table_beside_a_readers_sheet_says_whose_the_photographs_are(tmp_path):
    texts = {"who": "image,patient,eye\nx.jpg,P1,L\n", "reading": "patient,eye,grade\np1,left,4\n"}
    assert listed(tmp_path, ["x.jpg"], **texts) == {"x.jpg": 4}
