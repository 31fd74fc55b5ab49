"""A visit as a DICOM structured report (TID 1500), with a group for each eye.

One version of a visit always has the same UID, so an archive that gets it twice keeps one.
"""

import copy
import time
import uuid

import highdicom
import pydicom
from highdicom import sr
from pydicom import Dataset, valuerep

import drjax
from drjax import records
from drjax.identity import words
from drjax.screening import blockers
from drjax.service import codes, originals, photographs, refusals, verdicts
from drjax.service.codes import Code
from drjax.service.store import Db, Store
from drjax.service.verdicts import Eye, Verdict
from drjax.service.visits import Visit

_REFERENCE = "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"
_MAY_BE_EMPTY = [
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
]
_COMMENT = Code("121106", codes.DICOM, "Comment")
_SERIES_NUMBER = 900


def of(db: Db, store: Store, visit: Visit) -> Dataset:
    sources, verdict = _sources(db, store, visit), visit.standing
    images = [image for _, image in sources]
    groups = [
        _group(visit, side, eye, [image for own, image in sources if own == side])
        for side, eye in verdict.eyes.items()
    ]
    content = sr.MeasurementReport(_context(verdict), _concept(codes.REPORT), groups)
    content[0].ContentSequence.append(_conclusion(visit))
    sent = [Dataset.from_json(visit.sent)] if visit.sent else []
    subject, uid = _subject(visit, images or sent), _uid(visit, f"version {visit.version}")
    report = sr.ComprehensiveSR(
        evidence=[subject, *images],
        content=content,
        series_instance_uid=_uid(visit, f"series of {subject.StudyInstanceUID}"),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=uid,
        instance_number=visit.version,
        manufacturer="drjax",
        software_versions=drjax.__version__,
        series_description="drjax: research software, not a medical device",
        is_complete=visit.is_signed or verdict.outcome != records.RETAKE,
        is_final=visit.is_signed,
        is_verified=visit.is_signed,
        verifying_observer_name=_person(verdict.reader),
        verifying_organization="drjax",
        previous_versions=[earlier for earlier in sent if uid != earlier.SOPInstanceUID] or None,
        record_evidence=bool(images),
        specific_character_set="ISO_IR 192",
    )
    changed = time.strftime("%Y%m%d%H%M%S", time.localtime(visit.changed))
    report.ContentDate, report.ContentTime = valuerep.DA(changed[:8]), valuerep.TM(changed[8:])
    for observer in report.get("VerifyingObserverSequence", ()):
        observer.VerificationDateTime = changed
    return report


def header(report: Dataset) -> str:
    """Returns as JSON what a later report needs to join this one's study, and to replace it."""
    keywords = "PatientID", "IssuerOfPatientID", *_REFERENCE, *_MAY_BE_EMPTY
    return Dataset(
        {report[keyword].tag: report[keyword] for keyword in keywords if keyword in report}
    ).to_json()


def _sources(db: Db, store: Store, visit: Visit) -> list[tuple[str, Dataset]]:
    """Returns the headers of the DICOM files that can be referred to, each with its eye."""
    own = photographs.of_visits(db, [visit.id])
    if not visit.patient or blockers.two_people([photograph.result for photograph in own]):
        raise refusals.Conflict("the visit is not known to be one person's, so it has no report")
    found: list[tuple[str, Dataset]] = []
    for photograph in own:
        if photograph.file.endswith(".dcm") and photograph.result.status == records.OK:
            path = originals.path(store, photograph.file)
            image = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            image.decode()
            is_own = words.folded(str(image.get("PatientID", ""))) == visit.folded
            if is_own and all(image.get(keyword) for keyword in _REFERENCE):
                found.append((photograph.result.who.eye, image))
    return found


def _subject(visit: Visit, files: list[Dataset]) -> Dataset:
    """Returns the patient and study of the first file. Without one, the visit is a study."""
    subject = copy.deepcopy(files[0]) if files else Dataset()
    if not files:
        subject.PatientID, subject.StudyDate = visit.patient, visit.day.replace("-", "")
        if visit.issuer:
            subject.IssuerOfPatientID = visit.issuer
        for keyword in _REFERENCE:
            setattr(subject, keyword, _uid(visit, keyword))
        subject.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    for keyword in _MAY_BE_EMPTY:
        subject.setdefault(keyword, "")
    return subject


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
    visit: Visit, side: str, eye: Eye, images: list[Dataset]
) -> sr.MeasurementsAndQualitativeEvaluations:
    if eye.lack == verdicts.UNGRADABLE:
        findings = {codes.QUALITY: codes.UNUSABLE}
    elif eye.lack or eye.grade is None:
        findings = {codes.NO_GRADE: Code(eye.lack.replace(" ", "-"), codes.OWN, eye.label)}
    else:
        findings = {codes.SEVERITY[side]: codes.GRADES[eye.grade]}
    if eye.oedema is not None:
        findings[codes.OEDEMA[side]] = codes.SEEN[eye.oedema]
    if eye.other_disease:
        findings[codes.OTHER_DISEASE] = codes.SEEN[True]
    sources = [
        sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)
        for image in images
    ]
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(_uid(visit, side), f"{side} eye"),
        finding_sites=[sr.FindingSite(_concept(codes.EYE), _concept(codes.SIDES[side]))],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(_concept(name), _concept(value))
            for name, value in findings.items()
        ],
        source_images=sources or None,
    )


def _conclusion(visit: Visit) -> sr.ContainerContentItem:
    contains = sr.RelationshipTypeValues.CONTAINS
    outcome = _concept(codes.of_outcome(visit.standing))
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


def _uid(visit: Visit, name: str) -> highdicom.UID:
    return highdicom.UID.from_uuid(str(uuid.uuid5(uuid.UUID(visit.uid), name)))
