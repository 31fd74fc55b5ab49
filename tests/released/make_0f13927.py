"""Writes `0f13927.tar.xz`: a service's folder as that release stores it, and what it answered.

    git worktree add ../released 0f13927
    cd ../released && PYTHONPATH=. python ../main/tests/released/make_0f13927.py

The archive is never made again by later code, as its purpose is to stay as users have it.
"""

import contextlib
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

from drjax.data.labels import eyes
from drjax.service import arrivals, watcher
from tests.service import conftest, stand_ins

NOON = 1772366400  # Of 1 March 2026


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (NOON, NOON))


def fill_inbox(inbox):
    def picture(eye, grade, seed):
        return stand_ins.picture(eye, grade, seed, kind="JPEG")

    for seed, prefix in enumerate(["11_", "12_", "13_", "north/11_"], 20):
        for eye in eyes.BOTH:
            write(inbox / f"{prefix}{eye}.jpg", picture(eye, 0, seed))
    write(inbox / "scan of 12.jpg", picture("left", 3, 30))


def make(top):
    with contextlib.ExitStack() as parts:
        service = conftest.Service(parts, top / "clinic", works=False)

        def grade():
            while service.grader.grade_next():
                pass

        def latest(patient):
            grade()
            found = service.reader.get("/api/visits", params={"patient": patient}).json()
            return service.get(found[0]["id"])

        def upload(patient, eye, grade, seed):
            form = {"patient": patient, "eye": eye, "visit": "2026-03-01", "camera": "Room 1"}
            service.send(stand_ins.picture(eye, grade, seed, kind="JPEG"), "a.jpg", False, **form)

        for seed, patient in enumerate(["P1", "P2", "P3", "P4", "Zoe\u0301  5"]):
            upload(patient, "left", 3 if patient == "P2" else 0, seed)
            upload(patient, "right", 0, seed)
        service.sign(latest("P1"))
        service.sign(latest("P2"), left={"grade": 4, "oedema": True}, note="New vessels")
        service.sign(latest("P3"))
        time.sleep(0.01)
        upload("P3", "left", 2, 10)
        for eye in eyes.BOTH:
            tags = {"IssuerOfPatientID": "North", "PatientName": "Example^Ann"}
            data = stand_ins.as_file(stand_ins.dataset("D1", eye, 0, 15, is_jpeg=True, **tags))
            arrivals.take(service.clinic, arrivals.of_dicom(data, "CAMERA"), "CAMERA")
        service.sign(latest("D1"), right=1)
        fill_inbox(top / "inbox")
        looking = watcher.Watcher(service.clinic, top / "inbox", [], eyes.USUAL)
        for _ in range(3):
            looking.look()
            time.sleep(0.6)
        grade()
        service.admin.delete("/api/patients/13").raise_for_status()
        upload("P6", "left", 0, 16)  # It is not graded yet.
        listed = service.reader.get("/api/visits").json()
        (top / "visits.json").write_text(json.dumps([service.get(row["id"]) for row in listed]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["TZ"] = "UTC"
        time.tzset()
        make(Path(temporary))
        shutil.make_archive(str(Path(__file__).with_name("0f13927")), "xztar", temporary)
