"""Back into the grader: weights, the audit, anchoring, calibration and the exported labels."""

import io
import json
import types
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from drjax import main
from drjax.service import audit, calibration, sampling
from tests.service import programme, stand_ins


def draw(service, visit, chance, is_drawn):
    with service.store.writing() as db:
        query = "UPDATE visits SET chance = ?, is_drawn = ? WHERE id = ?"
        db.execute(query, [chance, is_drawn, visit.id])


def exported(service, folder):
    with zipfile.ZipFile(io.BytesIO(service.admin.get("/api/labels").content)) as file:
        file.extractall(folder)
    return folder


def test_weights_undo_the_sampling_and_the_order_of_reading():
    kinds = [  # How many, the grader's outcome, the chance, whether drawn, and whether signed
        (4, "urgent", 0.1, False, True),
        *((n, "routine", 0.1, False, is_signed) for n, is_signed in [(2, True), (4, False)]),
        *((n, "clear", 0.1, is_read, is_read) for n, is_read in [(2, True), (18, False)]),
        *((n, "clear", 0.5, is_read, is_read) for n, is_read in [(5, True), (5, False)]),
        (1, "clear", 0.1, False, True),
        (1, "retake", 0.1, False, True),
    ]
    rows = [row for count, *row in kinds for _ in range(count)]
    found = [
        types.SimpleNamespace(
            id=number,
            by_grader=types.SimpleNamespace(urgency="", outcome=kind),
            review=types.SimpleNamespace(verdict=is_signed),
            camera="one",
            chance=chance,
            is_drawn=is_drawn,
        )
        for number, (kind, chance, is_drawn, is_signed) in enumerate(rows)
    ]
    weights = sampling.weights_of(found)
    in_order = [weights.by_visit[number] for number in sorted(weights.by_visit)]
    assert in_order == pytest.approx([1] * 4 + [3] * 2 + [10] * 2 + [2] * 5 + [1, 1])
    unread = [visit for visit in found if not visit.is_drawn]
    assert not weights.blind_spots
    assert "cleared visits" in sampling.weights_of(unread).blind_spots["one"]


def test_the_audit_and_the_export_count_a_missed_eye_for_all_that_it_stands_for(start, tmp_path):
    service = start(works=False)
    for number in range(6):
        visit = programme.admit(service, f"R{number}", 2, seed=number)
        programme.sign(service, visit, 2 if number else 0)
    cleared = [programme.admit(service, f"C{n}", 0, seed=10 + n) for n in range(10)]
    for number, visit in enumerate(cleared):
        draw(service, visit, 0.2, number < 2)

    def evaluate(name):
        folder = exported(service, tmp_path / name)
        arguments = [folder / "grades.csv", "--labels", folder / "signed", "--out", folder / "out"]
        return main.main(["evaluate", *map(str, arguments)]), folder

    (row,) = service.reader.get("/api/audit").json()
    assert row["sensitivity"]["value"] is None and "cleared visits" in row["blind_spot"]
    assert evaluate("blind")[0] == 1
    refused = service.admin.post("/api/adjustments", json={"camera": "one"})
    assert refused.status_code == 409 and "cleared visits" in refused.json()["detail"]

    programme.sign(service, cleared[0], 2)
    programme.sign(service, cleared[1], 0)
    (row,) = service.reader.get("/api/audit").json()
    assert [row[key] for key in ("visits", "photographs", "signed")] == [16, 32, 8]
    exact = stats.binomtest(6, 16).proportion_ci()
    assert [row["referrals"][key] for key in ("low", "high")] == pytest.approx(list(exact))
    # Five were found, and the one that was missed stands for five.
    assert row["sensitivity"]["value"] == 0.5 and row["specificity"]["value"] == pytest.approx(
        5 / 6
    )
    assert row["same_grade"]["value"] == 10 / 16 and "83.3" in service.reader.get("/audit").text

    status, folder = evaluate("whole")
    labels = pd.read_csv(folder / "signed/labels.csv")
    assert status == 0 and (len(labels), labels["sample_weight"].sum()) == (16, 32)
    assert list(labels["oedema"]) == [0] * 16
    (scores,) = json.loads((folder / "out/metrics.json").read_text())["targets"].values()
    assert scores["accuracy"] == pytest.approx(10 / 16)
    assert main.main(["prepare", str(folder / "signed"), "--out", str(folder / "prepared")]) == 0


