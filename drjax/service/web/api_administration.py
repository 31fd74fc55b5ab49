"""The calls for erasure, the audit, calibration, accounts and the log."""

from typing import Annotated, Any, Literal

import pydantic
from fastapi import APIRouter, Query, Request, Response, responses

from drjax.service import (
    accounts,
    adjustments,
    audit,
    backlog,
    calibration,
    dust_maps,
    erasure,
    labels,
    log,
    originals,
    outbox,
    refusals,
    visits,
)
from drjax.service.web import guards, rows

router = APIRouter(tags=["administration"])
Until = Annotated[str, Query(pattern=r"^\d{4}-\d\d$", description="The last month to give")]
_NUM_LISTED = 100


class Proposal(pydantic.BaseModel, extra="forbid"):
    camera: str
    sensitivity: float = pydantic.Field(0.9, ge=0.5, lt=1)


class Role(pydantic.BaseModel, extra="forbid", str_strip_whitespace=True):
    role: Literal["photographer", "reader", "administrator"]


class Newcomer(Role):
    name: str


@router.delete("/api/patients/{patient:path}")
def erase(
    response: Response,
    account: guards.Administrator,
    clinic: guards.Clinic,
    patient: str,
    scope: Annotated[list[str] | None, Query(description="If two people have the id")] = None,
    visit: Annotated[list[int] | None, Query(description="Erase only these of its visits")] = None,
) -> rows.Row:
    """Erases a patient for good. `look_at` lists other visits that may hold a picture of hers.

    The status is 202 if traces stay in the database's file until it can be rewritten.
    """
    erased = erasure.erase(clinic, account.name, erasure.Choice(patient, scope or (), visit or ()))
    response.status_code = 200 if erased.is_scrubbed else 202
    return {"visits": erased.visits, "photographs": erased.photographs, "look_at": erased.look_at}


@router.get("/api/audit")
def figures(_: guards.Reader, clinic: guards.Clinic, until: Until = audit.LAST) -> list[rows.Row]:
    """Returns each camera's figures for twelve months. Shares come with their 95% intervals."""
    return [row for row in audit.shown(clinic, until) if row["month"] and row["camera"]]


@router.get("/api/audit/totals")
def totals(_: guards.Reader, clinic: guards.Clinic, until: Until = audit.LAST) -> list[rows.Row]:
    """Returns the same over all months or all cameras, for which `month` or `camera` is empty."""
    return [row for row in audit.shown(clinic, until) if not (row["month"] and row["camera"])]


@router.get("/api/labels", response_class=Response)
def export(
    account: guards.Administrator, clinic: guards.Clinic, camera: str | None = None
) -> Response:
    """Returns a zip file of the signed photographs, their labels, and the grader's own grades."""
    with clinic.store.reading() as db:
        found = labels.of_camera(db, camera)
    if not found.all:
        raise refusals.NotFound("no visit has been signed, so there are no labels")
    for label in found.all:
        originals.require(clinic.store, label.photograph)
    with clinic.store.writing() as db:
        log.record(db, account.name, f"exported {len(found.all)} photographs with their labels")
    headers = {"Content-Disposition": 'attachment; filename="drjax-labels.zip"'}
    content = labels.archive(clinic.store, found)
    return responses.StreamingResponse(content, headers=headers, media_type="application/zip")


@router.get("/api/cameras")
def cameras(_: guards.Administrator, clinic: guards.Clinic) -> list[rows.Row]:
    """Lists each camera with its dust, and its adjustments of the model, the latest first."""
    found = []
    with clinic.store.reading() as db:
        for name in visits.cameras(db):
            in_force = adjustments.in_force(db, clinic.metadata, name)
            own = adjustments.of_camera(db, clinic.metadata, name)
            removes_dust = in_force.allows_dust_removal(clinic.metadata)
            condition = dust_maps.condition(db, name, removes_dust)
            found.append(
                {
                    "camera": name,
                    "in_force": in_force.id,
                    "adjustments": [adjustment.as_json() for adjustment in own],
                    "dust": condition and rows.of_dust(condition, removes_dust),
                }
            )
    return found


