"""A service's folder as release 0f13927 stored it opens whole, and goes on working."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from drjax.service import migration, store
from tests.service import stand_ins
from tests.service.conftest import start  # noqa: F401
from tests.service.inboxes import Inbox


@pytest.fixture
def top(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("0f13927.tar.xz"), tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def service(top, start):  # noqa: F811
    return start(top / "clinic", works=False)


def visit_of(service, patient):
    (row,) = service.reader.get("/api/visits", params={"patient": patient}).json()
    return service.get(row["id"])


def without_times(value):
    """They are written in the machine's zone."""
    if isinstance(value, list):
        return list(map(without_times, value))
    if not isinstance(value, dict):
        return value
    times = "at", "arrived", "signed"
    return {key: bool(item) if key in times else without_times(item) for key, item in value.items()}


def test_every_visit_has_its_results_readings_and_history(top, service):
    before = json.loads((top / "visits.json").read_text())
    assert [visit["state"] for visit in before].count("signed") == 3 and len(before) == 11
    for visit in before:
        now = service.get(visit["id"])
        assert {row.pop("scope") for row in now["photographs"]} == {visit["scope"]}
        assert not any(now.pop(key) for key in ("is_withdrawn", "unsent", "withdrawn"))
        for row in now["photographs"]:
            assert row.pop("flag") == "" and row.pop("is_withdrawn") is False
        assert without_times(now) == without_times(visit)
    report = service.reader.get(f"/api/visits/{visit_of(service, 'D1')['id']}/fhir").text
    assert "North" in report


def test_it_has_the_tables_of_a_new_folder(top, service):
    def layout(folder):
        with contextlib.closing(store.Store(folder)) as opened, opened.reading() as db:
            query = """SELECT master.name, column.name, column.type FROM sqlite_master master
                LEFT JOIN pragma_table_info(master.name) column ORDER BY master.name, column.cid"""
            return list(map(tuple, db.execute(query)))

    assert layout(top / "clinic") == layout(top / "new")


def test_nothing_is_taken_twice_and_the_erased_stay_so(top, service):
    inbox, files = Inbox(service, top / "inbox"), service.files()
    for path in inbox.folder.rglob("*.jpg"):
        if not path.name.startswith("13_"):
            path.touch()
    service.send(
        stand_ins.picture("left", 0, 0, kind="JPEG"),
        wait=False,
        patient="p1",
        eye="left",
        visit="2026-03-01",
    )
    assert "13" not in inbox.outcomes(is_late=True)
    assert service.files() == files and visit_of(service, "P1")["state"] == "signed"


def test_its_photographs_are_judged_with_new_ones(top, service):
    def send(patient, eye, seed):
        content = stand_ins.picture(eye, 0, seed, kind="JPEG")
        service.send(content, wait=False, patient=patient, eye=eye, visit="2026-03-01")

    send("P6", "right", 16)
    send("zo\u00e9 5", "left", 40)
    send("P7", "left", 3)  # It is P4's picture.
    send("12", "left", 41)
    outcomes = Inbox(service, top / "inbox").outcomes()
    assert [outcomes[patient] for patient in ("P6", "P4", "12")] == ["clear", "retake", "retake"]
    assert len(visit_of(service, "Zo\u00e9 5")["photographs"]) == 3
    reopened = visit_of(service, "P3")
    first, _, last = (row["id"] for row in reopened["photographs"])
    assert service.reader.delete(f"/api/photographs/{first}").status_code == 409
    assert service.reader.delete(f"/api/photographs/{last}").status_code == 204


def test_an_upgrade_that_is_broken_off_changes_nothing(top, monkeypatch):
    def dump():
        with contextlib.closing(sqlite3.connect(top / "clinic" / store.DATABASE)) as db:
            return list(db.iterdump())

    before = dump()
    monkeypatch.setattr(migration, "_digests", lambda path: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.Store(top / "clinic")
    assert dump() == before
