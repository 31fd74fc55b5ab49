"""Anchors a camera, and proposes its calibration, both as `drjax calibrate` would."""

import dataclasses
import json
from typing import Any

import numpy as np
import threadpoolctl

from drjax import errors, records
from drjax.calibration import assessment, fitting, samples
from drjax.data.labels import grades
from drjax.screening import results
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined
from drjax.service import adjustments, arrivals, labels, log, photographs, refusals
from drjax.service.adjustments import Adjustment
from drjax.service.clinic import Clinic
from drjax.service.store import Db

MIN_FOR_ANCHORING, _MAX_FOR_ANCHORING = 50, 200  # Gradable photographs


def anchor_if_due(db: Db, metadata: ModelMetadata, camera: str) -> None:
    """Anchors each camera once. Photographs that name none may be of many, and are left alone."""
    states = {adjustment.state for adjustment in adjustments.of_camera(db, metadata, camera)}
    if camera == arrivals.UNNAMED or states - {adjustments.PROPOSED}:
        return
    query = """SELECT unadjusted FROM photographs WHERE camera = ? AND model = ?
        AND json_extract(row, '$.outcome') != ? ORDER BY id DESC LIMIT ?"""
    rows = db.execute(
        query, [camera, metadata.digest, records.RETAKE, _MAX_FOR_ANCHORING]
    ).fetchall()
    if len(rows) < MIN_FOR_ANCHORING:
        return
    seen = [photographs.unadjusted_from_json(text) for (text,) in rows]
    sample = _unadjusted(metadata, seen, truth=grades.BLANK, weight=1.0, patient="")
    has_enough = np.sum(~sample.has_defect) >= MIN_FOR_ANCHORING
    if has_enough and (fit := fitting.anchored(sample, metadata.decision)):
        number = adjustments.add(db, metadata, camera, Adjustment(fit))
        log.record(db, log.SERVICE, f"anchored the camera {camera}, as adjustment {number}")


def propose(clinic: Clinic, actor: str, camera: str, sensitivity: float) -> Adjustment:
    """It changes nothing until it is accepted."""
    metadata = clinic.metadata
    try:
        with clinic.store.reading() as db:
            sample = _sample(db, metadata, camera)
        with threadpoolctl.threadpool_limits(1, "blas"):  # More would spin, and graders need cores.
            fit, effect = assessment.calibrate(sample, metadata.decision, sensitivity)
    except errors.DrjaxError as error:
        raise refusals.Conflict(str(error)) from error
    proposal = Adjustment(fit, effect=effect, state=adjustments.PROPOSED)
    with clinic.store.writing() as db:
        number = adjustments.add(db, metadata, camera, proposal)
        log.record(db, actor, f"proposed adjustment {number}, for the camera {camera}")
    return dataclasses.replace(proposal, id=number)


def _sample(db: Db, metadata: ModelMetadata, camera: str) -> fitting.Sample:
    """The fit starts from the model's own answers, and is compared with what is in force."""
    found, blind_spot = labels.of_camera(db, camera)
    errors.require(
        not blind_spot, f"{blind_spot}, so the grades cannot show what is missed; read some first"
    )
    query = """SELECT id, unadjusted FROM photographs
        WHERE model = ? AND id IN (SELECT value FROM json_each(?))"""
    ids = json.dumps([label.photograph.id for label in found])
    stored = dict(db.execute(query, [metadata.digest, ids]))
    found = [label for label in found if label.photograph.id in stored and label.grade >= 0]
    errors.require(found, "no signed photograph of this camera was graded by this model")
    seen = [photographs.unadjusted_from_json(stored[label.photograph.id]) for label in found]
    sample = _unadjusted(
        metadata,
        seen,
        truth=[label.grade for label in found],
        weight=[label.weight for label in found],
        patient=[label.patient for label in found],
    )
    present = adjustments.in_force(db, metadata, camera)
    now = [present.decide(metadata, examined, answer) for examined, answer in seen]
    return sample._replace(
        grades=np.array([result.grade for result in now]),
        refers=np.array([result.outcome == records.REFER for result in now]),
    )


def _unadjusted(
    metadata: ModelMetadata, seen: list[tuple[Examined, Answer | None]], **columns: Any
) -> fitting.Sample:
    plain = metadata._replace(decision=metadata.decision._replace(shift=0.0))
    rows = samples.rows_of([results.decide(plain, examined, answer) for examined, answer in seen])
    return samples.of_rows(rows.assign(**columns))
