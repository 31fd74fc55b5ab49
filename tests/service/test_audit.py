"""The audit, and `drjax evaluate` on its export."""

import io
import json
import zipfile

import numpy as np
import pytest

from drjax import main
from tests.service import programme


def totals(service):
    rows = service.reader.get("/api/audit/totals").json()
    return {row["camera"]: row for row in rows if not row["month"]}


def evaluated(service, folder):
    zipfile.ZipFile(io.BytesIO(service.admin.get("/api/labels").content)).extractall(folder)
    arguments = [folder / "grades.csv", "--labels", folder / "signed", "--by", "camera"]
    assert main.main(["evaluate", *map(str, arguments), "--out", str(folder / "out")]) == 0
    (scores,) = json.loads((folder / "out/metrics.json").read_text())["targets"].values()
    return {"": scores["by_patient"]} | {
        camera: own["by_patient"] for camera, own in scores["by"]["camera"].items()
    }


def test_the_audit_is_evaluate_to_the_digit_overall_and_by_camera(start, tmp_path):
    service, random = start(works=False, sample=0.3), np.random.default_rng(0)
    for number in range(70):
        camera, severity = random.choice(["one", "two"], p=[0.7, 0.3]), random.choice([0, 0, 2, 3])
        day = f"2026-0{1 + number % 7}-01"
        visit = programme.admit(service, f"P{number % 60}", severity, camera, number, day)
        if visit.place is not None and random.random() < 0.9:
            truth = severity if random.random() < 0.7 else random.integers(5)
            programme.sign(service, visit, truth, oedema=bool(random.random() < 0.15))
    rows, scores = totals(service), evaluated(service, tmp_path / "export")
    assert rows.keys() == scores.keys() == {"", "one", "two"}
    for camera, row in rows.items():
        for name in "sensitivity", "specificity":
            own = scores[camera]
            expected = {"value": own[name], **own["intervals"][name], **own["counts"][name]}
            assert row[name] == pytest.approx(expected, abs=1e-9) and row[name]["total"]
    assert rows[""]["visits"] == 70 and 0 < rows[""]["sensitivity"]["value"] < 1


def test_each_camera_has_its_own_weights_and_missed_oedema_is_a_miss(start, tmp_path):
    service = start(works=False, sample=1e-9)
    for camera, num_cleared in ("busy", 15), ("small", 7):
        for number, severity in enumerate([2, 2] + [0] * num_cleared):
            visit = programme.admit(service, f"{camera}{number}", severity, camera)
            if visit.place is not None:  # One referral is needless, and one oedema is missed.
                programme.sign(service, visit, 2 * (number == 0), oedema=number == 2)
    rows, scores = totals(service), evaluated(service, tmp_path / "export")
    for camera, weight in ("busy", 15 / 5), ("small", 7 / 5):
        expected = 1 / (1 + weight), 4 * weight / (4 * weight + 1)
        for name, value in zip(["sensitivity", "specificity"], expected, strict=True):
            assert [rows[camera][name]["value"], scores[camera][name]] == pytest.approx([value] * 2)


def test_a_visit_counts_in_its_own_month_and_a_miss_stays_one_during_a_second_reading(service):
    service.sign(service.visit("P1", 2, visit="2025-11-30"), 2).raise_for_status()
    service.sign(service.visit("P2", 0, visit="2025-11-30"), 3).raise_for_status()
    service.reader.post("/api/visits/2/second-reading").raise_for_status()
    (row,) = service.reader.get("/api/audit").json()
    assert (row["month"], row["sensitivity"]["value"]) == ("2025-11", 0.5)


def test_a_camera_that_nobody_has_read_is_left_out_of_the_total_and_says_so(service):
    service.sign(service.visit("P1", 2), 2).raise_for_status()
    service.sign(service.visit("P2"), 0).raise_for_status()
    service.visit("P3", camera="two")
    rows = totals(service)
    assert rows[""]["left_out"] == ["two"] and rows["two"]["sensitivity"]["value"] is None
    assert "leaves out the cameras" in service.reader.get("/audit").text


def test_exporting_nothing_gives_a_browser_a_page(service):
    token = service.admin.post("/api/invitations", json={"name": "A", "role": "administrator"})
    browser = service.client()
    browser.post(token.json()["path"], data={"password": "a long enough password"})
    reply = browser.get("/api/labels", headers={"Accept": "text/html"})
    assert reply.status_code == 404 and "<h1>" in reply.text and "No visit has been" in reply.text
