"""A visit as a DICOM structured report (TID 1500), with a group for each eye.

Its UID follows from its content, so no UID has two contents, and an archive that gets one report
twice keeps one.
"""

import hashlib
import io
import time
from collections.abc import Sequence

import pydicom
from highdicom import sr
from pydicom import Dataset, valuerep

import drjax
from drjax import records
from drjax.service import codes, outbox, refusals, report_subject, verdicts
from drjax.service.codes import Code
from drjax.service.store import Db, Store
from drjax.service.verdicts import Eye, Verdict
from drjax.service.visits import Visit

TWO_PEOPLE = (
    "its id has two people, so it has no report; correct the name, or move one of them to her "
    "own id"
)
_COMMENT = Code("121106", codes.DICOM, "Comment")
_SERIES_NUMBER = 900


def of(db: Db, store: Store, visit: Visit) -> Dataset:
    if not visit.patient:
        raise refusals.Conflict("this visit has no patient, so it has no report")
    if visit.has_two_people and not visit.is_withdrawn:
        raise refusals.Conflict(TWO_PEOPLE)
    replaced = [Dataset.from_json(text) for text in outbox.replaced(db, visit)]
    subject, sources = report_subject.of(db, store, visit, replaced)
    groups = [
        _group(visit, side, eye, [image for own, image in sources if own == side])
        for side, eye in visit.standing.eyes.items()
    ]
    content = sr.MeasurementReport(_context(visit.standing), _concept(codes.REPORT), groups)
    content[0].ContentSequence.append(_conclusion(visit))
    report = sr.ComprehensiveSR(
        evidence=[subject, *(image for _, image in sources)],
        content=content,
        series_instance_uid=visit.dicom_uid(f"series of {subject.StudyInstanceUID}"),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=visit.dicom_uid("report"),
        instance_number=visit.version,
        manufacturer="drjax",
        software_versions=drjax.__version__,
        series_description="drjax: research software, not a medical device",
        is_complete=visit.is_signed or visit.standing.outcome != records.RETAKE,
        is_final=visit.is_signed,
        is_verified=visit.is_signed,
        verifying_observer_name=_person(visit.standing.reader),
        verifying_organization="drjax",
        previous_versions=replaced or None,
        record_evidence=bool(sources),
        specific_character_set="ISO_IR 192",
    )
    if not sources:  # highdicom lists the subject, which then stands for no image.
        report.pop("CurrentRequestedProcedureEvidenceSequence", None)
    _date(report, visit.changed)
    content_digest = hashlib.sha256(as_file(report)).hexdigest()
    report.SOPInstanceUID = pydicom.uid.UID(visit.dicom_uid(content_digest))
    report.file_meta.MediaStorageSOPInstanceUID = report.SOPInstanceUID
    return report


def as_file(report: Dataset) -> bytes:
    report.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def header(report: Dataset) -> str:
    """Returns as JSON what a later report needs to join this one's study, and to replace it."""
    elements = [report[keyword] for keyword in report_subject.KEYWORDS if keyword in report]
    return Dataset({element.tag: element for element in elements}).to_json()


def _date(report: Dataset, seconds: float) -> None:
    """Gives it the time of the visit's last change, wherever highdicom wrote the present."""
    moment = time.strftime("%Y%m%d%H%M%S", time.localtime(seconds))
    report.ContentDate, report.ContentTime = valuerep.DA(moment[:8]), valuerep.TM(moment[8:])
    for observer in report.get("VerifyingObserverSequence", ()):
        observer.VerificationDateTime = moment
    report.pop("ContributingEquipmentSequence", None)
    for keyword in "InstanceCreationDate", "InstanceCreationTime", "SeriesDate", "SeriesTime":
        report.pop(keyword, None)


def _context(verdict: Verdict) -> sr.ObservationContext:
    if verdict.reader:
        person = sr.PersonObserverIdentifyingAttributes(_person(verdict.reader))
        by_person = sr.ObserverContext(sr.CodedConcept("121006", codes.DICOM, "Person"), person)
        return sr.ObservationContext(observer_person_context=by_person)
    models = " ".join(verdict.models)
    uid = pydicom.uid.generate_uid(entropy_srcs=["drjax", models])
    device = sr.DeviceObserverIdentifyingAttributes(uid, "drjax", model_name=models or None)
    by_device = sr.ObserverContext(sr.CodedConcept("121007", codes.DICOM, "Device"), device)
    return sr.ObservationContext(observer_device_context=by_device)


def _group(
    visit: Visit, side: str, eye: Eye, images: Sequence[Dataset]
) -> sr.MeasurementsAndQualitativeEvaluations:
    terms = codes.terms(visit.is_signed)
    if eye.lack == verdicts.UNGRADABLE:
        findings = {codes.QUALITY: codes.UNUSABLE}
    elif eye.lack or eye.grade is None:
        findings = {codes.NO_GRADE: Code(eye.lack.replace(" ", "-"), codes.OWN, eye.label)}
    else:
        findings = {terms.severity[side]: terms.grades[eye.grade]}
    if eye.oedema is not None:
        findings[terms.oedema[side]] = codes.SEEN[eye.oedema]
    if eye.other_disease:
        findings[codes.OTHER_DISEASE] = codes.SEEN[True]
    if terms.method:
        findings[codes.METHOD] = terms.method
    sources = [
        sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)
        for image in images
    ]
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(visit.dicom_uid(side), f"{side} eye"),
        finding_sites=[sr.FindingSite(_concept(codes.EYE), _concept(codes.SIDES[side]))],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(_concept(name), _concept(value))
            for name, value in findings.items()
        ],
        source_images=sources or None,
    )


def _conclusion(visit: Visit) -> sr.ContainerContentItem:
    contains = sr.RelationshipTypeValues.CONTAINS
    outcome = _concept(codes.of_outcome(visit))
    comments = *visit.remarks, records.DISCLAIMER
    heading = sr.CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
    container = sr.ContainerContentItem(heading, False, relationship_type=contains)
    container.ContentSequence = sr.ContentSequence(
        [
            sr.CodeContentItem(_concept(codes.OUTCOME), outcome, contains),
            *(sr.TextContentItem(_concept(_COMMENT), text, contains) for text in comments),
        ]
    )
    return container


def _person(name: str) -> str:
    """An account's name is not split into its parts, so all of it stands as the family name."""
    return f"{name[:63]}^"


def _concept(code: Code) -> sr.CodedConcept:
    return sr.CodedConcept(*code)
