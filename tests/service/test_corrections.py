"""Every mistake can be put right, by a role that may, and every correction can be taken back."""

import io
import zipfile

import pytest

from drjax.service import arrivals
from tests.service import stand_ins

STANDING = "outcome", "urgency", "left_grade", "right_grade", "state", "reader", "is_queued"


def standing(service, number=1):
    visit = service.get(number)
    return [visit[key] for key in STANDING]


def chair(service):
    return service.photographer.get("/chair/encounters?patient=P1").text


def test_a_photographer_moves_a_sick_picture_from_a_healthy_patient(service):
    service.visit("P1")
    before, wrong = standing(service), service.photograph("P1", "left", 4)
    assert service.get(1)["urgency"] == "urgent"
    moved = service.photographer.patch(f"/api/photographs/{wrong['id']}", json={"patient": "P2"})
    assert (moved.json()["patient"], standing(service)) == ("P2", before)
    assert service.get(moved.json()["visit_id"])["urgency"] == "urgent"
    referrals = service.reader.get("/api/follow-ups/referral").json()
    assert [row["patient"] for row in referrals] == ["P2"]
    service.photograph("P1", "left", 4, seed=102)  # The camera sends it again.
    assert standing(service) == before


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize(
    ("mistake", "undoing"),
    [
        (("PATCH", "", {"patient": "P2"}), ("PATCH", "", {"patient": "p1"})),
        (("PATCH", "", {"visit": "2 March 2026"}), ("PATCH", "", {"visit": "2026-03-01"})),
        (("PATCH", "", {"eye": "right"}), ("PATCH", "", {"eye": "left"})),
        (("DELETE", "", None), ("POST", "/restore", None)),
        (("PUT", "/flag", None), ("DELETE", "/flag", None)),
    ],
)
def test_taking_a_correction_back_restores_the_result(service, mistake, undoing, is_signed):
    visit = service.visit("P1", 1)
    if is_signed:
        service.sign(visit, 0, 1).raise_for_status()
    results = [standing(service)]
    for method, ending, body in mistake, undoing:
        service.admin.request(method, f"/api/photographs/1{ending}", json=body).raise_for_status()
        results.append(standing(service))
    assert results[0] == results[2] and (results[0][0], results[1][0]) == ("clear", "retake")
    assert len(service.reader.get("/api/visits").json()) == 1


def test_a_flag_brings_a_signed_visit_to_a_reader_who_confirms_or_moves_it(service):
    service.sign(service.visit("P1")).raise_for_status()
    refused = service.photographer.patch("/api/photographs/1", json={"patient": "P2"})
    assert refused.status_code == 409 and "flag it" in refused.json()["detail"]
    service.photographer.put("/api/photographs/1/flag").raise_for_status()
    assert service.queue() == ["P1"] and "may be filed wrongly" in service.get(1)["reason"]
    assert service.client("photographer").delete("/api/photographs/1/flag").status_code == 403
    assert service.sign(service.get(1)).status_code == 409
    service.reader.patch("/api/visits/1", json={"confirm": True}).raise_for_status()
    assert (service.get(1)["state"], service.queue()) == ("signed", [])


def test_withdrawing_the_picture_that_reopened_a_visit_closes_it_again(service):
    service.sign(service.visit("P1", 2), 0).raise_for_status()
    before, wrong = standing(service), service.photograph("P1", "left", 4)
    assert service.get(1)["state"] == "reopened"
    assert "photograph 3 came afterwards" in service.reader.get("/visits/1").text
    service.reader.delete(f"/api/photographs/{wrong['id']}").raise_for_status()
    assert standing(service) == before


def test_a_readers_referral_follows_the_picture_in_which_she_saw_it(service):
    service.sign(service.visit("P1"), 4, 0, note="P1 smokes").raise_for_status()
    service.admin.patch("/api/photographs/1", json={"patient": "P2"}).raise_for_status()
    assert [service.get(number)["outcome"] for number in (1, 2)] == ["retake", "refer"]
    assert "smokes" not in service.reader.get("/api/visits/2/fhir").text
    assert sorted(service.queue()) == ["P1", "P2"]


