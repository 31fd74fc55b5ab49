"""A visit as a FHIR R4 Bundle: a DiagnosticReport, with its Observations and its Patient."""

import uuid
from typing import Any

from drjax import records
from drjax.service import codes, log, verdicts
from drjax.service.codes import Code
from drjax.service.verdicts import Eye
from drjax.service.visits import Visit

MEDIA_TYPE = "application/fhir+json"
_ABSENT_REASONS = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
_WHY_ABSENT = {
    verdicts.UNGRADABLE: "unknown",
    verdicts.NO_RESULT: "temp-unknown",
    verdicts.ABSENT: "not-applicable",
}

Resource = dict[str, Any]


def bundle(visit: Visit) -> Resource:
    """A resource keeps its id from one version of the visit to the next."""
    verdict, patient = visit.standing, _resource(visit, "Patient", "patient", _patient(visit))
    terms = codes.terms(visit.is_signed)
    author = verdict.reader or f"drjax, model {' and '.join(verdict.models)}"
    common = {
        "status": _status(visit),
        "subject": _reference(patient),
        "effectiveDateTime": visit.stated_day or log.instant(visit.arrived),
        "issued": log.instant(visit.changed),
        "performer": [{"display": author}],
    }
    observations = [
        _resource(visit, "Observation", f"{side} {name}", common | _site(side, terms) | content)
        for side, eye in verdict.eyes.items()
        for name, content in _findings(side, eye, terms).items()
    ]
    outcome = codes.of_outcome(visit)
    sentences = outcome.meaning, *visit.remarks, records.DISCLAIMER
    content = {
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": uuid.UUID(visit.uid).urn}],
        "code": _concept(codes.REPORT),
        "result": list(map(_reference, observations)),
        "conclusion": "\n".join(sentences),
        "conclusionCode": [_concept(outcome)],
    }
    report = _resource(visit, "DiagnosticReport", "report", common | content)
    entries = [
        {"fullUrl": _url(item), "resource": item} for item in (report, *observations, patient)
    ]
    return {
        "resourceType": "Bundle",
        "type": "collection",
        "timestamp": log.instant(visit.changed),
        "entry": entries,
    }


def _status(visit: Visit) -> str:
    if visit.is_withdrawn:
        return "entered-in-error"
    if not visit.is_signed:
        return "preliminary"
    return "amended" if visit.is_amended else "final"


def _findings(side: str, eye: Eye, terms: codes.Terms) -> dict[str, Resource]:
    severity: Resource = {"code": _concept(terms.severity[side])}
    if eye.lack or eye.grade is None:
        reason = {"system": _ABSENT_REASONS, "code": _WHY_ABSENT[eye.lack]}
        severity["dataAbsentReason"] = {"coding": [reason], "text": eye.lack}
    else:
        severity["valueCodeableConcept"] = _concept(terms.grades[eye.grade])
    found = {"severity": severity}
    if eye.oedema is not None:
        found["oedema"] = _coded(terms.oedema[side], codes.SEEN[eye.oedema])
    if eye.other_disease:
        found["other"] = _coded(codes.OTHER_DISEASE, codes.SEEN[True])
    return found


def _patient(visit: Visit) -> Resource:
    if not visit.patient:
        return {}
    assigner = {"assigner": {"display": visit.issuer}} if visit.issuer else {}
    return {"identifier": [{"value": visit.patient, **assigner}]}


def _resource(visit: Visit, kind: str, name: str, content: Resource) -> Resource:
    return {"resourceType": kind, "id": str(uuid.uuid5(uuid.UUID(visit.uid), name)), **content}


def _site(side: str, terms: codes.Terms) -> Resource:
    method = {"method": _concept(terms.method)} if terms.method else {}
    return {"bodySite": _concept(codes.BODY_SITES[side]), **method}


def _coded(name: Code, value: Code) -> Resource:
    return {"code": _concept(name), "valueCodeableConcept": _concept(value)}


def _concept(code: Code) -> Resource:
    """The meaning is no `display`, which would have to be the system's own wording."""
    coding = {"system": codes.SYSTEMS[code.scheme], "code": code.value}
    return {"coding": [coding], "text": code.meaning}


def _reference(resource: Resource) -> Resource:
    return {"reference": _url(resource)}


def _url(resource: Resource) -> str:
    return f"urn:uuid:{resource['id']}"
