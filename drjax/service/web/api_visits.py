"""The calls that list visits, sign them, and give their reports."""

from typing import Annotated, Literal

import pydantic
from fastapi import APIRouter, Query, Request, Response, responses

from drjax import records
from drjax.identity import eyes
from drjax.service import (
    fhir,
    lists,
    log,
    outbox,
    photographs,
    readings,
    review,
    structured_report,
    verdicts,
    visits,
)
from drjax.service.web import guards, rows

router = APIRouter(tags=["visits"])
_Grade = Annotated[int, pydantic.Field(ge=0, lt=records.NUM_GRADES, strict=True)]


class Eye(pydantic.BaseModel, extra="forbid"):
    grade: _Grade | Literal["ungradable", "absent"]
    oedema: bool = False
    other_disease: bool = False

    def finding(self) -> verdicts.Eye:
        if isinstance(self.grade, int):
            return verdicts.Eye(self.grade, self.oedema, "", self.other_disease)
        # In an eye that cannot be graded, oedema may be seen, but cannot be ruled out.
        return verdicts.Eye(None, self.oedema or None, self.grade, self.other_disease)


class Reading(pydantic.BaseModel, extra="forbid"):
    version: int = pydantic.Field(description="Of the visit, as the reader saw it")
    left: Eye
    right: Eye
    note: str = pydantic.Field("", max_length=2000)
    second_reading: bool = pydantic.Field(False, description="Ask another reader for one")


@router.get("/api/visits")
def listed(
    request: Request,
    response: Response,
    viewer: guards.Viewer,
    clinic: guards.Clinic,
    wanted: guards.Filter,
    patient: Annotated[str | None, Query(description="A whole id, in place of the filters")] = None,
    withdrawn: Annotated[bool, Query(description="List those without a photograph")] = False,
    before: guards.Before = visits.LAST_ID,
    limit: guards.Limit = 100,
) -> list[rows.Row]:
    """Lists the latest first. If there are more, the header `Link` leads to the next page."""
    with clinic.store.reading() as db:
        if patient is None:
            found = lists.latest(db, limit + 1, before, wanted, withdrawn)
        else:
            found = lists.of_patient(db, patient, limit + 1, before, with_withdrawn=withdrawn)
    if len(found) > limit:
        following = request.url.include_query_params(before=found[limit - 1].id)
        response.headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
    return [rows.of_visit(viewer.sees(visit)) for visit in found[:limit]]


@router.get("/api/queue")
def queue(
    viewer: guards.Viewer, clinic: guards.Clinic, wanted: guards.Filter, limit: guards.Limit = 100
) -> list[rows.Row]:
    """Returns the visits that wait for a reader, the most urgent first."""
    with clinic.store.reading() as db:
        return [rows.of_visit(viewer.sees(visit)) for visit in lists.queue(db, limit, 0, wanted)]


@router.get("/api/visits/{number}")
def one(viewer: guards.Viewer, clinic: guards.Clinic, number: guards.Number) -> rows.Row:
    """Returns the visit with its photographs, every reading, and who did what."""
    with clinic.store.reading() as db:
        visit = viewer.sees(visits.get(db, number))
        stored = [
            rows.of_photograph(photograph, visit, viewer.sees_grader(visit))
            for photograph in photographs.of_visits(db, [number], with_withdrawn=True)
        ]
        signed = [] if viewer.is_blind(visit) else readings.of_visit(db, number)
        return rows.of_visit(visit) | {
            "photographs": [row for row in stored if not row["is_withdrawn"]],
            "withdrawn": [row for row in stored if row["is_withdrawn"]],
            "readings": [rows.of_verdict(reading.verdict) for reading in signed],
            "history": list(map(rows.of_event, log.of_visit(db, number))),
            "unsent": outbox.fault(db, number),
        }


@router.post("/api/visits/{number}/readings")
def sign(
    viewer: guards.Viewer, clinic: guards.Clinic, number: guards.Number, reading: Reading
) -> rows.Row:
    """Signs a visit. The status is 409 if it has changed since that `version`."""
    findings = review.Findings(
        version=reading.version,
        eyes={eyes.LEFT: reading.left.finding(), eyes.RIGHT: reading.right.finding()},
        note=reading.note.strip(),
        wants_second=reading.second_reading,
    )
    with clinic.store.writing() as db:
        review.sign(db, clinic, viewer.account.name, number, findings)
        return rows.of_visit(visits.get(db, number))


@router.post("/api/visits/{number}/second-reading")
def ask_for_second(viewer: guards.Viewer, clinic: guards.Clinic, number: guards.Number) -> rows.Row:
    """Puts a signed visit back into the queue, for another reader."""
    with clinic.store.writing() as db:
        review.ask_for_second(db, clinic, viewer.account.name, number)
        return rows.of_visit(viewer.sees(visits.get(db, number)))


@router.delete("/api/visits/{number}/second-reading", status_code=204)
def cancel_second(account: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> None:
    """Takes that request back. The first reader or an administrator may."""
    with clinic.store.writing() as db:
        review.cancel_second(db, clinic, account, number)


@router.put("/api/visits/{number}/lock", status_code=204, include_in_schema=False)
def lock(request: Request, account: guards.Reader, number: guards.Number) -> None:
    request.app.state.locks.take(account.name, number)


@router.delete("/api/visits/{number}/lock", status_code=204, include_in_schema=False)
def unlock(request: Request, account: guards.Reader, number: guards.Number) -> None:
    request.app.state.locks.release(account.name, number)


@router.get("/api/visits/{number}/fhir")
def as_fhir(viewer: guards.Viewer, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns a FHIR R4 Bundle, with the DiagnosticReport and its Observations."""
    with clinic.store.reading() as db:
        bundle = fhir.bundle(viewer.require_result(visits.get(db, number)))
    return responses.JSONResponse(bundle, media_type=fhir.MEDIA_TYPE)


@router.get("/api/visits/{number}/dicom", response_class=Response)
def as_dicom(viewer: guards.Viewer, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns a DICOM structured report."""
    with clinic.store.reading() as db:
        visit = viewer.require_result(visits.get(db, number))
        report = structured_report.of(db, clinic.store, visit)
    headers = {"Content-Disposition": f'attachment; filename="visit-{number}.dcm"'}
    return Response(
        structured_report.as_file(report), headers=headers, media_type="application/dicom"
    )
