"""FHIR, the DICOM report and the printable page say the same, and reach the archive."""

import contextlib
import io

import highdicom
import pydicom
import pynetdicom
from fhir.resources.R4B import bundle as bundles

from drjax import records
from drjax.screening import results
from drjax.service import outbox, visits
from drjax.service.clinic import Peer
from tests.service import stand_ins

LEFT, RIGHT, LEFT_OEDEMA = "71490-7", "71491-5", "71488-1"
FORMS = "fhir", "dicom"


def fhir(service, number=1):
    """The report, and its observations by their codes."""
    content = service.reader.get(f"/api/visits/{number}/fhir").raise_for_status().json()
    bundles.Bundle.model_validate(content)
    by_url = {entry["fullUrl"]: entry["resource"] for entry in content["entry"]}
    report = content["entry"][0]["resource"]
    assert by_url[report["subject"]["reference"]]["identifier"][0]["value"] == "P1"
    assert records.DISCLAIMER in report["conclusion"]
    found = [by_url[result["reference"]] for result in report["result"]]
    assert {observation["status"] for observation in found} == {report["status"]}
    return report, {code(observation["code"]): observation for observation in found}


def code(concept):
    return concept["coding"][0]["code"]


def structured(service, number=1):
    """The report, and each eye's findings by their codes."""
    content = service.reader.get(f"/api/visits/{number}/dicom").raise_for_status().content
    report = highdicom.sr.srread(io.BytesIO(content))
    findings = {
        group.finding_sites[0].laterality.meaning: {
            item.name.value: item.value.value for item in group.get_qualitative_evaluations()
        }
        for group in report.content.get_image_measurement_groups()
    }
    assert records.DISCLAIMER.encode() in content
    return report, findings


