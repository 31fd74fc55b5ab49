import json

import pytest

from drjax import main

GRADES = """image,grade,p0,p1,p2,p3,p4,patient,eye,outcome
a.jpg,3,0,0,0,1,0,P1,left,refer
b.jpg,0,.75,0,.25,0,0,P1,left,clear
<c>.jpg,0,.65,0,.35,0,0,P1,right,clear
d.jpg,,,,,,,P2,left,retake
e.jpg,0,1,0,0,0,0,P2,right,clear
f.jpg,2,.45,0,.55,0,0,P3,left,refer
g.jpg,0,1,0,0,0,0,P3,right,retake
"""
EYES = [("P1", "left", 3), ("P1", "right", 2), ("P2", "left", 4), ("P2", "right", 0)]
EYES += [("P3", "left", 1), ("P3", "right", 0)]
BY_IMAGE = "image,patient,eye,grade\n" + "".join(
    f"{image}.jpg,{patient},{eye},{grade}\n"
    for image, (patient, eye, grade) in zip(
        ["a", "b", "<c>", "d", "e", "f", "g"], EYES[:1] + EYES, strict=True
    )
)
BY_EYE = "Reading list\n\nMRN;Name;Eye;DR grade\n" + "".join(
    f"{patient.lower()};x;{eye[0]};{grade}\n" for patient, eye, grade in EYES
)


def command(folder, grades, labels):
    (folder / "g.csv").write_text(grades)
    (folder / "site.csv").write_text(labels)
    return f"evaluate {folder}/g.csv --labels {folder}/site.csv --out {folder}/out".split()


@pytest.mark.parametrize("labels", [BY_IMAGE, BY_EYE])
def test_the_rates_are_those_counted_by_hand(tmp_path, labels):
    assert main.main(command(tmp_path, GRADES, labels)) == 0
    scores = json.loads((tmp_path / "out/metrics.json").read_text())["outcomes"]["site"]
    del scores["eyes"]["intervals"]
    assert scores["eyes"] == pytest.approx(
        {
            "count": 6,
            "retakes": 2 / 6,
            "sensitivity_with_retakes": 2 / 3,
            "specificity_with_retakes": 1 / 3,
            "sensitivity": 1 / 2,
            "specificity": 1 / 2,
            "positive_predictive_value": 1 / 2,
            "negative_predictive_value": 1 / 2,
        }
    )
    assert scores["photographs"]["sensitivity"] == pytest.approx(1 / 3)
    expected = {"threshold": 0.3, "sensitivity": 2 / 3, "specificity": 1 / 2, "referred": 3 / 5}
    assert scores["thresholds"][3] == pytest.approx(expected)
    assert [(x["eye"], x["images"]) for x in scores["missed"]] == [("right", ["<c>.jpg"])]
    assert "&lt;c&gt;.jpg" in (tmp_path / "out/report.html").read_text()


def test_a_sheet_without_visits_cannot_score_two(tmp_path, refusal):
    grades = "image,grade,patient,eye,visit\na,0,P1,left,2025\nb,3,P1,left,2026\n"
    assert "two visits of patient p1" in refusal(*command(tmp_path, grades, BY_EYE))
