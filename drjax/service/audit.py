"""Each camera's figures for each month.

They are stored, and computed anew when a visit of theirs has changed, so that the page takes no
longer with many visits than with few.
"""

import itertools
import json
import math
import time
from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.evaluation import rates
from drjax.screening import drift, results
from drjax.screening.engine import ModelMetadata
from drjax.service import labels, photographs, visits
from drjax.service.clinic import Clinic
from drjax.service.store import Db
from drjax.service.visits import Visit

MONTHS_SHOWN, LAST = 12, "9999-12"
_FEW_VISITS, _PAGE_SECONDS = 200, 0.5  # What a page computes before it shows
_MAX_FOR_DRIFT = 300  # Photographs


def shown(clinic: Clinic, until: str = LAST) -> list[dict[str, Any]]:
    """Returns the latest months up to that one, with a row for each camera.

    A busy camera's row may be some minutes old, as it is left to the background.
    """
    refresh(clinic, _FEW_VISITS, seconds=_PAGE_SECONDS)
    query = """SELECT * FROM audits WHERE month IN
        (SELECT DISTINCT month FROM audits WHERE month <= ? ORDER BY month DESC LIMIT ?)
        AND figures IS NOT NULL ORDER BY month DESC, camera"""
    with clinic.store.reading() as db:
        rows = db.execute(query, [until, MONTHS_SHOWN]).fetchall()
    return [
        {"month": month, "camera": camera, "is_current": not changes, **json.loads(figures)}
        for month, camera, changes, figures in rows
    ]


def cameras(db: Db) -> list[str]:
    return [name for (name,) in db.execute("SELECT DISTINCT camera FROM audits ORDER BY camera")]


def refresh(clinic: Clinic, max_visits: int = visits.LAST_ID, seconds: float = math.inf) -> None:
    """Leaves out the months in which a camera has `max_visits`, and all after `seconds`."""
    end = time.monotonic() + seconds
    size = "SELECT count(*) FROM (SELECT 1 FROM visits WHERE month = ? AND camera = ? LIMIT ?)"
    with clinic.store.reading() as db:
        outdated = db.execute("SELECT month, camera FROM audits WHERE changes").fetchall()
        sizes = {key: db.execute(size, [*key, max_visits]).fetchone()[0] for key in outdated}
    due = [key for key in outdated if sizes[key] < max_visits]
    for month, camera in itertools.takewhile(lambda _: time.monotonic() < end, reversed(due)):
        own = "month = ? AND camera = ?"
        with clinic.store.reading() as db:
            row = db.execute(f"SELECT changes FROM audits WHERE {own}", [month, camera]).fetchone()
            figures = _figures(db, clinic.metadata, month, camera)
        with clinic.store.writing() as db:
            # If it has changed meanwhile, it stays outdated.
            query = f"UPDATE audits SET figures = ?, changes = changes != ? WHERE {own}"
            db.execute(query, [figures and json.dumps(figures), row["changes"], month, camera])


def _figures(db: Db, metadata: ModelMetadata, month: str, camera: str) -> dict[str, Any] | None:
    own = visits.where(db, "month = ? AND camera = ?", [month, camera])
    own = [visit for visit in own if not visit.is_withdrawn]
    if not own:
        return None
    query = """SELECT folded, is_ungradable FROM visits
        JOIN photographs ON visits.id = photographs.visit
        WHERE month = ? AND visits.camera = ? AND graded"""
    taken = [(patient, 1.0, is_lost) for patient, is_lost in db.execute(query, [month, camera])]
    graded = [visit for visit in own if not visit.waiting]
    referred = [(visit.folded, 1.0, visit.by_grader.outcome == records.REFER) for visit in graded]
    return {
        "computed": time.time(),
        "visits": len(own),
        "photographs": len(taken),
        "retakes": _share(taken),
        "referrals": _share(referred),
        "signed": sum(visit.is_signed for visit in own),
        "unread": sum(visit.place is not None and visit.place < visits.INCOMPLETE for visit in own),
        "waiting_hours": _waiting_hours(db, month, camera),
        "drift": _drift(db, metadata, month, camera),
        **_agreement(own),
    }


def _waiting_hours(db: Db, month: str, camera: str) -> dict[str, float] | None:
    """Returns the time from a visit's first photograph to its first signature."""
    query = """SELECT min(json_extract(verdict, '$.signed')) - arrived FROM visits
        JOIN readings ON readings.visit = visits.id
        WHERE month = ? AND camera = ? GROUP BY visits.id"""
    hours = [seconds / 3600 for (seconds,) in db.execute(query, [month, camera])]
    return {"median": float(np.median(hours)), "longest": max(hours)} if hours else None


def _agreement(own: list[Visit]) -> dict[str, Any]:
    """As in `drjax evaluate`, a retake is neither right nor wrong."""
    weights = labels.weights_of(own)
    rows, is_ill, of_eyes = [], [], []
    for visit in own:
        if weights.blind_spot or not visit.is_signed or visit.by_grader.outcome == records.RETAKE:
            continue
        by_grader, weight = visit.by_grader, weights.by_visit[visit.id]
        rows.append((visit.folded, weight, by_grader.outcome == records.REFER))
        is_ill.append(visit.standing.outcome == records.REFER)
        for side, eye in visit.standing.eyes.items():
            if not eye.lack and not by_grader.eyes[side].lack:
                of_eyes.append((visit.folded, weight, eye.grade == by_grader.eyes[side].grade))
    cleared = [(patient, weight, not refers) for patient, weight, refers in rows]
    return {
        "sensitivity": _share(rows, np.array(is_ill, bool)),
        "specificity": _share(cleared, ~np.array(is_ill, bool)),
        "same_grade": _share(of_eyes),
        "blind_spot": weights.blind_spot,
    }


def _share(rows: list[tuple[str, float, bool]], among: np.ndarray | None = None) -> dict[str, Any]:
    """Returns the share of rows that count. Each has a patient, a weight, and whether it does."""
    table = pd.DataFrame(rows, columns=["patient", "weight", "is_hit"])
    return rates.Cases.of(table).share(table["is_hit"].to_numpy(bool), among)._asdict()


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
        WHERE visits.camera = ? AND model = ? AND {clauses} LIMIT ?"""
    screened = []
    for text, projection in db.execute(query, [camera, metadata.digest, month, _MAX_FOR_DRIFT]):
        result = photographs.result_from_json(text)
        if result.answer and projection:
            answer = result.answer._replace(projection=np.frombuffer(projection, "<f4"))
            result = result._replace(answer=answer)
        screened.append(result)
    return results.summarize(screened)