def test_a_report_is_preliminary_until_it_is_signed(service):
    tags = {"PatientName": "Müller^Jörg", "AccessionNumber": "A55"}
    images = [stand_ins.dataset("P1", eye, n, **tags) for eye, n in [("left", 2), ("right", 0)]]
    for image in images:
        service.send(stand_ins.as_file(image)).raise_for_status()
    report, found = fhir(service)
    assert (report["status"], report["effectiveDateTime"]) == ("preliminary", "2026-03-01")
    assert code(found[LEFT]["valueCodeableConcept"]) == "LA18645-4" and LEFT_OEDEMA not in found
    assert [code(found[eye]["bodySite"]) for eye in (LEFT, RIGHT)] == ["7771000", "24028007"]
    unsigned, findings = structured(service)
    assert (unsigned.VerificationFlag, unsigned.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert findings == {"Left": {LEFT: "LA18645-4"}, "Right": {RIGHT: "LA18643-9"}}
    assert "Preliminary" in service.reader.get("/visits/1/report").text

    rita = service.client("reader", "Rita Ørn")
    service.sign(service.get(1), {"grade": 3, "oedema": True}, 1, rita).raise_for_status()
    report, found = fhir(service)
    assert (report["status"], code(report["conclusionCode"][0])) == ("final", "refer-urgent")
    assert found[LEFT_OEDEMA]["valueCodeableConcept"]["text"] == "Suspected"
    signed, findings = structured(service)
    assert (signed.VerificationFlag, findings["Left"][LEFT]) == ("VERIFIED", "LA18646-2")
    assert signed.VerifyingObserverSequence[0].VerifyingObserverName.family_name == "Rita Ørn"
    assert all(
        signed.get(tag) == images[0].get(tag) for tag in (*tags, "StudyInstanceUID", "PatientID")
    )
    (series,) = signed.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    cited = {reference.ReferencedSOPInstanceUID for reference in series.ReferencedSOPSequence}
    assert cited == {image.SOPInstanceUID for image in images}
    assert unsigned.SOPInstanceUID != signed.SOPInstanceUID == structured(service)[0].SOPInstanceUID
    assert "Preliminary" not in service.reader.get("/visits/1/report").text

    service.sign(service.get(1), 2).raise_for_status()
    assert fhir(service)[0]["status"] == "amended"


def test_an_eye_without_a_result_is_never_grade_0(service):
    def check(reason):
        _, found = fhir(service)
        assert "valueCodeableConcept" not in found[LEFT]
        assert found[LEFT]["dataAbsentReason"]["text"] == reason
        report, findings = structured(service)
        assert LEFT not in findings["Left"] and report.PatientID == "P1"
        assert service.reader.get("/visits/1/report").text.count("(grade 0)") == 1
        return findings["Left"]

    service.photograph("P1", "right")
    check("no result")
    for _ in range(3):
        service.photograph("P1", "left", dark=True)
    assert check("ungradable") == {"111101": "111235"}
    service.photograph("P1", "left")
    service.send(b"damaged", patient="P1", eye="left", visit="2026-03-01")
    check("no result")
    service.sign(service.get(1), "ungradable").raise_for_status()
    check("ungradable")


def test_two_people_under_one_id_get_no_dicom_report(service):
    for eye, born in ("left", "19500101"), ("right", "19700101"):
        service.send(stand_ins.as_file(stand_ins.dataset("P1", eye, PatientBirthDate=born)))
    assert service.reader.get("/api/visits/1/dicom").status_code == 409
    assert all(
        "valueCodeableConcept" not in observation for observation in fhir(service)[1].values()
    )
    refused = service.sign(service.get(1))
    assert refused.status_code == 409 and "two people" in refused.json()["detail"]
    service.sign(service.get(1), 3).raise_for_status()
    assert "the records conflict" in fhir(service)[0]["conclusion"]
    assert "The records conflict" in service.reader.get("/visits/1/report").text


def test_an_unusual_retina_is_referred_with_its_reason_everywhere(start):
    service = start(engine=stand_ins.Engine(scores={"unusual": 1.0}))
    visit = service.visit("P1")
    assert (visit["outcome"], service.queue()) == ("refer", ["P1"])
    assert [(row["grade"], row["unusual"]) for row in visit["photographs"]] == [(0, 1)] * 2
    for path in (
        "/queue",
        "/visits/1",
        "/visits/1/report",
        *(f"/api/visits/1/{form}" for form in FORMS),
    ):
        assert results.UNUSUAL.encode() in service.reader.get(path).content, path


@contextlib.contextmanager
def archive(statuses):
    """It answers with those statuses first, and then takes all."""
    taken = []

    def store(event):
        if statuses:
            return statuses.pop()
        taken.append(event.dataset)
        return 0

    entity = pynetdicom.AE("PACS")
    entity.add_supported_context(pydicom.uid.ComprehensiveSRStorage)
    handlers = [(pynetdicom.evt.EVT_C_STORE, store)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    yield Peer("PACS", *server.server_address), taken, entity
    server.shutdown()


def test_a_report_is_tried_again_after_a_restart(start, eventually, monkeypatch):
    monkeypatch.setattr(visits, "QUIET_SECONDS", 0)
    with archive([0xA700]) as (peer, taken, entity):
        service = start(archive=peer, works=False)
        service.photograph("P1", "left", 2, wait=False)
        outbox.send_due(service.clinic)
        assert service.admin.get("/api/status").json()["unsent"] == 0  # It is not graded yet.
        service.grader.grade_next()
        for allowed, words in (["OTHER"], "cannot be reached"), ([], "the status A700"):
            entity.require_calling_aet = allowed
            service.admin.post("/api/outbox/retry")
            outbox.send_due(service.clinic)
            (failing,) = service.admin.get("/api/status").json()["failing"]
            assert words in failing["fault"] and words in service.admin.get("/administration").text
        service.stop()

        service = start(archive=peer)
        eventually(lambda: not service.admin.get("/api/status").json()["unsent"])
        service.sign(service.get(1), 2, "absent").raise_for_status()
        eventually(lambda: len(taken) == 2)
    assert [report.VerificationFlag for report in taken] == ["UNVERIFIED", "VERIFIED"]
    (earlier,) = taken[1].PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert earlier.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == taken[0].SOPInstanceUID


def test_the_archive_is_told_when_a_clear_visit_was_someone_elses(start, monkeypatch):
    monkeypatch.setattr(visits, "QUIET_SECONDS", 0)
    with archive([]) as (peer, taken, _):
        service = start(archive=peer, works=False)
        for eye in "left", "right":
            image = stand_ins.dataset("P1", eye, PatientName="Müller^Jörg")
            service.send(stand_ins.as_file(image), wait=False).raise_for_status()
            service.grader.grade_next()
        outbox.send_due(service.clinic)
        service.photograph("Mistyped", "left", wait=False)
        for number in 1, 3, 2:
            service.reader.delete(f"/api/photographs/{number}").raise_for_status()
            if number == 2:
                for page in "/visits", "/visits/1", "/visits/1/report":
                    assert "were withdrawn" in service.reader.get(page).text
                assert service.sign(service.get(1), "ungradable", "absent").status_code == 409
                assert service.photographer.get("/chair/encounters?patient=P1").is_success
            outbox.send_due(service.clinic)
    outcomes = [
        report.ContentSequence[-1].ContentSequence[0].ConceptCodeSequence[0] for report in taken
    ]
    assert [outcome.CodeValue for outcome in outcomes] == ["clear", "retake", "retake"]
    for keyword in "PatientID", "PatientName", "StudyInstanceUID":
        assert all(report.get(keyword) == image.get(keyword) for report in taken)
    (earlier,) = taken[2].PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert earlier.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == taken[1].SOPInstanceUID
    assert service.reader.get("/api/visits").json() == []
