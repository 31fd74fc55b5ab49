"""The pages. They show what the server has rendered, and change things through the API."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response, responses

from drjax.calibration import assessment, dust_survey
from drjax.screening import lesion_overlays
from drjax.service import (
    accounts,
    adjustments,
    arrivals,
    audit,
    backlog,
    calibration,
    chairside,
    codes,
    judging,
    log,
    photographs,
    review,
    visits,
)
from drjax.service.web import api_administration, guards, rendering

router = APIRouter(include_in_schema=False)
_ROWS, _NUM_EARLIER = 50, 5


@router.get("/")
def home(account: guards.Anyone) -> Response:
    return responses.RedirectResponse("/queue" if account.may(accounts.READER) else "/chair", 303)


@router.get("/chair")
def chair(request: Request, _: guards.Photographer, clinic: guards.Clinic) -> Response:
    with clinic.store.reading() as db:
        values = {"cameras": audit.cameras(db), "encounters": chairside.recent(db)}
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
    return rendering.page(request, "encounters.html", encounters=found)


@router.get("/queue")
def queue(
    request: Request,
    account: guards.Reader,
    clinic: guards.Clinic,
    show: Literal["unread", "incomplete"] = "unread",
    skip: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    with clinic.store.reading() as db:
        found = review.queue(db, _ROWS + 1, skip, incomplete=show == "incomplete")
    following = f"?show={show}&skip={skip + _ROWS}"
    return _list(request, account, found, show, following)


@router.get("/visits")
def search(
    request: Request,
    account: guards.Reader,
    clinic: guards.Clinic,
    patient: str = "",
    before: guards.Before = visits.LAST_ID,
) -> Response:
    with clinic.store.reading() as db:
        found = visits.latest(db, _ROWS + 1, before, patient or None)
    following = request.url.include_query_params(before=found[:_ROWS][-1].id if found else 1)
    return _list(request, account, found, "all", f"?{following.query}")


@router.get("/next")
def next_visit(request: Request, account: guards.Reader, clinic: guards.Clinic) -> Response:
    with clinic.store.reading() as db:
        number = review.next_for(db, request.app.state.locks, account.name)
    return responses.RedirectResponse(f"/visits/{number}" if number else "/queue", 303)


@router.get("/visits/{number}")
def reading(
    request: Request, account: guards.Reader, clinic: guards.Clinic, number: guards.Number
) -> Response:
    with clinic.store.reading() as db:
        visit = visits.get(db, number)
        namesakes = visits.latest(db, _NUM_EARLIER + 1, patient=visit.patient)
        others = [other for other in namesakes if other.patient and other.id != number]
        own = photographs.of_visits(db, [number])
        values = {
            "photographs": own,
            "copied": judging.with_copies(db, own),
            "gradable": review.gradable_sides([photograph.result for photograph in own]),
            "others": [(other, photographs.of_visits(db, [other.id])) for other in others],
            "readings": visits.readings(db, number),
            "history": log.of_visit(db, number),
            "needs_another": review.needs_another(db, visit, account.name),
            "colleague": request.app.state.locks.of_others(account.name).get(number),
            "lesions": lesion_overlays.legend(clinic.metadata.lesions),
        }
    request.app.state.locks.take(account.name, number)
    return rendering.page(request, "reading.html", visit=visit, **values)


@router.get("/visits/{number}/report")
def printable(
    request: Request, _: guards.Reader, clinic: guards.Clinic, number: guards.Number
) -> Response:
    with clinic.store.reading() as db:
        visit, own = visits.get(db, number), photographs.of_visits(db, [number])
    outcome = codes.of_outcome(visit.standing).meaning
    return rendering.page(request, "printable.html", visit=visit, photographs=own, outcome=outcome)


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
        everyone, events = accounts.listed(db), log.latest(db, before, _ROWS // 2)
    work = api_administration.status(account, clinic)
    values = {"everyone": everyone, "events": events, "work": work, "clinic": clinic}
    return rendering.page(request, "administration.html", 200, **values)


def _list(
    request: Request, account: accounts.Account, found: list[visits.Visit], tab: str, following: str
) -> Response:
    """`found` has one visit more than is shown, if there is a `following` page."""
    with request.app.state.clinic.store.reading() as db:
        counts = {"unread": review.length(db), "incomplete": review.length(db, incomplete=True)}
    return rendering.page(
        request,
        "list.html",
        found=found[:_ROWS],
        following=following if len(found) > _ROWS else "",
        tab=tab,
        counts={
            name: f"{n:,}+" if n == review.MAX_COUNTED else f"{n:,}" for name, n in counts.items()
        },
        searched=request.query_params.get("patient", ""),
        locks=request.app.state.locks.of_others(account.name),
    )
