"""The calls that list visits, sign them, and give their reports."""

import io
from typing import Annotated, Literal

import pydantic
from fastapi import APIRouter, Query, Request, Response, responses

from drjax import records
from drjax.identity import eyes
from drjax.service import fhir, log, photographs, review, structured_report, verdicts, visits
from drjax.service.web import guards, rows

router = APIRouter(tags=["visits"])
_Limit = Annotated[int, Query(ge=1, le=1000)]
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
    _: guards.Reader,
    clinic: guards.Clinic,
    patient: str | None = None,
    before: guards.Before = visits.LAST_ID,
    limit: _Limit = 100,
) -> list[rows.Row]:
    """Lists the latest first. If there are more, the header `Link` leads to the next page."""
    with clinic.store.reading() as db:
        found = visits.latest(db, limit + 1, before, patient)
    if len(found) > limit:
        following = request.url.include_query_params(before=found[limit - 1].id)
        response.headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
    return list(map(rows.of_visit, found[:limit]))


@router.get("/api/queue")
def queue(_: guards.Reader, clinic: guards.Clinic, limit: _Limit = 100) -> list[rows.Row]:
    """Returns the visits that wait for a reader, the most urgent first."""
    with clinic.store.reading() as db:
        return list(map(rows.of_visit, review.queue(db, limit)))


@router.get("/api/visits/{number}")
def one(_: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> rows.Row:
    """Returns the visit with its photographs, every reading, and who did what."""
    with clinic.store.reading() as db:
        visit = visits.get(db, number)
        return rows.of_visit(visit) | {
            "photographs": [
                rows.of_photograph(photograph, visit)
                for photograph in photographs.of_visits(db, [number])
            ],
            "readings": list(map(rows.of_verdict, visits.readings(db, number))),
            "history": list(map(rows.of_event, log.of_visit(db, number))),
        }


@router.post("/api/visits/{number}/readings")
def sign(
    reader: guards.Reader, clinic: guards.Clinic, number: guards.Number, reading: Reading
) -> rows.Row:
    """Signs a visit. The status is 409 if it has changed since that `version`."""
    by_side = {eyes.LEFT: reading.left.finding(), eyes.RIGHT: reading.right.finding()}
    with clinic.store.writing() as db:
        seen = number, reading.version
        review.sign(db, clinic, reader.name, seen, by_side, reading.note.strip())
        if reading.second_reading and visits.get(db, number).is_signed:
            review.ask_for_second(db, clinic, reader.name, number)
        return rows.of_visit(visits.get(db, number))


@router.post("/api/visits/{number}/second-reading")
def ask_for_second(reader: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> rows.Row:
    """Puts a signed visit back into the queue, for another reader."""
    with clinic.store.writing() as db:
        review.ask_for_second(db, clinic, reader.name, number)
        return rows.of_visit(visits.get(db, number))


@router.get("/api/visits/{number}/fhir")
def as_fhir(_: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns a FHIR R4 Bundle, with the DiagnosticReport and its Observations."""
    with clinic.store.reading() as db:
        bundle = fhir.bundle(visits.get(db, number), len(visits.readings(db, number)) > 1)
    return responses.JSONResponse(bundle, media_type=fhir.MEDIA_TYPE)


@router.get("/api/visits/{number}/dicom", response_class=Response)
def as_dicom(_: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns a DICOM structured report."""
    with clinic.store.reading() as db:
        report = structured_report.of(db, clinic.store, visits.get(db, number))
    report.save_as(file := io.BytesIO(), enforce_file_format=True)
    headers = {"Content-Disposition": f'attachment; filename="visit-{number}.dcm"'}
    return Response(file.getvalue(), headers=headers, media_type="application/dicom")
