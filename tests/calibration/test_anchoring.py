"""`drjax calibrate` without labels."""

import json
import shutil

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies

import drjax
from drjax import main, records
from drjax.calibration import assessment, fitting
from drjax.graders import model_folder
from drjax.screening import anchoring, core, drift, results
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined
from tests import programmes

COLUMNS = records.PROBABILITY_COLUMNS


def at_another_camera(rows, shift):
    """Its healthy eyes look sicker by so many log-odds."""
    moved = rows[COLUMNS].to_numpy() * np.exp(shift * (np.arange(5) > 0))
    return moved / moved.sum(1, keepdims=True)


def sample_of(rows, probabilities, decision):
    nothing, logits = np.zeros(len(rows), bool), np.log(np.maximum(probabilities, 1e-30))
    return fitting.Sample(
        truth=rows["truth"].to_numpy(),
        patients=rows["patient"].to_numpy(),
        visits=np.full(len(rows), ""),
        eyes=np.full(len(rows), ""),
        weights=np.ones(len(rows)),
        logits=logits,
        grades=decision.grades(probabilities),
        refers=decision.refers(probabilities),
        has_findings=nothing,
        has_defect=nothing,
        retakes=nothing,
        embeddings=logits[:, :0],
    )


@hypothesis.settings(max_examples=25)
@hypothesis.given(
    shift=strategies.floats(-2, 2),
    anchor=strategies.floats(-6, 2) | strategies.none(),
    rule=strategies.sampled_from(["likeliest", "median", "cuts"]),
    threshold=strategies.floats(0.05, 0.9) | strategies.none(),
)
def test_anchoring_never_removes_or_lowers_a_referral(shift, anchor, rule, threshold):
    rows = programmes.year(0, 100)
    home = Decision(rule, threshold, cuts=(0.6, 1.5, 2.5, 3.5), anchor=anchor)
    probabilities = at_another_camera(rows, shift)
    has_oedema = np.arange(len(rows)) % 7 == 0
    sample = sample_of(rows, probabilities, home)._replace(has_findings=has_oedema)
    fit, moves = assessment.anchor(sample, home)
    answers = [
        Answer(p, {"oedema": oedema}) for p, oedema in zip(probabilities, has_oedema, strict=True)
    ]
    before, after = (
        [
            results.decide(ModelMetadata("", 0, decision), Examined("ok"), answer)
            for answer in answers
        ]
        for decision in (home, fit.decision)
    )
    for old, new in zip(before, after, strict=True):
        if old.outcome == "refer":
            assert (new.outcome, new.grade, new.urgency) == ("refer", old.grade, old.urgency)
    assert (
        sum(result.outcome == "refer" for result in after)
        == moves["referred"] + moves["newly_referred"]
    )


def test_drift_is_told_where_only_the_grades_have_moved_and_no_more_once_anchored():
    rows = programmes.year(0, 200)
    projections = np.random.default_rng(0).normal(size=(len(rows), drift.PROJECTION_SIZE))
    home = Decision("median")
    home = home._replace(anchor=anchoring.baseline(at_another_camera(rows, 0), home))

    def line(shift, decision, origin):
        metadata = ModelMetadata("", 0, decision, origin)
        pairs = zip(at_another_camera(rows, shift), projections, strict=True)
        screened = [
            results.decide(metadata, Examined("ok"), Answer(p, {}, projection))
            for p, projection in pairs
        ]
        return core.drift_warning(
            metadata._replace(summaries=[results.summarize(screened)]), screened
        )

    assert not line(0, home, {}) and "anchoring would change" in line(2, home, {})
    assert not line(2, anchoring.anchor(at_another_camera(rows, 2), home), {})
    assert not line(2, home, {"site": {}})


def test_a_fit_to_labels_starts_without_the_shift_and_records_its_own_baseline():
    rows = programmes.year(0, 600)
    home = Decision("median", 0.5, anchor=-3.0, shift=-1.0)
    sample = sample_of(rows, at_another_camera(rows, 1.5), home)
    fit = fitting.fit(sample, fitting.candidates(sample, home), 0.9)
    assert fit.method in fitting.REFITS and fit.decision.shift == 0
    refitted = sample._replace(logits=np.log(sample.unshifted(fit)))
    assert fitting.anchored(refitted, fit.decision).decision.shift == pytest.approx(0, abs=0.05)


