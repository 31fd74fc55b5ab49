"""The archive ends with each visit's standing result, whatever happened on the way."""

import shutil
import ssl
import subprocess
import time

import pytest

from drjax.service import archive
from tests.service import archives


@pytest.fixture
def service(start, pacs):
    return start(archive=pacs.peer, sends=False)


def unsent(service):
    return service.admin.get("/api/status").json()["unsent"]


def test_a_report_is_tried_again_after_a_restart(start, pacs, eventually):
    service = start(archive=pacs.peer, works=False)
    service.photograph("P1", "left", 2, wait=False)
    archives.send(service)
    assert unsent(service) == 0  # It is not graded yet.
    service.grader.grade_next()
    pacs.refusals = [0xA700]
    for is_shut, words in (True, "cannot be reached"), (False, "the status A700"):
        pacs.shut(is_shut)
        service.admin.post("/api/outbox/retry")
        archive.send_due(service.clinic)
        (failing,) = service.admin.get("/api/status").json()["failing"]
        assert words in failing["fault"] and words in service.admin.get("/administration").text
        assert words in service.reader.get("/visits/1").text
    service.stop()

    service = start(archive=pacs.peer)
    eventually(lambda: not unsent(service))
    service.sign(service.get(1), 2, "absent").raise_for_status()
    eventually(lambda: len(pacs.reports) == 2)
    assert [report.VerificationFlag for report in pacs.reports] == ["UNVERIFIED", "VERIFIED"]
    assert archives.replaced(pacs.reports[1]) == {pacs.reports[0].SOPInstanceUID}


def test_the_archive_is_told_when_a_clear_visit_was_someone_elses(service, pacs):
    for eye in "left", "right":
        service.store_dicom("P1", eye, PatientName="Müller^Jörg")
    archives.send(service)
    service.photograph("Mistyped", "left")
    for number in 3, 1, 2:
        service.reader.delete(f"/api/photographs/{number}").raise_for_status()
        archives.send(service)
    for page in "/visits?withdrawn=true", "/visits/1", "/visits/1/report":
        assert "were withdrawn" in service.reader.get(page).text
    assert service.sign(service.get(1), "ungradable", "absent").status_code == 409
    assert service.photographer.get("/chair/encounters?patient=P1").is_success
    assert list(map(archives.outcome, pacs.reports)) == ["clear", "retake", "retake"]
    for keyword in "PatientID", "PatientName", "StudyInstanceUID":
        assert len({str(report.get(keyword)) for report in pacs.reports}) == 1
    assert archives.replaced(pacs.reports[2]) == {pacs.reports[1].SOPInstanceUID}
    assert service.reader.get("/api/visits").json() == []
    status = service.reader.get("/api/visits/1/fhir").json()["entry"][0]["resource"]["status"]
    assert status == "entered-in-error"


def test_a_signed_visit_under_the_wrong_id_is_moved_and_both_patients_are_reported(service, pacs):
    for eye in "left", "right":
        service.store_dicom("1042", eye, PatientName="Wrong^Woman")
    service.sign(service.get(1), 3).raise_for_status()
    archives.send(service)
    for role in service.photographer, service.reader:
        assert role.patch("/api/visits/1", json={"patient": "1024"}).status_code == 409
    moved = service.admin.patch("/api/visits/1", json={"patient": "1024"}).json()
    assert [moved[key] for key in ("patient", "state", "urgency")] == ["1024", "signed", "urgent"]
    archives.send(service)
    assert pacs.outcomes("1042") == ["refer-urgent", "retake"]
    (hers,) = (report for report in pacs.reports if report.PatientID == "1024")
    assert (archives.outcome(hers), hers.VerificationFlag) == ("refer-urgent", "VERIFIED")
    assert not hers.PatientName and hers.StudyInstanceUID != pacs.reports[0].StudyInstanceUID
    assert all("moved photograph 1" in str(service.get(number)["history"]) for number in (1, 2))


