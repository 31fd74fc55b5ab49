"""Photographs and visits as the API gives them, with the keys of the tables of `predict`."""

import sqlite3
from typing import Any

from drjax import records
from drjax.identity import eyes
from drjax.screening import tables
from drjax.service import dust_maps, log
from drjax.service.photographs import Photograph
from drjax.service.verdicts import Verdict
from drjax.service.visits import Visit

Row = dict[str, Any]


def of_photograph(photograph: Photograph, visit: Visit) -> Row:
    result, verdict = photograph.result, visit.by_grader
    eye = verdict.eyes.get(result.who.eye)
    return {
        **dict.fromkeys(tables.GRADE_COLUMNS),
        "image": result.image,
        "status": result.status,
        **photograph.row,
        "scope": visit.scope,
        "patient": visit.patient,
        "eye": result.who.eye,
        "visit": visit.visit,
        "eye_grade": eye and eye.grade,
        "patient_grade": verdict.grade,
        "patient_refer": {records.REFER: 1, records.CLEAR: 0}.get(verdict.outcome),
        "id": photograph.id,
        "visit_id": visit.id,
        "camera": photograph.camera,
        "adjustment": photograph.adjustment,
    }


def of_visit(visit: Visit) -> Row:
    """Returns the verdict that stands, and under `grader` the grader's own."""
    return {
        "id": visit.id,
        "patient": visit.patient,
        "visit": visit.visit,
        "scope": visit.scope,
        **of_verdict(visit.standing),
        "state": visit.state,
        "waiting": visit.waiting,
        "is_queued": visit.place is not None,
        "version": visit.version,
        "camera": visit.camera,
        "arrived": log.instant(visit.arrived),
        "grader": of_verdict(visit.by_grader),
    }


def of_verdict(verdict: Verdict) -> Row:
    row = verdict.to_dict() | {f"{side}_grade": verdict.eyes[side].grade for side in eyes.BOTH}
    del row["remedies"]
    return row | {"signed": verdict.signed and log.instant(verdict.signed)}


def of_dust(condition: dust_maps.Condition, is_removed: bool) -> Row:
    return {
        "size": condition.size,
        "mapped": [speck._asdict() for speck in condition.mapped],
        "recent": [speck._asdict() for speck in condition.recent],
        "dark": condition.num_dark,
        "is_removed": is_removed,
    }


def of_event(event: sqlite3.Row) -> Row:
    return dict(event) | {"at": log.instant(event["at"])}
