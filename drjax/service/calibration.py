"""Anchors a camera, and proposes its calibration, both as `drjax calibrate` would."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.calibration import assessment, dust_survey, fitting, samples
from drjax.data.labels import grades
from drjax.screening import dust, results
from drjax.screening.engine import Engine, ModelMetadata
from drjax.screening.results import Result
from drjax.service import (
    adjustments,
    arrivals,
    dust_maps,
    labels,
    log,
    originals,
    photographs,
    refusals,
    visits,
)
from drjax.service.adjustments import Adjustment
from drjax.service.clinic import Clinic
from drjax.service.store import Db

MIN_FOR_ANCHORING, _MAX_FOR_ANCHORING = 50, 200  # Gradable photographs
MAX_LABELS = 800  # The latest. Each is graded again while the administrator waits.


def anchor_if_due(db: Db, metadata: ModelMetadata, camera: str, dust_since: float) -> None:
    """Anchors each camera once, and once more when its dust has begun to be removed.

    Photographs that name no camera may be of many, and are left alone.
    """
    query = """SELECT 1 FROM adjustments WHERE camera = ? AND model = ? AND state != ?
        AND (created > ? OR state = ? OR effect != 'null')"""
    values = [camera, metadata.digest, adjustments.PROPOSED, dust_since, adjustments.UNDONE]
    if camera == arrivals.UNNAMED or db.execute(query, values).fetchone():
        return
    query = """SELECT unadjusted FROM photographs WHERE camera = ? AND model = ? AND graded > ?
        AND NOT is_withdrawn AND json_extract(row, '$.outcome') != ? ORDER BY id DESC LIMIT ?"""
    values = [camera, metadata.digest, dust_since, records.RETAKE, _MAX_FOR_ANCHORING]
    rows = db.execute(query, values).fetchall()
    if len(rows) < MIN_FOR_ANCHORING:
        return
    plain = metadata._replace(decision=metadata.decision._replace(shift=0.0))
    seen = [results.decide(plain, *photographs.unadjusted_from_json(text)) for (text,) in rows]
    unlabelled = {"truth": grades.BLANK, "weight": 1.0, "patient": "", "visit": "", "eye": ""}
    sample = samples.of_rows(samples.rows_of(seen, seen).assign(**unlabelled))
    has_enough = np.sum(~sample.has_defect) >= MIN_FOR_ANCHORING
    if has_enough and (fit := fitting.anchored(sample, metadata.decision)):
        anchored = metadata._replace(decision=fit.decision)
        after = [
            results.decide(anchored, *photographs.unadjusted_from_json(text)) for (text,) in rows
        ]
        moves = {"before": _counts(seen), "after": _counts(after)}
        number = adjustments.add(db, metadata, camera, Adjustment(fit, moves=moves))
        log.record(db, log.SERVICE, f"anchored the camera {camera}, as adjustment {number}")


def _counts(seen: Sequence[Result]) -> dict[str, Any]:
    given = [result.grade for result in seen]
    return {
        "grades": [given.count(grade) for grade in range(records.NUM_GRADES)],
        "referred": sum(result.outcome == records.REFER for result in seen),
    }


def propose(
    clinic: Clinic, engine: Engine, actor: str, camera: str, sensitivity: float
) -> Adjustment:
    """It changes nothing until it is accepted."""
    metadata = clinic.metadata
    with clinic.store.reading() as db:
        camera = visits.camera_named(db, camera)
    try:
        sample = _sample(clinic, engine, camera)
        assessment.require_enough(sample, sensitivity)
    except errors.DrjaxError as error:
        raise refusals.Conflict(str(error)) from error
    tried = fitting.candidates(sample, metadata.decision)
    fit, effect = assessment.calibrate(sample, tried, sensitivity)
    proposal = Adjustment(fit, effect=effect, state=adjustments.PROPOSED)
    with clinic.store.writing() as db:
        number = adjustments.add(db, metadata, camera, proposal)
        log.record(db, actor, f"proposed adjustment {number}, for the camera {camera}")
    return dataclasses.replace(proposal, id=number)


def _sample(clinic: Clinic, engine: Engine, camera: str) -> fitting.Sample:
    """Grades the signed photographs again, for their features, and without the dust of their time.

    The fit is compared with the results that they got when they arrived.
    """
    with clinic.store.reading() as db:
        found, blind_spots = labels.of_camera(db, camera)
        known = dust_maps.of_camera(db, camera).maps
    for why in blind_spots.values():
        raise errors.DrjaxError(f"{why}, so the grades cannot show what is missed; read some first")
    found = [label for label in found if label.grade >= 0 and label.photograph.camera == camera]
    found = found[-MAX_LABELS:]
    for label in found:
        originals.require(clinic.store, label.photograph)
    errors.require(found, "no gradable photograph of this camera is signed")
    signed = originals.for_screening(clinic.store, [label.photograph for label in found])
    maps = dust.joined(dust_survey.maps(dust_survey.evidence(signed)), known)
    before = [label.photograph.result for label in found]
    rows = samples.rows_of(before, samples.rescreened(engine, signed, maps)).assign(
        truth=[label.grade for label in found],
        weight=[label.weight for label in found],
        patient=[label.patient for label in found],
        visit=[str(label.visit.id) for label in found],
        eye=[result.who.eye for result in before],
    )
    rows = rows[rows["grade"] >= 0]
    errors.require(len(rows), "this model grades none of the camera's signed photographs")
    return samples.of_rows(rows)