def test_a_name_that_is_spelt_otherwise_is_settled_and_the_last_report_goes_out(service, pacs):
    for eye in "left", "right":
        service.store_dicom("P1", eye, PatientName="Rahman^Mohammed")
    archives.send(service)
    service.store_dicom("P1", "left", 4, seed=1, PatientName="Rahman^Mohamed")
    service.sign(service.get(1), 4).raise_for_status()
    archives.send(service)
    assert pacs.outcomes("P1") == ["clear", "retake"]
    assert "two people" in service.get(1)["unsent"]

    right_name = {"name": "Rahman^Mohamed"}
    assert service.photographer.patch("/api/visits/1", json=right_name).status_code == 403
    service.reader.patch("/api/visits/1", json=right_name).raise_for_status()
    archives.send(service)
    last = pacs.reports[-1]
    assert (archives.outcome(last), last.VerificationFlag) == ("refer-urgent", "VERIFIED")
    assert last.PatientName == "Rahman^Mohamed" and unsent(service) == 0


def test_a_study_that_is_sent_again_with_a_corrected_name_is_corrected(service, pacs):
    for name in "Smith^Jon", "Smith^John":
        for eye in "left", "right":
            service.store_dicom("P1", eye, PatientName=name)
        archives.send(service)
    assert len(service.get(1)["photographs"]) == 2 and pacs.outcomes("P1") == ["clear"] * 2
    assert pacs.reports[-1].PatientName == "Smith^John"


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_report_that_may_have_arrived_is_retracted(service, pacs, is_answered):
    service.photograph("WRONG7", "left", 4)
    pacs.is_slow = not is_answered
    pacs.meanwhile = lambda: service.reader.delete("/api/photographs/1")
    archives.send(service)
    pacs.is_slow = False
    archives.send(service)
    assert pacs.outcomes("WRONG7") == ["refer-urgent", "retake"] and unsent(service) == 0
    assert archives.replaced(pacs.reports[1]) == {pacs.reports[0].SOPInstanceUID}


def test_a_report_that_is_sent_twice_is_the_same_report(service, pacs):
    service.sign(service.visit("P1"), 2).raise_for_status()
    for pacs.is_slow in True, False:
        archives.send(service)
        time.sleep(1.1 * pacs.is_slow)  # DICOM's times are in seconds.
    first, second = pacs.reports
    assert first == second and unsent(service) == 0


def test_what_was_signed_without_an_archive_is_sent_at_the_next_start(start, service, pacs):
    service.visit("P1"), service.visit("P2")
    archives.send(service)
    service.stop()
    service = start()
    service.sign(service.get(1), 3).raise_for_status()
    service.stop()
    archives.send(start(archive=pacs.peer, sends=False))
    assert (pacs.outcomes("P1"), pacs.outcomes("P2")) == (["clear", "refer-urgent"], ["clear"])


@pytest.mark.parametrize("is_in_place", [False, True])
def test_after_a_restore_the_archive_gets_what_now_stands(start, service, pacs, is_in_place):
    service.visit("P1", 3), service.visit("P2")
    archives.send(service)
    backup = archives.back_up(service.folder, service.folder.with_name("backup"))
    for number in 1, 2:
        service.sign(service.get(number), 0).raise_for_status()
    archives.send(service)
    service.stop()
    if is_in_place:
        backup = shutil.copytree(backup, service.folder, dirs_exist_ok=True)
    service = start(backup, archive=pacs.peer, sends=False)
    service.sign(service.get(2), 2).raise_for_status()
    archives.send(service)
    assert pacs.outcomes("P1") == ["refer-urgent", "clear", "refer-urgent"]
    assert pacs.outcomes("P2") == ["clear", "clear", "refer-routine"]
    assert len({report.SOPInstanceUID for report in pacs.reports}) == 6


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_by_tls_only_an_archive_that_is_trusted_gets_a_report(start, pacs, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True)
    own = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    own.load_cert_chain(certificate, key)
    with archives.Archive(own) as secure:
        for trusted, outcomes in (None, []), (certificate, ["clear"]):
            peer = secure.peer._replace(tls=ssl.create_default_context(cafile=trusted))
            service = start(archive=peer, sends=False)
            service.visit("P1", seed=1)
            archives.send(service)
            assert secure.outcomes("P1") == outcomes
            assert ("not trusted" in service.get(1)["unsent"]) == (not trusted)
            service.stop()