def test_a_table_is_anchored_and_keeps_its_own_referrals(tmp_path, capsys, refusal):
    rows = programmes.year(0, 300)
    rows[COLUMNS] = probabilities = at_another_camera(rows, 2)
    rows["grade"], risk = probabilities.argmax(1), probabilities[:, 2:].sum(1)
    table = rows[["image", "grade", *COLUMNS]].assign(
        refer=((risk > 0.15) | (rows["grade"] > 1)) * 1
    )
    table.to_csv(tmp_path / "vendor.csv", index=False)
    table[:29].to_csv(tmp_path / "few.csv", index=False)
    site = f"{tmp_path}/site"
    assert "needs 30" in refusal("calibrate", tmp_path / "few.csv", f"--out={site}")
    command = ["calibrate", f"{tmp_path}/vendor.csv", f"--out={site}"]
    assert "need --labels" in refusal(*command, "--sensitivity=0.9")
    assert main.main(command) == 0
    assert f"No referral was removed: all {table['refer'].sum()} stay" in capsys.readouterr().out
    assert main.main(["predict", command[1], f"--model={site}", f"--out={tmp_path}/g.csv"]) == 0
    after, was_referred = pd.read_csv(tmp_path / "g.csv"), table["refer"] == 1
    assert list(after["refer"]) == list(table["refer"])
    assert list(after["grade"][was_referred]) == list(table["grade"][was_referred])
    assert np.mean(after["grade"] == rows["truth"]) > np.mean(table["grade"] == rows["truth"]) + 0.1


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_table_keeps_its_referrals_for_oedema_and_unusual_retinas(tmp_path, has_labels):
    rows = programmes.year(0, 200)
    healthiest = rows.nlargest(2, "p0").index
    table = rows[["image", "grade", *COLUMNS]].assign(oedema=0.01, unusual=0)
    table.loc[healthiest, ["oedema", "unusual"]] = [[0.9, 0], [0.01, 1]]
    table.to_csv(given := tmp_path / "given.csv", index=False)
    rows[["image"]].assign(grade=rows["truth"]).to_csv(tmp_path / "labels.csv", index=False)
    labels = [f"--labels={tmp_path}/labels.csv"] if has_labels else []
    assert main.main(["calibrate", str(given), *labels, f"--out={tmp_path}/site"]) == 0
    flags = f"--model={tmp_path}/site", f"--out={tmp_path}/g.csv"
    assert main.main(["predict", str(given), *flags]) == 0
    after = pd.read_csv(tmp_path / "g.csv").loc[healthiest]
    assert list(after["refer"]) == [1, 1] and list(after["urgency"]) == ["urgent", "routine"]


def test_a_finding_that_is_no_number_is_not_taken_for_none(tmp_path, refusal):
    table = programmes.year(0, 60)[["image", "grade", *COLUMNS]]
    table.assign(oedema=["present", *["no"] * 59]).to_csv(tmp_path / "given.csv", index=False)
    line = refusal("calibrate", tmp_path / "given.csv", f"--out={tmp_path}/site")
    assert "line 2: oedema must be a number" in line


def test_a_function_is_anchored_on_its_probabilities(tmp_path, data_root):
    (code := tmp_path / "vendor.py").write_text(
        "import numpy as np\n"
        "ANSWERS = np.array([[0.4, 0.5, 0.1, 0, 0], [0.3, 0.3, 0.4, 0, 0]])\n"
        "def grade(crops):\n    return ANSWERS[(crops.sum((1, 2, 3)) % 3 == 0) * 1]\n"
    )
    photos, site = [f"{data_root}/amber", f"{data_root}/pale"], tmp_path / "site"
    flags = f"--model={code}:grade", "--image-size=32", f"--out={site}"
    assert main.main(["calibrate", *photos, *flags]) == 0
    flags = f"--model={site}", f"--grader={code}:grade", f"--out={tmp_path}/g.csv"
    assert main.main(["predict", *photos, *flags]) == 0
    healthy = pd.read_csv(tmp_path / "g.csv").groupby("grade")["p0"].mean()
    assert healthy.to_dict() == pytest.approx({0: 1 / (1 + np.exp(-1.4)), 2: 0.3}, abs=1e-3)


@pytest.mark.slow
def test_a_model_is_anchored_and_anchoring_it_again_changes_nothing(
    tmp_path, data_root, finished_run
):
    for name in "amber", "pale":
        shutil.copytree(data_root / name / "images", tmp_path / "photos" / name)
    shutil.copytree(finished_run / "model", tmp_path / "home")
    description = json.loads((tmp_path / "home/model.json").read_text())
    # So few steps teach it little, and these cuts give every photograph grade 0 or 1.
    description["decision"] |= {"rule": "cuts", "cuts": [1, 4, 4, 4], "threshold": None}
    description["decision"]["anchor"] = -2.0
    (tmp_path / "home/model.json").write_text(json.dumps(description))
    for model, out in ("home", "site"), ("site", "again"):
        flags = f"--model={tmp_path / model}", f"--out={tmp_path / out}"
        assert main.main(["calibrate", f"{tmp_path}/photos", *flags]) == 0
    site, again = (model_folder.metadata(tmp_path / name) for name in ("site", "again"))
    assert again.decision.shift == pytest.approx(site.decision.shift, abs=1e-4)
    table = drjax.load(tmp_path / "site").predict(tmp_path / "photos").query("outcome == 'clear'")
    baseline = anchoring.baseline(table[COLUMNS].to_numpy(float), site.decision)
    assert baseline == pytest.approx(-2, abs=0.05) and len(site.summaries) == 1
    assert (tmp_path / "site/seen.safetensors").exists()
