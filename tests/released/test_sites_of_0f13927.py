"""The calibrations of release 0f13927 give the grades that they gave."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from drjax import main
from tests.service import programme
from tests.service.conftest import start  # noqa: F401


@pytest.fixture
def top(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0f13927-sites.tar.xz"), tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["site", "file", "site.onnx"])
def test_a_sites_model_its_export_and_a_calibrated_file(top, name):
    assert main.main(["predict", "camera", f"--model={name}", "--out=new.csv"]) == 0
    columns = ["image", "grade", "p0", "p1", "p2", "p3", "p4", "outcome", "model"]
    before, now = (pd.read_csv(path)[columns] for path in (f"{name}.csv", "new.csv"))
    pd.testing.assert_frame_equal(now, before, atol=1e-3)


def test_a_services_adjustments_stay_in_force(top, start):  # noqa: F811
    service, known = (
        start(top / "clinic", works=False),
        json.loads((top / "clinic.json").read_text()),
    )
    cameras = service.admin.get("/api/cameras").json()
    for camera in cameras:
        assert all(adjustment.pop("moves") is None for adjustment in camera["adjustments"])
    assert cameras == [{**camera, "dust": None} for camera in known["cameras"]]
    page = service.admin.get("/cameras").text
    assert "Calibrated" in page and "Anchored" in page
    for number, (camera, severity, *result) in enumerate(known["cases"]):
        standing = programme.admit(service, f"Later{number}", severity, camera).standing
        assert [standing.grade, standing.outcome] == result