@router.post("/api/adjustments")
def propose(
    request: Request, account: guards.Administrator, clinic: guards.Clinic, wish: Proposal
) -> rows.Row:
    """Fits a calibration to a camera's signed grades. It has no effect until it is accepted."""
    engine = request.app.state.grader.engine
    proposal = calibration.propose(clinic, engine, account.name, wish.camera, wish.sensitivity)
    return {"id": proposal.id, "effect": proposal.effect}


@router.post("/api/adjustments/{number}/accept", status_code=204)
def accept(account: guards.Administrator, clinic: guards.Clinic, number: guards.Number) -> None:
    with clinic.store.writing() as db:
        adjustments.accept(db, clinic.metadata, account.name, number)


@router.post("/api/adjustments/{number}/undo", status_code=204)
def undo(account: guards.Administrator, clinic: guards.Clinic, number: guards.Number) -> None:
    with clinic.store.writing() as db:
        adjustments.undo(db, clinic.metadata, account.name, number)


@router.get("/api/accounts")
def everyone(_: guards.Administrator, clinic: guards.Clinic) -> list[rows.Row]:
    with clinic.store.reading() as db:
        return accounts.listed(db)


@router.post("/api/invitations")
def invite(
    account: guards.Administrator,
    clinic: guards.Clinic,
    invited: Newcomer,
    new: Annotated[bool, Query(description="Refuse a name that has an account")] = False,
) -> dict[str, str]:
    """Gives the path at which a person chooses a password. Any that she had ends at once."""
    with clinic.store.writing() as db:
        secret = accounts.invite(db, account.name, invited.name, invited.role, must_be_new=new)
    return {"path": f"/welcome/{secret}"}


@router.post("/api/accounts/{number}/reset")
def reset(
    account: guards.Administrator, clinic: guards.Clinic, number: guards.Number
) -> dict[str, str]:
    """Ends her password, and gives the path at which she chooses another. Her role stays."""
    with clinic.store.writing() as db:
        return {"path": f"/welcome/{accounts.reset(db, account.name, number)}"}


@router.patch("/api/accounts/{number}", status_code=204)
def set_role(
    account: guards.Administrator, clinic: guards.Clinic, number: guards.Number, new: Role
) -> None:
    with clinic.store.writing() as db:
        accounts.set_role(db, account.name, number, new.role)


@router.post("/api/tokens")
def token(account: guards.Administrator, clinic: guards.Clinic, new: Newcomer) -> dict[str, str]:
    """Makes a token for a program. It is shown only now."""
    with clinic.store.writing() as db:
        return {"token": accounts.make_token(db, account.name, new.role, new.name)}


@router.delete("/api/accounts/{number}", status_code=204)
def revoke(account: guards.Administrator, clinic: guards.Clinic, number: guards.Number) -> None:
    """Ends its password, sessions and token."""
    with clinic.store.writing() as db:
        accounts.revoke(db, account.name, number)


@router.get("/api/log")
def events(
    _: guards.Administrator, clinic: guards.Clinic, before: guards.Before = visits.LAST_ID
) -> list[rows.Row]:
    """Who did what: the latest hundred events."""
    with clinic.store.reading() as db:
        return list(map(rows.of_event, log.latest(db, before, _NUM_LISTED)))


@router.get("/api/status")
def status(_: guards.Administrator, clinic: guards.Clinic) -> dict[str, Any]:
    """Tells a monitor the work that waits, and the room that is left."""
    with clinic.store.reading() as db:
        return {
            "model": clinic.metadata.digest[:12],
            "ungraded": backlog.size(db),
            "unsent": outbox.size(db),
            "is_erasing": bool(erasure.is_unscrubbed(db)),
            "failing": [dict(row) for row in outbox.failing(db, _NUM_LISTED)],
            "free_bytes": clinic.store.free_bytes(),
        }


@router.post("/api/outbox/retry", status_code=204)
def retry(_: guards.Administrator, clinic: guards.Clinic) -> None:
    """Tries the reports that the archive has not taken again now."""
    with clinic.store.writing() as db:
        outbox.retry_now(db)
