"""Photographs that come by DICOM C-STORE."""

import contextlib
import socket

import pynetdicom
import pytest
from pydicom import uid

from drjax.service import arrivals, originals, receiver
from drjax.service.clinic import Peer
from tests.service import stand_ins

ECHO = "1.2.840.10008.1.1"
PLAIN, JPEG = uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit


@pytest.fixture
def camera(service):
    # Nothing but this machine's first address connects, so ELSEWHERE never comes from its own.
    senders = [Peer("CAMERA"), Peer("ELSEWHERE", "127.0.0.2")]
    receiving = receiver.Receiver(service.clinic, senders)
    port = receiving.start("127.0.0.1", 0)

    @contextlib.contextmanager
    def connect(title="CAMERA", together=()):
        entity = pynetdicom.AE(title)
        entity.add_requested_context(ECHO)
        for syntax in [together] if together else [PLAIN, JPEG]:
            entity.add_requested_context(uid.OphthalmicPhotography8BitImageStorage, syntax)
        association = entity.associate("127.0.0.1", port)
        yield association
        association.release()

    connect.port = port
    yield connect
    receiving.stop()


def test_a_visit_comes_once_however_often_and_by_whichever_door(service, camera, eventually):
    files = stand_ins.dataset("P1", "left", 3), stand_ins.dataset("P1", "right", is_jpeg=True)
    with camera() as association:
        assert association.send_c_echo().Status == 0
        assert [association.send_c_store(file).Status for file in 2 * files] == [0] * 4
    assert service.send(stand_ins.as_file(files[0])).json()["id"] == 1
    eventually(lambda: not service.get(1)["waiting"])
    visit = service.get(1)
    assert [visit[key] for key in ("patient", "camera", "left_grade")] == ["P1", "CAMERA", 3]
    assert [row["status"] for row in visit["photographs"]] == ["ok", "ok"] and len(
        service.files()
    ) == 2


def test_a_photograph_without_a_patient_is_kept_and_holds_up_its_study(service, camera, eventually):
    files = [stand_ins.dataset("P1", eye) for eye in ("left", "right")]
    files.append(stand_ins.dataset("P1", "left", 3, seed=1, PatientID=""))
    with camera() as association:
        assert [association.send_c_store(file).Status for file in files] == [0] * 3
    eventually(lambda: not service.admin.get("/api/status").json()["ungraded"])
    assert service.queue() == ["", "P1"] and "may be of this visit" in service.get(1)["reason"]


def test_what_is_not_stored_is_not_acknowledged(service, camera, monkeypatch):
    data = stand_ins.dataset("P1", "left")
    with camera("STRANGER") as association:
        assert association.is_rejected
    with camera("ELSEWHERE") as association:
        assert association.send_c_store(data).Status == receiver.NOT_UNDERSTOOD
    with camera() as association:
        scan = stand_ins.dataset("P1", "left", Modality="OPT")
        assert association.send_c_store(scan).Status == receiver.NOT_UNDERSTOOD
        monkeypatch.setattr(originals, "RESERVE_BYTES", 2**62)
        assert association.send_c_store(data).Status == receiver.OUT_OF_RESOURCES
        monkeypatch.setattr(arrivals, "MAX_BYTES", 10**6)
        data.PixelData = bytes(5 * 10**6)
        assert "Status" not in association.send_c_store(data)
    assert service.files() == []


@pytest.mark.parametrize("offered", [[JPEG, PLAIN], [PLAIN, JPEG]])
def test_a_sender_that_cannot_convert_gets_the_syntax_that_it_names_first(camera, offered):
    data = stand_ins.dataset("P1", "left", is_jpeg=offered[0] == JPEG)
    with camera(together=offered) as association:
        assert association.send_c_store(data).Status == receiver.STORED


def test_senders_that_die_within_a_message_free_their_slots(
    request, monkeypatch, capsys, eventually
):
    monkeypatch.setattr(receiver, "SILENT_SECONDS", 1)
    monkeypatch.setattr(receiver, "MAX_ASSOCIATIONS", 2)
    camera = request.getfixturevalue("camera")

    def is_answered():
        with camera() as association:
            return association.is_established and association.send_c_echo().Status == 0

    with camera() as one, camera() as two:
        assert not is_answered() and "2 connections are open" in capsys.readouterr().out
        for association in one, two:
            association.dul.socket.socket.sendall(b"\x04\x00\x00\x00\x10\x00half a PDU")
        eventually(is_answered)
    with contextlib.ExitStack() as connections:
        for _ in range(2):  # These die within their first message.
            dead = connections.enter_context(socket.create_connection(("127.0.0.1", camera.port)))
            dead.sendall(b"\x01\x00\x00\x00\x10\x00half a PDU")
        eventually(is_answered)
