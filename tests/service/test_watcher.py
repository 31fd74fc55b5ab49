"""Photographs that come through a folder."""

import os
import threading
import time

import pytest

from drjax.data import folders
from drjax.identity import eyes, patterns
from drjax.service import watcher
from tests.service import stand_ins


class Inbox:
    def __init__(self, service, folder):
        self.service, self.folder = service, folder
        folder.mkdir(exist_ok=True)
        forms = [patterns.parse("{patient}/{eye}", eyes.USUAL)]
        self.watcher = watcher.Watcher(service.clinic, folder, forms, eyes.USUAL)

    def put(self, name, content, day="2026-03-01"):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        noon = time.mktime(time.strptime(f"{day} 12", "%Y-%m-%d %H"))
        os.utime(path, (noon, noon + time.monotonic() % 1000))

    def visits(self):
        for _ in range(3):
            self.watcher.look()
        while self.service.grader.grade_next():
            pass
        found = self.service.reader.get("/api/visits").json()
        return sorted((x["patient"], x["visit"], x["outcome"]) for x in found)


@pytest.fixture
def inbox(start, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "STILL_SECONDS", 1e-6)
    return Inbox(start(works=False), tmp_path / "inbox")


def test_what_is_left_unread_is_told_once(inbox, monkeypatch, capsys):
    contents = folders.Contents([], {"Roe.csv": folders.OTHER_TYPE, "Roe/": folders.FORBIDDEN})
    monkeypatch.setattr(folders, "scan", lambda *_, **__: contents)
    assert inbox.visits() == []
    told = capsys.readouterr().out
    assert told.count("tables are not read") == told.count("no permission") == 1
    assert "Roe" not in told


def test_a_file_is_taken_only_once_it_is_whole(inbox):
    whole = stand_ins.picture("left", kind="JPEG")
    half = whole[: len(whole) // 2]
    dicom = stand_ins.as_file(stand_ins.dataset("P2", "left"))
    for part in b"", bytes(len(whole)), half, half.ljust(len(whole), b"\0"):
        inbox.put("P1/left.jpg", part)
        inbox.put("IM0001", dicom[: len(part)])
        assert inbox.visits() == []
    inbox.put("P1/left.jpg", whole)
    inbox.put("P1/right.png", stand_ins.picture("right"))
    inbox.put("IM0001", dicom)
    assert inbox.visits() == [("P1", "2026-03-01", "clear"), ("P2", "2026-03-01", "retake")]
    assert len(inbox.service.files()) == 3


def test_a_file_that_stays_broken_or_is_of_an_unread_type_counts(inbox, monkeypatch):
    for seed, patient in enumerate(["P1", "P2"]):
        for eye in eyes.BOTH:
            inbox.put(f"{patient}/{eye}.png", stand_ins.picture(eye, seed=seed))
    inbox.put("P1/left.jpg", stand_ins.picture("left", kind="JPEG")[:2000])
    inbox.put("P2/left.heic", b"\0\0\0\x18ftypheic")
    monkeypatch.setattr(watcher, "PATIENCE_SECONDS", 1e-6)
    assert [outcome for *_, outcome in inbox.visits()] == ["retake", "retake"]


def test_next_years_file_of_the_same_name_is_another_visit(inbox):
    inbox.put("P1/left.png", stand_ins.picture("left"))
    inbox.visits()
    inbox.put("P1/left.png", stand_ins.picture("left"), "2026-04-01")  # It was only touched.
    inbox.put("P1/right.png", stand_ins.picture("right"), "2027-03-01")
    assert inbox.visits() == [("P1", "2026-03-01", "retake"), ("P1", "2027-03-01", "retake")]


@pytest.mark.parametrize("stray", ["7/IMG_0042.png", "7_again_left.png", "scan of 7.png"])
def test_a_referred_stray_keeps_its_patient_from_being_clear(inbox, stray):
    folder = "7/" if stray.startswith("7/") else ""
    for seed, prefix in enumerate([folder or "7_", "8/" if folder else "8_"]):
        for eye in eyes.BOTH:
            inbox.put(f"{prefix}{eye}.png", stand_ins.picture(eye, seed=seed))
    assert {outcome for *_, outcome in inbox.visits()} == {"clear"}
    inbox.put(stray, stand_ins.picture("left", 3, seed=9))
    outcomes = {patient: outcome for patient, _, outcome in inbox.visits()}
    assert (outcomes.pop("7"), outcomes.pop("8"), *outcomes.values()) == (
        "retake",
        "clear",
        "refer",
    )


def test_an_erased_patient_is_not_taken_again_after_a_restart(inbox):
    inbox.put("P1/left.png", stand_ins.picture("left"))
    assert inbox.visits()
    inbox.service.admin.delete("/api/patients/P1").raise_for_status()
    assert Inbox(inbox.service, inbox.folder).visits() == []
    assert (inbox.folder / "P1/left.png").exists()


def test_it_goes_on_when_a_lost_folder_is_back(inbox, eventually, capsys):
    inbox.folder.rmdir()
    stop = threading.Event()
    thread = threading.Thread(target=inbox.watcher.watch, args=(stop,))
    thread.start()
    try:
        eventually(lambda: "Reading the watched folder failed" in capsys.readouterr().out)
        inbox.folder.mkdir()
        inbox.put("P1/left.png", stand_ins.picture("left"))
        eventually(inbox.service.files)
    finally:
        stop.set()
        thread.join()
