"""The readers' pages: the lists of visits, one visit, and its printed report."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response, responses

from drjax.screening import lesion_overlays
from drjax.service import (
    codes,
    follow_ups,
    judging,
    lists,
    log,
    originals,
    outbox,
    photographs,
    readings,
    review,
    visits,
)
from drjax.service.store import Db
from drjax.service.viewing import Viewer
from drjax.service.visits import Visit
from drjax.service.web import api_follow_ups, guards, rendering

router = APIRouter(include_in_schema=False)
_ROWS, _NUM_EARLIER = 50, 5
_Signed = Annotated[int, Query(ge=0, le=visits.LAST_ID)]  # The visit that she has just signed


@router.get("/queue")
def queue(
    request: Request,
    viewer: guards.Viewer,
    clinic: guards.Clinic,
    wanted: guards.Filter,
    skip: guards.Skip = 0,
    signed: _Signed = 0,
) -> Response:
    with clinic.store.reading() as db:
        found = [viewer.sees(visit) for visit in lists.queue(db, _ROWS + 1, skip, wanted)]
        values = _of_list(request, db, wanted, found, skip=skip + _ROWS)
        values["signed"] = _just_signed(db, viewer, signed)
    locks = request.app.state.locks.of_others(viewer.account.name)
    return rendering.page(request, "list.html", tab="queue", locks=locks, **values)


@router.get("/visits")
def search(
    request: Request,
    viewer: guards.Viewer,
    clinic: guards.Clinic,
    wanted: guards.Filter,
    withdrawn: bool = False,
    before: guards.Before = visits.LAST_ID,
) -> Response:
    with clinic.store.reading() as db:
        found = list(map(viewer.sees, lists.latest(db, _ROWS + 1, before, wanted, withdrawn)))
        values = _of_list(request, db, wanted, found, before=found[:_ROWS][-1].id if found else 1)
    locks = request.app.state.locks.of_others(viewer.account.name)
    values |= {"locks": locks, "withdrawn": withdrawn}
    return rendering.page(request, "list.html", tab="visits", **values)


@router.get("/follow-ups/{kind}")
def to_follow_up(
    request: Request,
    viewer: guards.Viewer,
    clinic: guards.Clinic,
    kind: api_follow_ups.Kind,
    wanted: guards.Filter,
    status: api_follow_ups.Status = "open",
    skip: guards.Skip = 0,
) -> Response:
    with clinic.store.reading() as db:
        found = follow_ups.listed(db, kind, status, wanted, _ROWS + 1, skip)
        found = [follow_up._replace(visit=viewer.sees(follow_up.visit)) for follow_up in found]
        values = _of_list(request, db, wanted, found, skip=skip + _ROWS)
    values |= {"tab": kind, "wanted_status": status, "follow_ups": follow_ups}
    return rendering.page(request, "follow_ups.html", 200, **values)


@router.get("/next")
def next_visit(
    request: Request, account: guards.Reader, clinic: guards.Clinic, signed: _Signed = 0
) -> Response:
    with clinic.store.reading() as db:
        number = review.next_for(db, request.app.state.locks, account.name)
    path = f"/visits/{number}" if number else "/queue"
    return responses.RedirectResponse(f"{path}?signed={signed}" if signed else path, 303)


@router.get("/visits/{number}")
def reading(
    request: Request,
    viewer: guards.Viewer,
    clinic: guards.Clinic,
    number: guards.Number,
    signed: _Signed = 0,
) -> Response:
    reader, locks = viewer.account.name, request.app.state.locks
    with clinic.store.reading() as db:
        visit = viewer.sees(visits.get(db, number))
        stored = photographs.of_visits(db, [number], with_withdrawn=True)
        own = [photograph for photograph in stored if not photograph.is_withdrawn]
        earlier = [] if viewer.is_blind(visit) else readings.of_visit(db, number)
        pictures = readings.pictures(own)
        read = {picture.key for reading in earlier for picture in reading.pictures}
        values = {
            "shots": [
                {"photograph": one, "eye": picture.eye, "is_new": read and picture.key not in read}
                for one, picture in zip(own, pictures, strict=True)
            ],
            "stored": stored,
            "lost": [one.id for one in own if originals.is_lost(clinic.store, one)],
            "copied": judging.with_copies(db, own),
            "gradable": review.gradable_sides(own),
            "others": _other_visits(db, viewer, visit),
            "readings": [reading.verdict for reading in earlier],
            "history": log.of_visit(db, number),
            "unsent": outbox.fault(db, number),
            "signed": _just_signed(db, viewer, signed),
            "viewer": viewer,
            "needs_another": review.needs_another(visit, reader),
            "colleague": locks.of_others(reader).get(number),
            "lesions": lesion_overlays.legend(clinic.metadata.lesions),
        }
    locks.take(reader, number)
    return rendering.page(request, "reading.html", visit=visit, **values)


@router.get("/visits/{number}/report")
def printable(
    request: Request, viewer: guards.Viewer, clinic: guards.Clinic, number: guards.Number
) -> Response:
    with clinic.store.reading() as db:
        visit = viewer.require_result(visits.get(db, number))
        own = photographs.of_visits(db, [number])
    outcome = codes.of_outcome(visit).meaning
    return rendering.page(request, "printable.html", visit=visit, photographs=own, outcome=outcome)


def _other_visits(
    db: Db, viewer: Viewer, visit: Visit
) -> list[tuple[Visit, list[photographs.Photograph]]]:
    """Returns those under the same id: her own first, and among them the nearest earlier one."""
    others = [other for other in visits.with_id(db, visit.patient) if not other.is_withdrawn]
    others.sort(key=lambda one: (one.scope == visit.scope, one.day <= visit.day, one.day, one.id))
    shown = [other for other in reversed(others) if other.id != visit.id][:_NUM_EARLIER]
    return [(viewer.sees(other), photographs.of_visits(db, [other.id])) for other in shown]


def _just_signed(db: Db, viewer: Viewer, number: int) -> Visit | None:
    found = visits.numbered(db, [number])
    return next((visit for visit in found if viewer.account.name in visit.review.readers), None)


def _of_list(
    request: Request, db: Db, wanted: lists.Filter, found: Sequence[object], **following: int
) -> dict[str, Any]:
    """`found` has one row more than is shown, if there is a `following` page."""
    counts = {kind: follow_ups.length(db, kind) for kind in follow_ups.KINDS}
    counts["queue"] = lists.queue_length(db)
    query = request.url.include_query_params(**following).query
    return {
        "found": found[:_ROWS],
        "following": f"?{query}" if len(found) > _ROWS else "",
        "counts": {
            tab: f"{n:,}{'+' if n == lists.MAX_COUNTED else ''}" for tab, n in counts.items()
        },
        "wanted": wanted,
        "signed": None,
        "cameras": visits.cameras(db),
    }
