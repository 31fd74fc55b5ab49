"""The pages of the photographer and the administrator. They change things through the API."""

import time

from fastapi import APIRouter, Request, Response, responses

from drjax.calibration import assessment, dust_survey
from drjax.service import (
    accounts,
    adjustments,
    arrivals,
    audit,
    backlog,
    calibration,
    chairside,
    log,
    visits,
)
from drjax.service.web import api_administration, guards, rendering

router = APIRouter(include_in_schema=False)
_NUM_EVENTS = 25


@router.get("/")
def home(account: guards.Anyone) -> Response:
    return responses.RedirectResponse("/queue" if account.may(accounts.READER) else "/chair", 303)


@router.get("/chair")
def chair(request: Request, _: guards.Photographer, clinic: guards.Clinic) -> Response:
    with clinic.store.reading() as db:
        values = {"cameras": visits.cameras(db), "encounters": chairside.recent(db), "named": ""}
    today, limit = time.strftime("%Y-%m-%d"), arrivals.MAX_BYTES
    return rendering.page(request, "chair.html", 200, today=today, max_bytes=limit, **values)


@router.get("/chair/encounters")
def encounters(
    request: Request, _: guards.Photographer, clinic: guards.Clinic, patient: str = ""
) -> Response:
    """Returns the part that the page keeps asking for. A named patient's photographs go first."""
    with clinic.store.reading() as db:
        found = chairside.recent(db, patient)
    for visit in (encounter.visit for encounter in found if patient and encounter.visit.waiting):
        with clinic.store.writing() as db:
            backlog.hurry(db, visit.id)
    return rendering.page(request, "encounters.html", encounters=found, named=patient)


@router.get("/audit")
def figures(
    request: Request,
    _: guards.Reader,
    clinic: guards.Clinic,
    until: api_administration.Until = audit.LAST,
) -> Response:
    return rendering.page(request, "audit.html", rows=audit.shown(clinic, until), until=until)


@router.get("/cameras")
def cameras(request: Request, account: guards.Administrator, clinic: guards.Clinic) -> Response:
    return rendering.page(
        request,
        "cameras.html",
        cameras=api_administration.cameras(account, clinic),
        titles=assessment.TITLES,
        adjustments=adjustments,
        unnamed=arrivals.UNNAMED,
        min_for_anchoring=calibration.MIN_FOR_ANCHORING,
        min_for_dust=dust_survey.MIN_PHOTOGRAPHS,
    )


@router.get("/administration")
def administration(
    request: Request,
    account: guards.Administrator,
    clinic: guards.Clinic,
    before: guards.Before = visits.LAST_ID,
) -> Response:
    with clinic.store.reading() as db:
        everyone, events = accounts.listed(db), log.latest(db, before, _NUM_EVENTS)
    work = api_administration.status(account, clinic)
    values = {"everyone": everyone, "events": events, "work": work, "clinic": clinic}
    return rendering.page(request, "administration.html", 200, **values)
