"""The patient, the study and the images that a DICOM report names.

Cameras write sex, dates and times more freely than the standard allows, so a value that is not
valid is left out.
"""

import contextlib
from collections.abc import Sequence

import pydicom
from pydicom import Dataset, config, datadict, valuerep

from drjax import records
from drjax.identity import words
from drjax.service import originals, photographs, refusals
from drjax.service.photographs import Photograph
from drjax.service.store import Db, Store
from drjax.service.visits import Visit

_REFERENCE = "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"
_PERSON = "PatientName", "PatientBirthDate", "PatientSex"
_STUDY = "AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"
_ID = "PatientID", "IssuerOfPatientID"
KEYWORDS = *_ID, *_PERSON, *_STUDY, *_REFERENCE, "StudyDescription"


def of(
    db: Db, store: Store, visit: Visit, replaced: Sequence[Dataset]
) -> tuple[Dataset, list[tuple[str, Dataset]]]:
    """Returns the report's header, and the images that it can cite, each with its eye.

    A file that was sent for another patient or day lies in another study, and is not cited. A
    visit without such an image stays in the study of its earlier reports, or else is a study.
    """
    own = [] if visit.is_withdrawn else photographs.of_visits(db, [visit.id])
    headers = [(one, header) for one in own if (header := _header(store, visit, one))]
    sources = [
        (photograph.result.who.eye, header)
        for photograph, header in headers
        if photograph.as_sent.visit_key == photograph.result.who.visit_key
        and all(header.get(keyword) for keyword in _REFERENCE)
    ]
    first = next(iter([*(header for _, header in sources), *replaced]), None)
    subject = _valid(first or _as_a_study(visit))
    if not visit.is_withdrawn:
        for keyword in _PERSON:
            setattr(subject, keyword, headers[0][1].get(keyword, "") if headers else "")
    for photograph in own:
        for keyword, text in photograph.correction.tags.items() if photograph.correction else ():
            setattr(subject, keyword, text)
    subject = _valid(subject)
    if "PatientID" not in subject:
        raise refusals.Conflict(
            "DICOM cannot hold this id; move the visit to a shorter or plainer one"
        )
    for keyword in *_PERSON, *_STUDY:
        subject.setdefault(keyword, "")
    return subject, sources


def _header(store: Store, visit: Visit, photograph: Photograph) -> Dataset | None:
    """Returns the valid tags of a DICOM file that names this patient."""
    is_hers = photograph.as_sent.patient_key == visit.patient_key
    is_usable = photograph.is_dicom and photograph.result.status == records.OK
    if not (is_hers and is_usable) or originals.is_lost(store, photograph):
        return None
    path = originals.path(store, photograph.file)
    header = _valid(pydicom.dcmread(path, stop_before_pixels=True, force=True))
    return header if words.folded(header.get("PatientID", "")) == visit.folded else None


def _as_a_study(visit: Visit) -> Dataset:
    study = Dataset()
    with config.disable_value_validation():
        study.PatientID, study.IssuerOfPatientID = visit.patient, visit.issuer
    for keyword in _REFERENCE:
        setattr(study, keyword, visit.dicom_uid(keyword))
    study.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage  # highdicom needs a real one.
    study.StudyDate = visit.stated_day.replace("-", "")
    return study


def _valid(header: Dataset) -> Dataset:
    valid = Dataset()
    for keyword in KEYWORDS:
        kind = datadict.dictionary_VR(keyword)
        with contextlib.suppress(ValueError):
            value = header.get(keyword) or ""
            text = "" if isinstance(value, pydicom.multival.MultiValue) else str(value).strip()
            if kind == "DA":
                text = "".join(filter(str.isdecimal, text))
                valuerep.DA(text)
            if kind == "TM":
                text = text.replace(":", "")
                valuerep.TM(text)
            if keyword == "PatientSex" and text.upper() not in ("F", "M", "O"):
                continue
            text = text.upper() if kind == "CS" else text
            valuerep.validate_value(kind, text, config.RAISE)
            if text and "\\" not in text:
                setattr(valid, keyword, text)
    return valid
