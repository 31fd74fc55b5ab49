import json
import subprocess
import sys

import pytest

from drjax import main
from drjax.evaluation import referral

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
    assert {key: scores["eyes"][key] for key in referral.RATES} == pytest.approx(
        {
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
    assert [(eye["eye"], eye["images"]) for eye in scores["missed"]] == [("right", ["<c>.jpg"])]
    assert "&lt;c&gt;.jpg" in (tmp_path / "out/report.html").read_text()


def test_the_headline_agrees_with_the_outcomes(tmp_path, capsys):
    """The last photograph has the right grade, and is a retake all the same."""
    assert main.main(command(tmp_path, GRADES, BY_IMAGE)) == 0
    results = json.loads((tmp_path / "out/metrics.json").read_text())
    scores = results["targets"]["site"]
    assert scores["counts"]["specificity"] == {"hits": 1, "total": 2} and scores["ungraded"] == 2
    assert scores["table"]["retake"] == {"referable": 1, "not_referable": 1, "no_label": 0}
    assert capsys.readouterr().out.lower().count("specificity") == 1
    faults = [(eye["fault"], eye["images"]) for eye in results["outcomes"]["site"]["wrong"]]
    assert faults == [("missed", ["<c>.jpg"]), ("needless referral", ["f.jpg"])]


def test_wrong_eyes_are_listed_worst_first(tmp_path):
    pairs = {"a": (3, 2), "b": (1, 2), "c": (2, 0), "d": (0, 4), "e": (4, 1), "f": (0, 0)}
    labels, grades = (
        "image,grade\n" + "".join(f"{name},{own[n]}\n" for name, own in pairs.items())
        for n in (0, 1)
    )
    assert main.main(command(tmp_path, grades, labels)) == 0
    wrong = json.loads((tmp_path / "out/metrics.json").read_text())["outcomes"]["site"]["wrong"]
    assert "".join(eye["images"][0] for eye in wrong) == "ecdba"


def test_thirty_of_thirty_is_not_certain(tmp_path, capsys):
    table = "image,grade\n" + "".join(f"{n}.jpg,{2 * (n < 30)}\n" for n in range(60))
    assert main.main(command(tmp_path, table, table)) == 0
    assert "Sensitivity 100.0 (88.4 to 100.0), 30 of 30" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("Camera", {"Topcon": (1, 2), "Canon": (1, 1)}),
        ("clinic", {"North": (2, 2), "(none)": (0, 1)}),
        ("month", {"2025-03": (1, 1), "2025-04": (1, 2)}),
    ],
)
def test_scores_by_a_column_of_either_table(tmp_path, refusal, by, expected):
    grades = "image,grade,camera\na,2,Topcon\nb,0,topcon\nc,3,Canon\nd,0,Canon\n"
    labels = "image,grade,clinic,Visit date\na,2,North,13/03/2025\nb,2,,01/04/2025\n"
    labels += "c,2,North,02/04/2025\nd,0,North,02/04/2025\n"
    assert main.main([*command(tmp_path, grades, labels), f"--by={by}"]) == 0
    groups = json.loads((tmp_path / "out/metrics.json").read_text())["targets"]["site"]["by"][by]
    assert {
        name: tuple(group["counts"]["sensitivity"].values()) for name, group in groups.items()
    } == expected
    assert "did you mean 'camera'" in refusal(*command(tmp_path, grades, labels), "--by=camara")


def test_no_other_date_stands_in_for_the_visits(tmp_path, refusal):
    labels = "image,grade,Date graded\na,2,2025-03-13\nb,0,2025-04-01\n"
    assert "visit_date" in refusal(
        *command(tmp_path, "image,grade\na,2\nb,0\n", labels), "--by=month"
    )


def test_evaluate_imports_nothing_heavy(tmp_path):
    code = "import sys; from drjax import main; main.main(sys.argv[1:]); print(*sys.modules)"
    arguments = sys.executable, "-c", code, *command(tmp_path, GRADES, BY_IMAGE)
    loaded = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert "drjax.report.page" in loaded
    assert not {"jax", "sklearn", "matplotlib", "scipy.stats"} & set(loaded)


def test_a_sheet_without_visits_cannot_score_two(tmp_path, refusal):
    grades = "image,grade,patient,eye,visit\na,0,P1,left,2025\nb,3,P1,left,2026\n"
    assert "two visits of patient p1" in refusal(*command(tmp_path, grades, BY_EYE))


@pytest.mark.parametrize("has_scope", [True, False])
def test_two_clinics_that_share_ids_do_not_hide_each_others_misses(tmp_path, capsys, has_scope):
    grades, labels = (
        ["image,grade,outcome,patient,eye" + (",scope" if has_scope else "")],
        ["image,grade,patient"],
    )
    for clinic, answer in ("1", "3,refer"), ("2", "0,clear"):
        for eye in "left", "right":
            scope = f",in/{clinic}" if has_scope else ""
            grades.append(f"in/{clinic}/7/{eye}.jpg,{answer},7,{eye}{scope}")
            labels.append(f"{clinic}/7/{eye}.jpg,3,7")
    assert main.main(command(tmp_path, "\n".join(grades), "\n".join(labels))) == 0
    assert "were cleared: 2." in capsys.readouterr().out
    scores = json.loads((tmp_path / "out/metrics.json").read_text())["targets"]["site"]
    assert scores["by_patient"]["counts"]["sensitivity"] == {"hits": 1, "total": 2}


@pytest.mark.parametrize("other", ["7,L,2024-01-01", "8,L,2023-01-01"])
@pytest.mark.parametrize("identity", [("", ""), (",scope,patient,eye", ",in,7,left")])
def test_the_labels_may_tell_two_visits_or_people_apart(tmp_path, capsys, identity, other):
    headings, cells = identity
    grades = f"image,grade{headings}\na.jpg,3{cells}\nb.jpg,0{cells}"
    labels = f"image,grade,patient,eye,date\na.jpg,3,7,L,2023-01-01\nb.jpg,3,{other}"
    assert main.main(command(tmp_path, grades, labels)) == 0
    assert "were cleared: 1." in capsys.readouterr().out
