"""After an erasure, nothing of the patient is anywhere in the folder."""

import contextlib
import sqlite3
import tempfile

import pytest

from drjax.service import erasure, originals, store
from drjax.service.clinic import Peer
from tests.service import inboxes, stand_ins

ID, NAME, NOTE = "QX48151623", "Zorblatt^Quendolyn", "a xanthic note"


def everything_in(folder):
    paths = sorted(folder.rglob("*"))
    return b"".join(
        bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in paths
    ).lower()


def admit(service):
    """Gives what must go. The other patients make the database's pages split and move."""
    files = [stand_ins.dataset(ID, eye, 2, PatientName=NAME) for eye in ("left", "right")]
    for data in files:
        row = service.send(stand_ins.as_file(data), f"{ID}.dcm").json()
    service.sign(service.get(row["visit_id"]), 3, note=NOTE).raise_for_status()
    for number in range(4):
        service.visit(f"P{number}")
    # The other patient's conflict names this one's file.
    for patient in ID, "P0":
        service.photograph(patient, "left", 0, 9, name=f"{patient}_left.png", visit="2027-01-01")
    service.reader.get("/api/audit").raise_for_status()
    pixels = [data.PixelData[55000:55064] for data in files]
    return [trace.lower() for trace in (ID.encode(), b"zorblatt", NOTE.encode(), *pixels)]


def test_an_erased_patient_is_nowhere_in_the_folder(start):
    service = start(archive=Peer("PACS", "127.0.0.1", 0))
    traces = admit(service)
    assert all(trace in everything_in(service.folder) for trace in traces)
    reply = service.admin.delete(f"/api/patients/{ID.lower()}")
    assert reply.json() == {"visits": 2, "photographs": 3, "look_at": [7]}
    assert not [trace for trace in traces if trace in everything_in(service.folder)]
    assert len(service.files()) == 9 and len(service.reader.get("/api/visits").json()) == 5
    assert service.reader.get("/api/audit/totals").json()[0]["visits"] == 5
    actions = [event["action"] for event in service.admin.get("/api/log").json()]
    assert "erased a patient, with the visits numbered 1, 6" in actions
    assert service.admin.delete(f"/api/patients/{ID}").status_code == 404


def test_an_erasure_that_a_crash_cut_short_is_finished_at_the_next_start(start, monkeypatch):
    service = start()
    traces = admit(service)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(originals, "delete", lambda *_: 1 / 0)
        erasure.erase(service.clinic, "test", erasure.Choice(ID))
    assert all(trace in everything_in(service.folder) for trace in traces[3:])
    service.stop()
    assert not [trace for trace in traces if trace in everything_in(start().folder)]


def test_an_erasure_while_a_backup_reads_holds_up_nobody_and_is_finished_later(start):
    service = start()
    traces = admit(service)
    with contextlib.closing(sqlite3.connect(service.folder / store.DATABASE)) as backup:
        backup.execute("BEGIN").execute("SELECT count(*) FROM visits").fetchall()
        assert service.admin.delete(f"/api/patients/{ID}").status_code == 202
        with service.store._turn:  # Trying again does not take the writers' turn.
            assert not erasure.scrub(service.clinic)
        assert service.visit("P9")["outcome"] == "clear"
        assert "has left traces" in service.admin.get("/administration").text
    assert traces[0] in everything_in(service.folder)
    erasure.scrub(service.clinic)
    assert not [trace for trace in traces if trace in everything_in(service.folder)]


def test_temporary_files_lie_in_the_folder(tmp_path):
    with contextlib.closing(store.Store(tmp_path / "it's")) as opened:
        with opened.holding_temporary_files(), opened.reading() as db:
            (of_sqlite,) = db.execute("PRAGMA temp_store_directory").fetchone()
            assert of_sqlite == tempfile.gettempdir() == str(opened.folder.resolve())
        assert tempfile.gettempdir() != of_sqlite


def test_an_id_that_two_issuers_use_is_erased_only_where_it_is_said(service):
    for seed, issuer in enumerate(["north", "south"]):
        data = stand_ins.dataset("12/3", "left", seed=seed, IssuerOfPatientID=issuer)
        service.send(stand_ins.as_file(data)).raise_for_status()
    assert service.admin.delete("/api/patients/12%2F3").status_code == 409
    assert service.admin.delete("/api/patients/12%2F3?scope=north").json()["visits"] == 1
    assert [visit["scope"] for visit in service.reader.get("/api/visits").json()] == ["south"]


def test_an_id_of_two_people_is_a_question(service):
    for day, born in ("20250301", "19500101"), ("20260301", "19700202"):
        data = stand_ins.dataset("P2", "left", seed=int(day), StudyDate=day, PatientBirthDate=born)
        service.send(stand_ins.as_file(data)).raise_for_status()
    refused = service.admin.delete("/api/patients/P2")
    assert refused.status_code == 409 and "two people" in refused.json()["detail"]
    assert service.admin.delete("/api/patients/P2?visit=2").json()["visits"] == 1
    assert [visit["visit"] for visit in service.reader.get("/api/visits").json()] == ["2025-03-01"]


@pytest.mark.parametrize("way", ["withdrawn", "moved", "withdrawn elsewhere"])
def test_nothing_is_left_of_a_patient_whose_record_was_corrected(service, way):
    data = stand_ins.dataset(ID, "left", 2, PatientName=NAME)
    service.send(stand_ins.as_file(data), f"{ID}.dcm").raise_for_status()
    traces = [ID.lower().encode(), b"zorblatt", data.PixelData[55000:55064].lower()]
    if way == "moved":  # It was another patient's picture, which stays.
        service.reader.patch("/api/photographs/1", json={"patient": "P2"}).raise_for_status()
        traces.pop()
    elif way == "withdrawn":
        service.reader.delete("/api/photographs/1").raise_for_status()
    else:
        service.send(stand_ins.as_file(stand_ins.dataset("P2", "left", 2))).raise_for_status()
        service.reader.delete("/api/photographs/2").raise_for_status()
    assert service.admin.delete(f"/api/patients/{ID}").status_code == 200
    assert not [trace for trace in traces if trace in everything_in(service.folder)]
    if way == "moved":
        assert service.get(2)["outcome"] == "refer"
        assert service.reader.get("/api/photographs/1/picture").is_success


@pytest.mark.parametrize("is_signed", [False, True])
def test_erasing_the_true_owner_of_misfiled_pictures_clears_nobody(service, is_signed):
    visit = service.visit("1042", seed=1)
    if is_signed:
        service.sign(visit).raise_for_status()
    service.visit("1024", seed=1)
    assert service.admin.delete("/api/patients/1024").json()["look_at"] == [1]
    visit = service.get(1)
    assert visit["outcome"] == "retake" and visit["is_queued"]
    assert service.sign(visit).status_code == 409


def test_an_erased_patient_does_not_return_from_the_watched_folder(start, tmp_path):
    inbox = inboxes.Inbox(start(works=False), tmp_path / "in")
    inbox.pair("44_"), inbox.pair("55_")
    assert inbox.outcomes() == {"44": "clear", "55": "clear"}
    inbox.service.admin.delete("/api/patients/44").raise_for_status()
    inbox.service.stop()
    (inbox.folder / "done").mkdir()
    for path in list(inbox.folder.glob("44_*")):
        path.rename(inbox.folder / "done" / path.name)
    inbox = inboxes.Inbox(start(works=False), inbox.folder)
    assert inbox.outcomes(is_late=True) == {"55": "clear"}
