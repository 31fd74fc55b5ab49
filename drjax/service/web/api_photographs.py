"""The calls by which photographs come, are shown, and are withdrawn."""

import asyncio
import contextlib
from typing import Annotated, Any

import pydantic
from fastapi import APIRouter, Query, Request, Response, concurrency, exceptions
from starlette import datastructures

from drjax.screening import results
from drjax.service import (
    accounts,
    arrivals,
    chairside,
    erasure,
    originals,
    photographs,
    pictures,
    refusals,
    store,
    visits,
)
from drjax.service.photographs import Photograph
from drjax.service.web import guards, rows, shield

router = APIRouter(tags=["photographs"])
_WAIT_SECONDS = 60
_MAX_FIELDS = 16


class Fields(pydantic.BaseModel):
    """A DICOM file's tags stand in for those that are left out."""

    model_config = pydantic.ConfigDict(str_strip_whitespace=True)
    patient: str = ""
    visit: str = pydantic.Field("", description="Its day, or any name")
    eye: str = pydantic.Field("", description="left or right")
    camera: str = ""
    only_eye: bool = pydantic.Field(False, description="The other eye cannot be photographed")


def _described_form() -> dict[str, Any]:
    schema = Fields.model_json_schema()
    schema["required"] = ["file"]
    schema["properties"]["file"] = {"type": "string", "format": "binary"}
    return {"requestBody": {"content": {"multipart/form-data": {"schema": schema}}}}


@router.post(shield.UPLOAD, max_body_size=shield.MAX_UPLOAD_BYTES, openapi_extra=_described_form())
async def upload(
    request: Request,
    response: Response,
    account: guards.Photographer,
    clinic: guards.Clinic,
    wait: Annotated[bool, Query(description="Whether to wait for the result")] = True,
) -> rows.Row:
    """Stores a photograph and gives its row. The status is 202 if it is not graded yet."""
    content, name, fields = await _form(request)  # Only now, so that no stranger's file is read.

    def take() -> int:
        arrival = arrivals.of_form(content, name, arrivals.Form(**fields.model_dump()))
        is_from_a_page = accounts.SESSION in request.session
        return arrivals.take(
            clinic, arrival, account.name, is_awaited=wait, is_chairside=is_from_a_page
        )

    number = await concurrency.run_in_threadpool(take)
    if wait:
        graded = await concurrency.run_in_threadpool(request.app.state.grader.when_graded, number)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(graded), _WAIT_SECONDS)
    row = await concurrency.run_in_threadpool(_row, clinic, number)
    response.status_code = 202 if row["status"] == results.WAITING else 200
    return row


@router.get("/api/photographs/{number}")
def one(_: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> rows.Row:
    return _row(clinic, number)


@router.delete("/api/photographs/{number}", status_code=204)
def withdraw(account: guards.Anyone, clinic: guards.Clinic, number: guards.Number) -> None:
    """Deletes a photograph that was filed wrongly, unless a signature rests on it."""
    _allowed(clinic, account, number)
    erasure.withdraw(
        clinic, account.name, number, may_remove_a_referral=account.may(accounts.READER)
    )


@router.get("/api/photographs/{number}/thumbnail", response_class=Response)
def thumbnail(account: guards.Anyone, clinic: guards.Clinic, number: guards.Number) -> Response:
    path = originals.path(clinic.store, _allowed(clinic, account, number).file)
    return Response(pictures.thumbnail(path), media_type="image/jpeg")


@router.get("/api/photographs/{number}/picture", response_class=Response)
def picture(account: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns the picture at full size, as JPEG or PNG."""
    path = originals.path(clinic.store, _allowed(clinic, account, number).file)
    content, media_type = pictures.full_size(path)
    return Response(content, media_type=media_type)


@router.get("/api/photographs/{number}/marks", response_class=Response)
def overlay(_: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns the outlines of what the model took for lesions, to lay over the picture."""
    with clinic.store.reading() as db:
        path = originals.path(clinic.store, photographs.get(db, number).file)
        return Response(pictures.overlay(db, number, path), media_type="image/png")


@router.get("/api/photographs/{number}/specks")
def specks(_: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> list[rows.Row]:
    """Lists the dust that was removed before grading. Lengths are shares of the picture's width."""
    with clinic.store.reading() as db:
        return [speck._asdict() for speck in photographs.specks(db, number)]


async def _form(request: Request) -> tuple[bytes, str, Fields]:
    with store.needing_room():
        async with request.form(max_files=1, max_fields=_MAX_FIELDS) as form:
            file = form.get("file")
            if not isinstance(file, datastructures.UploadFile):
                raise refusals.Refusal("send a multipart form, with the photograph as `file`")
            if len(form.multi_items()) > len(form):
                raise refusals.Refusal("the form has a field twice; send one photograph at a time")
            try:
                fields = Fields.model_validate(dict(form))
            except pydantic.ValidationError as error:
                raise exceptions.RequestValidationError(error.errors()) from error
            return await file.read(), file.filename or "", fields


def _row(clinic: guards.Clinic, number: int) -> rows.Row:
    with clinic.store.reading() as db:
        photograph = photographs.get(db, number)
        return rows.of_photograph(photograph, visits.get(db, photograph.visit))


def _allowed(clinic: guards.Clinic, account: accounts.Account, number: int) -> Photograph:
    with clinic.store.reading() as db:
        photograph = photographs.get(db, number)
    if not account.may(accounts.READER) and not chairside.is_recent(photograph):
        raise refusals.Forbidden("a photographer sees only the last day's photographs")
    return photograph
