"""The figures of each camera and month, and their totals.

They are stored, and computed anew when a visit of theirs has changed, so that the page takes no
longer with many visits than with few.
"""

import json
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.evaluation import rates, referral, sampling, scorecard
from drjax.screening import drift, results
from drjax.screening.engine import ModelMetadata
from drjax.service import labels, photographs, visits
from drjax.service.clinic import Clinic
from drjax.service.store import Db
from drjax.service.visits import ALL, Visit

MONTHS_SHOWN, LAST = 12, "9999-12"
_FEW_VISITS, _PAGE_SECONDS = 500, 1  # What a page computes before it shows
_MAX_FOR_DRIFT = 300  # Photographs
_UNKNOWN = rates.Share(None, None, None, 0, 0)._asdict()


def shown(clinic: Clinic, until: str = LAST) -> list[dict[str, Any]]:
    """Returns the rows of all time, and those of the latest months up to that one.

    A row of many visits may be some minutes old, as it is left to the background.
    """
    refresh(clinic, _FEW_VISITS, seconds=_PAGE_SECONDS)
    query = """SELECT * FROM audits WHERE figures NOT NULL AND (month = :all OR month IN
            (SELECT month FROM audits WHERE camera = :all AND month != :all AND month <= :until
            AND figures NOT NULL ORDER BY month DESC LIMIT :count))
        ORDER BY month != :all, month DESC, camera"""
    with clinic.store.reading() as db:
        rows = db.execute(query, {"all": ALL, "until": until, "count": MONTHS_SHOWN}).fetchall()
    return [
        {"month": month, "camera": camera, "is_current": not changes, **json.loads(figures)}
        for month, camera, changes, figures in rows
    ]


def refresh(clinic: Clinic, max_visits: int = visits.LAST_ID, seconds: float = math.inf) -> None:
    """Leaves out the rows that have `max_visits`, and all after `seconds`. Totals come first."""
    end = time.monotonic() + seconds
    with clinic.store.reading() as db:
        query = "SELECT * FROM audits WHERE changes ORDER BY month != ?, month DESC, camera"
        outdated = db.execute(query, [ALL]).fetchall()
    for month, camera, changes, _ in outdated:
        if time.monotonic() > end:
            return
        chosen = {name: value for name, value in [("month", month), ("camera", camera)] if value}
        own = " AND ".join(["1", *(f"visits.{name} = ?" for name in chosen)])
        values = list(chosen.values())
        with clinic.store.reading() as db:
            size = f"SELECT count(*) FROM (SELECT 1 FROM visits WHERE {own} LIMIT ?)"
            if db.execute(size, [*values, max_visits]).fetchone()[0] == max_visits:
                continue
            figures = _figures(db, visits.where(db, f"{own} AND NOT is_withdrawn", values), camera)
            if figures:
                has_drift = ALL not in (month, camera)
                figures["drift"] = _drift(db, clinic.metadata, month, camera) if has_drift else None
        with clinic.store.writing() as db:
            # If it has changed meanwhile, it stays outdated.
            query = """UPDATE audits SET figures = ?, changes = changes - ?
                WHERE month = ? AND camera = ? AND changes >= ?"""
            db.execute(query, [figures and json.dumps(figures), changes, month, camera, changes])


def _figures(db: Db, own: Sequence[Visit], camera: str) -> dict[str, Any] | None:
    if not own:
        return None
    patients = {visit.id: "/".join(visit.patient_key) if visit.patient else "" for visit in own}
    query = """SELECT visit, is_ungradable FROM photographs
        WHERE visit IN (SELECT value FROM json_each(?)) AND graded AND NOT is_withdrawn"""
    rows = db.execute(query, [json.dumps(list(patients))])
    taken = [(patients[number], is_ungradable) for number, is_ungradable in rows]
    graded = [visit for visit in own if not visit.waiting]
    referred = [(patients[visit.id], visit.by_grader.outcome == records.REFER) for visit in graded]
    return {
        "computed": time.time(),
        "visits": len(own),
        "photographs": len(taken),
        "retakes": _share(taken),
        "referrals": _share(referred),
        "signed": sum(visit.is_signed for visit in own),
        "unread": sum(visit.place is not None for visit in own),
        "waiting_hours": _waiting_hours(own),
        **_agreement(labels.of_visits(db, own), camera),
    }


def _waiting_hours(own: Sequence[Visit]) -> dict[str, float] | None:
    """Returns the time from a visit's first photograph to its first signature."""
    hours = [
        max(0, visit.review.first_signed - visit.arrived) / 3600
        for visit in own
        if visit.review.first_signed
    ]
    return {"median": float(np.median(hours)), "longest": max(hours)} if hours else None


def _agreement(found: labels.Labels, camera: str) -> dict[str, Any]:
    """Scores the visits by the code of `drjax evaluate`, on the rows that the export has."""
    figures: dict[str, Any] = dict.fromkeys(("sensitivity", "specificity", "same_grade"), _UNKNOWN)
    if not found.weighted:
        reason = next(iter(found.blind_spots.values()), "no visit is signed")
        return figures | {"blind_spot": reason, "left_out": []}
    sample = sampling.weigh(labels.as_scored(found.weighted))
    scores = scorecard.of_visits(sample if camera == ALL else scorecard.as_group(sample))
    for name in ("sensitivity", "specificity") if scores else ():
        assert scores
        figures[name] = {
            "value": scores[name],
            **scores["intervals"][name],
            **scores["counts"][name],
        }
    eyes = referral.by_eye(sample.rows)
    eyes = eyes[(eyes["truth"] >= 0) & (eyes["grade"] >= 0)]
    figures["same_grade"] = (
        rates.Cases.of(eyes).share(*referral.definitions(eyes)["accuracy"])._asdict()
    )
    return figures | {"blind_spot": "", "left_out": sorted(found.blind_spots)}


def _share(rows: list[tuple[str, bool]]) -> dict[str, Any]:
    """Returns the share of rows that count. Each has a patient, and whether it does."""
    table = pd.DataFrame(rows, columns=["patient", "is_hit"]).assign(weight=1.0)
    return rates.Cases.of(table).share(table["is_hit"].to_numpy(bool))._asdict()


def _drift(db: Db, metadata: ModelMetadata, month: str, camera: str) -> dict[str, Any] | None:
    """Compares with the camera's first photographs, or until it has those, with the model's."""
    batch = _summary(db, metadata, camera, "month = ? ORDER BY visits.id DESC", month)
    first = _summary(db, metadata, camera, "month < ? ORDER BY month, visits.id", month)
    if not batch or not (first or metadata.summaries):
        return None
    signs = drift.signs([first] if first else metadata.summaries, batch)
    return {"signs": signs, "against": "its first photographs" if first else "the training data"}


def _summary(
    db: Db, metadata: ModelMetadata, camera: str, clauses: str, month: str
) -> drift.Summary | None:
    query = f"""SELECT result, projection FROM visits
        CROSS JOIN photographs ON visits.id = photographs.visit
        WHERE visits.camera = ? AND model = ? AND NOT photographs.is_withdrawn
        AND {clauses} LIMIT ?"""
    screened = []
    for text, projection in db.execute(query, [camera, metadata.digest, month, _MAX_FOR_DRIFT]):
        result = photographs.result_from_json(text)
        if result.answer and projection:
            answer = result.answer._replace(projection=np.frombuffer(projection, "<f4"))
            result = result._replace(answer=answer)
        screened.append(result)
    return results.summarize(screened)
