"""FHIR, the DICOM report and the printable page say the same."""

import io

import highdicom
import pytest
from fhir.resources.R4B import bundle as bundles
from pydicom import config

from drjax import records
from drjax.screening import results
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
    assert {name: code(one["valueCodeableConcept"]) for name, one in found.items()} == {
        "severity-left": "grade-2",
        "severity-right": "grade-0",
    }
    assert [code(one["bodySite"]) for one in found.values()] == ["8966001", "18944008"]
    assert "loinc" not in service.reader.get("/api/visits/1/fhir").text
    unsigned, findings = structured(service)
    assert (unsigned.VerificationFlag, unsigned.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert findings == {
        "Left": {"severity-left": "grade-2"},
        "Right": {"severity-right": "grade-0"},
    }
    assert "LN" not in [
        x.value for x in unsigned.iterall() if x.keyword == "CodingSchemeDesignator"
    ]
    assert "Preliminary" in service.reader.get("/visits/1/report").text

    rita = service.client("reader", "Rita Ørn")
    service.sign(service.get(1), {"grade": 3, "oedema": True}, 1, rita).raise_for_status()
    report, found = fhir(service)
    assert (report["status"], code(report["conclusionCode"][0])) == ("final", "refer-urgent")
    assert found[LEFT_OEDEMA]["valueCodeableConcept"]["text"] == "Suspected"
    assert code(found[RIGHT]["valueCodeableConcept"]) == "LA18644-7" and found[RIGHT]["method"]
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
    for path in "/visits/1/report", "/api/visits/1/dicom":
        assert b"result is amended" in service.reader.get(path).content


@pytest.mark.filterwarnings("ignore:Invalid value for VR", "ignore:The value length")
@pytest.mark.parametrize(
    ("keyword", "written", "copied"),
    [
        ("PatientSex", "U", ""),
        ("PatientSex", "f", "F"),
        ("PatientBirthDate", "00000000", ""),
        ("PatientBirthDate", "00/00/0000", ""),
        ("PatientBirthDate", "1950.02.03", "19500203"),
        ("StudyTime", "10:15:00", "101500"),
        ("StudyTime", "noon", ""),
        ("AccessionNumber", "longer than sixteen letters", ""),
    ],
)
def test_a_tag_that_is_not_to_the_standard_keeps_no_report_back(service, keyword, written, copied):
    with config.disable_value_validation():
        file = stand_ins.as_file(stand_ins.dataset("P1", "left", 3, **{keyword: written}))
    service.send(file).raise_for_status()
    assert str(structured(service)[0].get(keyword) or "") == copied


def test_a_report_of_jpeg_files_cites_no_image(service):
    service.visit("P1")
    report, _ = structured(service)
    assert not [
        element for element in report.iterall() if element.keyword == "ReferencedSOPInstanceUID"
    ]


def test_an_eye_without_a_result_is_never_grade_0(service):
    def check(reason, left="severity-left"):
        _, found = fhir(service)
        assert "valueCodeableConcept" not in found[left]
        assert found[left]["dataAbsentReason"]["text"] == reason
        report, findings = structured(service)
        assert left not in findings["Left"] and report.PatientID == "P1"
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
    check("ungradable", LEFT)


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
