"""The standard codes of a report, for FHIR and DICOM alike."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from drjax import records
from drjax.identity import eyes
from drjax.service.visits import Visit

# By DICOM's names for them. A private scheme's begins with 99.
LOINC, SNOMED, DICOM, OWN = "LN", "SCT", "DCM", "99DRJAX"
SYSTEMS = {
    LOINC: "http://loinc.org",
    SNOMED: "http://snomed.info/sct",
    DICOM: "http://dicom.nema.org/resources/ontology/DCM",
    OWN: "urn:drjax:codes",
}


class Code(NamedTuple):
    value: str
    scheme: str
    meaning: str  # Of 64 characters at most, for DICOM


class Terms(NamedTuple):
    """The codes of each eye's findings."""

    severity: Mapping[str, Code]
    grades: Sequence[Code]
    oedema: Mapping[str, Code]
    method: Code | None = None  # Without one, LOINC's codes would mean "by ophthalmoscopy".


# It is not LOINC's code for a retinal examination, which quality measures would count as one.
REPORT = Code("screening", OWN, "Diabetic retinopathy screening, for research")
OUTCOME = Code("outcome", OWN, "Screening outcome")
_OUTCOMES = {
    records.URGENT: Code("refer-urgent", OWN, "Refer, urgently"),
    records.ROUTINE: Code("refer-routine", OWN, "Refer"),
    records.RETAKE: Code("retake", OWN, "No result; take the photographs again"),
    records.CLEAR: Code("clear", OWN, "No referable diabetic retinopathy seen"),
}
_WITHDRAWN = Code("retake", OWN, "No result; any earlier one is withdrawn")
SIDES = {eyes.LEFT: Code("7771000", SNOMED, "Left"), eyes.RIGHT: Code("24028007", SNOMED, "Right")}
EYE = Code("81745001", SNOMED, "Eye")
BODY_SITES = {
    eyes.LEFT: Code("8966001", SNOMED, "Left eye"),
    eyes.RIGHT: Code("18944008", SNOMED, "Right eye"),
}
METHOD = Code("370129005", SNOMED, "Measurement Method")
_SIGNED = Terms(
    severity={
        eyes.LEFT: Code("71490-7", LOINC, "Left eye diabetic retinopathy severity level"),
        eyes.RIGHT: Code("71491-5", LOINC, "Right eye diabetic retinopathy severity level"),
    },
    grades=(
        Code("LA18643-9", LOINC, "No apparent retinopathy"),
        Code("LA18644-7", LOINC, "Mild non-proliferative retinopathy"),
        Code("LA18645-4", LOINC, "Moderate non-proliferative retinopathy"),
        Code("LA18646-2", LOINC, "Severe non-proliferative retinopathy"),
        Code("LA18648-8", LOINC, "Proliferative retinopathy"),
    ),
    oedema={
        eyes.LEFT: Code("71488-1", LOINC, "Left eye macular edema"),
        eyes.RIGHT: Code("71489-9", LOINC, "Right eye macular edema"),
    },
    method=Code("photograph-read", OWN, "Colour fundus photographs, read by a person"),
)
# A photograph shows exudates, and not the swelling itself.
SEEN = {
    True: Code("415684004", SNOMED, "Suspected"),
    False: Code("260415000", SNOMED, "Not detected"),
}
OTHER_DISEASE = Code("other-disease", OWN, "Disease other than diabetic retinopathy")
QUALITY, UNUSABLE = Code("111101", DICOM, "Image Quality"), Code("111235", DICOM, "Unusable")
NO_GRADE = Code("no-grade", OWN, "Reason for no grade")


def terms(is_signed: bool) -> Terms:
    """Quality measures count LOINC's codes as a completed eye examination, whatever the status."""
    if is_signed:
        return _SIGNED

    def private(name: str, code: Code) -> Code:
        return Code(name, OWN, f"{code.meaning}, unsigned")

    return Terms(
        severity={
            side: private(f"severity-{side}", code) for side, code in _SIGNED.severity.items()
        },
        grades=[private(f"grade-{grade}", code) for grade, code in enumerate(_SIGNED.grades)],
        oedema={side: private(f"oedema-{side}", code) for side, code in _SIGNED.oedema.items()},
    )


def of_outcome(visit: Visit) -> Code:
    if visit.is_withdrawn:
        return _WITHDRAWN
    return _OUTCOMES[visit.standing.urgency or visit.standing.outcome]
