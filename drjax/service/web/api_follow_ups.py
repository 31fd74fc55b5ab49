"""The calls that list referrals and retakes, and tick them off."""

from typing import Annotated, Literal

import pandas as pd
import pydantic
from fastapi import APIRouter, Query, Response

from drjax.data.labels import tables
from drjax.service import follow_ups, log
from drjax.service.web import guards, rows

router = APIRouter(tags=["follow-ups"])
Kind = Literal["referral", "retake"]
Status = Annotated[
    Literal["open", "overdue", "done"], Query(description="The open ones include the overdue ones")
]


class Done(pydantic.BaseModel, extra="forbid", str_strip_whitespace=True):
    note: str = pydantic.Field("", max_length=500)


@router.get("/api/follow-ups/{kind}")
def listed(
    viewer: guards.Viewer,
    clinic: guards.Clinic,
    kind: Kind,
    wanted: guards.Filter,
    status: Status = "open",
    limit: guards.Limit = 100,
    skip: guards.Skip = 0,
) -> list[rows.Row]:
    """Lists what is due first, or with `status=done` what was ticked off last."""
    with clinic.store.reading() as db:
        found = follow_ups.listed(db, kind, status, wanted, limit, skip)
    return [rows.of_follow_up(item, viewer) for item in found]


@router.get("/api/follow-ups/{kind}/csv", response_class=Response)
def export(
    viewer: guards.Viewer,
    clinic: guards.Clinic,
    kind: Kind,
    wanted: guards.Filter,
    status: Status = "open",
) -> Response:
    with clinic.store.reading() as db:
        found = [
            rows.of_follow_up(one, viewer) for one in follow_ups.listed(db, kind, status, wanted)
        ]
    with clinic.store.writing() as db:
        log.record(db, viewer.account.name, f"exported a list of {len(found)} {kind}s")
    table = pd.DataFrame(found, columns=rows.FOLLOW_UP_COLUMNS, dtype=object)
    text = tables.to_text(table.where(table.notna(), "").map(str))
    headers = {"Content-Disposition": f'attachment; filename="drjax-{kind}s.csv"'}
    return Response(text, headers=headers, media_type="text/csv")


@router.put("/api/visits/{number}/follow-ups/{kind}", status_code=204)
def tick_off(
    account: guards.Reader,
    clinic: guards.Clinic,
    number: guards.Number,
    kind: Kind,
    done: Done | None = None,
) -> None:
    """Records that somebody has acted. A referral opens again if it becomes more urgent."""
    with clinic.store.writing() as db:
        follow_ups.tick_off(db, account.name, number, kind, done.note if done else "")


@router.delete("/api/visits/{number}/follow-ups/{kind}", status_code=204)
def open_again(
    account: guards.Reader, clinic: guards.Clinic, number: guards.Number, kind: Kind
) -> None:
    with clinic.store.writing() as db:
        follow_ups.open_again(db, account.name, number, kind)
