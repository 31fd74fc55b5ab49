"""Photographs and visits as the API gives them, with the keys of the tables of `predict`."""

import sqlite3
from typing import Any

from drjax.identity import eyes
from drjax.screening import tables
from drjax.service import accounts, dust_maps, follow_ups, log, photographs, visits
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.verdicts import Verdict
from drjax.service.viewing import Viewer
from drjax.service.visits import Visit

Row = dict[str, Any]
FOLLOW_UP_COLUMNS = [
    *("visit_id", "scope", "patient", "visit", "camera", "outcome", "urgency", "grade", "reason"),
    *("state", "eyes_to_retake", "status", "due", "done_at", "done_by", "note"),
]


def of_stored(db: Db, viewer: Viewer, number: int) -> Row:
    photograph = photographs.get(db, number)
    visit = visits.get(db, photograph.visit)
    if viewer.account.may(accounts.READER):
        return of_photograph(photograph, viewer.sees(visit), viewer.sees_grader(visit))
    # A sender gets the grader's answer to the last day's photographs, and to no others.
    is_recent = all(own.is_recent for own in photographs.of_visits(db, [visit.id]))
    return of_photograph(
        photograph, visit if is_recent else viewer.sees(visit), photograph.is_recent
    )


def of_photograph(photograph: Photograph, visit: Visit, shows_grades: bool) -> Row:
    result, verdict = photograph.result, visit.by_grader
    eye = verdict.eyes.get(result.who.eye)
    return {
        **dict.fromkeys(tables.GRADE_COLUMNS),
        **(photograph.row if shows_grades else {}),
        "image": result.image,
        "status": result.status,
        "scope": visit.scope,
        "patient": visit.patient,
        "eye": result.who.eye,
        "visit": visit.visit,
        "eye_grade": eye and eye.grade,
        "patient_grade": verdict.grade,
        "patient_refer": verdict.refers,
        "id": photograph.id,
        "visit_id": visit.id,
        "camera": photograph.camera,
        "adjustment": photograph.adjustment,
        "flag": photograph.flag,
        "is_withdrawn": photograph.is_withdrawn,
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
        "is_withdrawn": bool(visit.is_withdrawn),
        "version": visit.version,
        "camera": visit.camera,
        "arrived": log.instant(visit.arrived),
        "grader": of_verdict(visit.by_grader),
    }


def of_follow_up(follow_up: follow_ups.FollowUp, viewer: Viewer) -> Row:
    visit = follow_up.visit
    row = of_visit(viewer.sees(visit)) | {
        "visit_id": visit.id,
        "eyes_to_retake": " ".join(follow_ups.eyes_to_retake(visit)),
        "status": follow_up.status,
        "due": follow_up.due,
        "done_at": follow_up.done_at and log.instant(follow_up.done_at),
        "done_by": follow_up.done_by,
        "note": follow_up.note,
    }
    return {name: row[name] for name in FOLLOW_UP_COLUMNS}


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