@pytest.mark.parametrize("fault", ["unreadable", "another patient's"])
def test_after_a_bad_file_and_a_good_picture_she_is_told_to_withdraw_the_bad_one(service, fault):
    service.photograph("P2", "left", seed=5)
    content = b"damaged" if fault == "unreadable" else stand_ins.picture("left", seed=5)
    bad = service.send(content, patient="P1", eye="left", visit="2026-03-01").json()
    service.visit("P1")
    assert "Take it again" not in chair(service) and "withdraw" in chair(service)
    assert service.sign(service.get(2)).status_code == 409
    service.photographer.delete(f"/api/photographs/{bad['id']}").raise_for_status()
    assert chair(service).count(">Done<") == 2 and service.get(2)["outcome"] == "clear"


def test_only_this_eye_can_be_said_and_unsaid_afterwards(service):
    for only_eye, outcome in (True, "clear"), (False, "retake"), (True, "clear"):
        service.photograph("P1", "left", seed=1, only_eye=only_eye)
        assert service.get(1)["outcome"] == outcome
    for only_eye, outcome in (False, "retake"), (True, "clear"), (False, "retake"):
        service.photographer.patch("/api/visits/1", json={"only_eye": only_eye}).raise_for_status()
        assert service.get(1)["outcome"] == outcome
    service.photograph("P1", "left", seed=1, only_eye=True)  # The sender only repeats itself.
    assert service.get(1)["outcome"] == "retake"


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_a_lost_file_cannot_be_signed_and_is_restored_when_it_is_sent_again(service, is_cut_short):
    service.sign(service.visit("P1", seed=1)).raise_for_status()
    file = service.files()[0]
    file.write_bytes(file.read_bytes()[:9000]) if is_cut_short else file.unlink()
    for refused in service.sign(service.get(1)), service.admin.get("/api/labels"):
        assert refused.status_code == 409 and "send it again" in refused.json()["detail"]
    assert "is lost" in service.reader.get("/visits/1").text
    assert service.visit("P1", seed=1)["state"] == "signed" and len(service.files()) == 2
    assert zipfile.ZipFile(io.BytesIO(service.admin.get("/api/labels").content)).testzip() is None


def test_a_photographer_cannot_take_an_ungradable_eyes_referral_away(service):
    service.photograph("P1", "right")
    dark = [service.photograph("P1", "left", dark=True)["id"] for _ in range(3)]
    address = f"/api/photographs/{dark[0]}"
    assert service.photographer.delete(address).status_code == 403
    assert service.photographer.patch(address, json={"visit": "2026-01-01"}).status_code == 403
    service.photographer.patch("/api/photographs/1", json={"only_eye": True})
    assert service.get(1)["outcome"] == "refer"


def test_a_picture_without_a_patient_or_an_eye_is_placed_and_not_cleared_before(service):
    service.photograph("P1", "right")
    arrival = arrivals.of_dicom(
        stand_ins.as_file(stand_ins.dataset("", "left", ImageLaterality="")), "camera"
    )
    service.grader.when_graded(arrivals.take(service.clinic, arrival, "camera")).result(60)
    assert service.sign(service.get(2)).status_code == 409
    assert service.reader.patch("/api/photographs/2", json={"eye": "left"}).status_code == 422
    stated = {"patient": "P1", "eye": "left"}
    assert service.photographer.patch("/api/photographs/2", json=stated).json()["visit_id"] == 1
    assert service.get(1)["outcome"] == "clear"


def test_moving_to_an_id_of_another_issuer_is_a_question(service):
    service.store_dicom("P2", "right", IssuerOfPatientID="north")
    service.photograph("P1", "left")
    refused = service.reader.patch("/api/visits/2", json={"patient": "P2"})
    assert refused.status_code == 409 and "'north'" in refused.json()["detail"]
    moved = service.reader.patch("/api/visits/2", json={"patient": "P2", "scope": "north"}).json()
    assert (moved["id"], moved["outcome"]) == (1, "clear")
