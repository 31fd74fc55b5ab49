"""After an erasure, nothing of the patient is anywhere in the folder."""

import contextlib
import tempfile

import pytest

from drjax.service import erasure, originals, refusals, store
from drjax.service.clinic import Peer
from tests.service import stand_ins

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
    assert service.reader.get("/api/audit").json()[0]["visits"] == 5
    actions = [event["action"] for event in service.admin.get("/api/log").json()]
    assert "erased a patient, with the visits numbered 1, 6" in actions
    assert service.admin.delete(f"/api/patients/{ID}").status_code == 404


def test_an_erasure_that_a_crash_cut_short_is_finished_at_the_next_start(start, monkeypatch):
    service = start()
    traces = admit(service)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(originals, "delete", lambda *_: 1 / 0)
        erasure.erase(service.clinic, "test", ID)
    assert all(trace in everything_in(service.folder) for trace in traces[3:])
    service.stop()
    assert not [trace for trace in traces if trace in everything_in(start().folder)]


def test_an_erasure_on_a_full_disk_says_what_is_left_and_is_finished_later(start, monkeypatch):
    def refuse(_):
        raise refusals.NoRoom(store.NO_ROOM)

    service = start()
    traces = admit(service)
    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "scrub", refuse)
        reply = service.admin.delete(f"/api/patients/{ID}")
    assert reply.status_code == 507 and "the patient is erased, but" in reply.json()["detail"]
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