def test_a_camera_is_anchored_once_and_that_can_be_undone(start, monkeypatch):
    monkeypatch.setattr(calibration, "MIN_FOR_ANCHORING", 12)
    service = start(works=False)

    def grades(count, severity, camera):
        names = [f"P{len(service.files())}n{number}" for number in range(count)]
        return [programme.admit(service, name, severity, camera).standing.grade for name in names]

    assert grades(8, 0.6, "pale") == [1] * 6 + [0] * 2
    assert grades(1, 0.6, "other") == [1] and grades(1, 1.6, "pale") == [2]
    assert service.get(1)["grade"] == 1 and "Anchored" in service.admin.get("/cameras").text
    assert [service.get(n)["photographs"][0]["adjustment"] for n in (1, 8, 9)] == [None, 1, None]
    moves = service.admin.get("/api/cameras").json()[1]["adjustments"][0]["moves"]
    assert [moves[side]["grades"][:2] for side in ("before", "after")] == [[0, 12], [12, 0]]
    page = service.admin.get("/cameras").text
    assert "gives grade 0 more readily" in page and "log-odds" not in page
    service.admin.post("/api/adjustments/1/undo").raise_for_status()
    assert grades(2, 0.6, "pale") == [1, 1]
    service.admin.post("/api/adjustments/1/accept").raise_for_status()
    assert grades(1, 0.6, "pale") == [0]


def test_a_calibration_holds_only_while_it_is_accepted_and_for_its_model(start, tmp_path):
    service, random = start(works=False), np.random.default_rng(0)
    assert service.admin.post("/api/adjustments", json={"camera": "one"}).status_code == 409
    for number in range(40):  # The model sees a whole grade too little.
        truth = [0, 0, 1, 2, 3][number % 5]
        severity = max(truth - 1, 0.2 * truth) + random.normal(0, 0.03)
        programme.sign(service, programme.admit(service, f"P{number}", severity), truth)

    def outcome(camera="one"):
        patient = f"N{len(service.files())}"
        return programme.admit(service, patient, 1.05, camera).standing.outcome

    proposal = service.admin.post("/api/adjustments", json={"camera": "one"}).json()
    effect = proposal["effect"]
    before, after = (effect[key]["visit_sensitivity"]["value"] for key in ("before", "after"))
    assert before == 0.5 and after > 0.85
    folder = exported(service, tmp_path / "export")
    arguments = [folder / "grades.csv", "--labels", folder / "signed", "--out", folder / "site"]
    assert main.main(["calibrate", *map(str, arguments)]) == 0
    by_command = json.loads((folder / "site/metrics.json").read_text())["calibration"]
    assert by_command["before"]["visit_sensitivity"]["value"] == before
    page = service.admin.get("/cameras").text
    assert "for a sensitivity of 90%" in page and "where it was 50.0%" in page
    assert "cross-validated" in page and "is lower" not in page and outcome() == "clear"
    with service.store.writing() as db:
        db.execute("UPDATE adjustments SET effect = json_set(effect, '$.change.qwk.high', -0.1)")
    assert "QWK is lower" in service.admin.get("/cameras").text
    signed, path = service.get(4), f"/api/adjustments/{proposal['id']}"
    assert service.admin.post(f"{path}/undo").status_code == 409
    service.admin.post(f"{path}/accept").raise_for_status()
    assert (outcome(), outcome("two"), service.get(4)) == ("refer", "clear", signed)

    service.stop()
    service = start(works=False, engine=stand_ins.Engine("b" * 64))
    assert outcome() == "clear"
    service.stop()
    service = start(works=False)
    assert outcome() == "refer"
    service.admin.post(f"{path}/undo").raise_for_status()
    assert outcome() == "clear"


def test_drift_is_told_against_a_cameras_own_first_month(start, monkeypatch):
    service, random = start(works=False), np.random.default_rng(0)
    plain = programme.answer
    for month, mean in ("2026-01", 0), ("2026-02", 0), ("2026-03", 2):
        with monkeypatch.context() as patch:
            patch.setattr(
                programme,
                "answer",
                lambda seen, m=mean: plain(seen)._replace(projection=random.normal(m, 1, 32)),
            )
            for number in range(16):
                programme.admit(service, f"P{month[-1]}n{number}", 0, day=f"{month}-01")
    audit.refresh(service.clinic)
    rows = service.reader.get("/api/audit").json()
    found = [row["drift"] and row["drift"]["signs"] for row in rows]
    assert found == [["they look different to it"], [], None]
    assert [row["month"] for row in service.reader.get("/api/audit?until=2026-01").json()] == [
        "2026-01"
    ]
