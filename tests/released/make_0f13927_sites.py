"""Writes `0f13927-sites.tar.xz`: that release's calibrations, and the grades that they gave.

    git worktree add ../released 0f13927
    cd ../released && PYTHONPATH=. python ../main/tests/released/make_0f13927_sites.py

The archive is never made again by later code, as its purpose is to stay as users have it.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from drjax import main
from drjax.service import calibration
from tests.service import conftest, programme

HERE = Path(__file__).resolve().parent


def run(*arguments):
    assert main.main(list(map(str, arguments))) == 0


def calibrate(earlier, top):
    """The labels follow the grader's own ranking, as only the formats matter here."""
    photos, model = earlier / "data", earlier / "whole/run"
    shutil.copytree(earlier / "camera", top / "camera")
    run("predict", photos, "--model", model, "--out", earlier / "all.csv")
    table = pd.read_csv(earlier / "all.csv").dropna(subset="grade")
    expected = table[[f"p{grade}" for grade in range(5)]] @ np.arange(5)
    table["grade"] = pd.qcut(expected.rank(method="first"), 5, labels=False)
    table[["image", "grade"]].to_csv(labels := earlier / "labels.csv", index=False)
    run("calibrate", photos, "--labels", labels, "--model", model, "--out", "site")
    run("export", model, "--out", earlier / "plain.onnx")
    run("calibrate", photos, "--labels", labels, "--model", earlier / "plain.onnx", "--out", "file")
    run("export", "site", "--out", "site.onnx")
    for name in "site", "file", "site.onnx":
        run("predict", "camera", "--model", name, "--out", f"{name}.csv")


def serve(top):
    """The camera `one` is calibrated, and `pale` is anchored."""
    calibration.MIN_FOR_ANCHORING, random = 12, np.random.default_rng(0)
    with contextlib.ExitStack() as parts:
        service = conftest.Service(parts, top / "clinic", works=False)
        for number in range(25):
            truth = [0, 0, 1, 2, 3][number % 5]
            severity = max(truth - 1, 0.2 * truth) + random.normal(0, 0.03)
            programme.sign(service, programme.admit(service, f"P{number}", severity), truth)
        proposal = service.admin.post("/api/adjustments", json={"camera": "one"}).json()
        service.admin.post(f"/api/adjustments/{proposal['id']}/accept").raise_for_status()
        for number in range(7):
            programme.admit(service, f"Q{number}", 0.6, "pale")
        cases = [("one", 1.05), ("one", 0.1), ("pale", 0.6)]
        given = [programme.admit(service, f"N{n}", s, c).standing for n, (c, s) in enumerate(cases)]
        known = {
            "cameras": service.admin.get("/api/cameras").json(),
            "cases": [
                [*case, own.grade, own.outcome] for case, own in zip(cases, given, strict=True)
            ],
        }
        (top / "clinic.json").write_text(json.dumps(known))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as a,
        tempfile.TemporaryDirectory() as b,
        contextlib.chdir(b),
    ):
        shutil.unpack_archive(HERE / "ebf9ff6.tar.xz", a, filter="data")
        calibrate(Path(a), Path(b))
        serve(Path(b))
        shutil.make_archive(str(HERE / "0f13927-sites"), "xztar", b)
