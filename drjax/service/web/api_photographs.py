"""The calls by which photographs come, and are shown."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

import pydantic
from fastapi import APIRouter, Query, Request, Response, concurrency, exceptions
from starlette import datastructures

from drjax.screening import results
from drjax.service import (
    accounts,
    arrivals,
    corrections,
    originals,
    photographs,
    pictures,
    refusals,
    store,
    viewing,
)
from drjax.service.web import guards, rows, shield

router = APIRouter(tags=["photographs"])
_WAIT_SECONDS = 60
_MAX_FIELDS = 16
MAX_ARRIVING, _MAX_DECODING = 100, 3


class Uploads:
    """Bounds the memory of uploads. Only one that is being decoded is whole in memory."""

    def __init__(self) -> None:
        self.arriving = asyncio.Semaphore(MAX_ARRIVING)
        self.decoding = asyncio.Semaphore(_MAX_DECODING)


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
    viewer = viewing.Viewer(account, is_program=accounts.SESSION not in request.session)

    def take(file: datastructures.UploadFile, fields: Fields) -> int:
        form = arrivals.Form(**fields.model_dump())
        arrival = arrivals.of_form(file.file.read(), file.filename or "", form)
        return arrivals.take(
            clinic, arrival, account.name, is_awaited=wait, is_chairside=not viewer.is_program
        )

    # The form is read only now, so that no stranger's file is. It waits on disk for its turn.
    async with _form(request) as (file, fields), request.app.state.uploads.decoding:
        number = await concurrency.run_in_threadpool(take, file, fields)
    if wait:
        graded = await concurrency.run_in_threadpool(request.app.state.grader.when_graded, number)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(graded), _WAIT_SECONDS)
    row = await concurrency.run_in_threadpool(one, viewer, clinic, number)
    response.status_code = 202 if row["status"] == results.WAITING else 200
    return row


@router.get("/api/photographs/{number}")
def one(viewer: guards.Viewer, clinic: guards.Clinic, number: guards.Number) -> rows.Row:
    with clinic.store.reading() as db:
        return rows.of_stored(db, viewer, number)


@router.get("/api/photographs/{number}/thumbnail", response_class=Response)
def thumbnail(account: guards.Anyone, clinic: guards.Clinic, number: guards.Number) -> Response:
    return Response(pictures.thumbnail(_path(clinic, account, number)), media_type="image/jpeg")


@router.get("/api/photographs/{number}/picture", response_class=Response)
def picture(account: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns the picture at full size, as JPEG or PNG."""
    content, media_type = pictures.full_size(_path(clinic, account, number))
    return Response(content, media_type=media_type)


@router.get("/api/photographs/{number}/marks", response_class=Response)
def overlay(account: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> Response:
    """Returns the outlines of what the model took for lesions, to lay over the picture."""
    path = _path(clinic, account, number)
    with clinic.store.reading() as db:
        return Response(pictures.overlay(db, number, path), media_type="image/png")


@router.get("/api/photographs/{number}/specks")
def specks(_: guards.Reader, clinic: guards.Clinic, number: guards.Number) -> list[rows.Row]:
    """Lists the dust that was removed before grading. Lengths are shares of the picture's width."""
    with clinic.store.reading() as db:
        return [speck._asdict() for speck in photographs.specks(db, number)]


@contextlib.asynccontextmanager
async def _form(request: Request) -> AsyncIterator[tuple[datastructures.UploadFile, Fields]]:
    arriving = request.app.state.uploads.arriving
    if arriving.locked():
        raise refusals.TooOften("too many photographs are arriving at once; try again in a moment")
    with store.needing_room():
        async with arriving, request.form(max_files=1, max_fields=_MAX_FIELDS) as form:
            file = form.get("file")
            if not isinstance(file, datastructures.UploadFile):
                raise refusals.Refusal("send a multipart form, with the photograph as `file`")
            if len(form.multi_items()) > len(form):
                raise refusals.Refusal("the form has a field twice; send one photograph at a time")
            try:
                fields = Fields.model_validate(dict(form))
            except pydantic.ValidationError as error:
                raise exceptions.RequestValidationError(error.errors()) from error
            yield file, fields


def _path(clinic: guards.Clinic, account: accounts.Account, number: int) -> Path:
    with clinic.store.reading() as db:
        photograph = photographs.get(db, number)
    corrections.require_access(account, photograph)
    return originals.require(clinic.store, photograph)
