"""Proposes a camera's calibration from the signed grades, as `drjax calibrate` would fit it."""

import json

import numpy as np
import pandas as pd
import threadpoolctl

from drjax import errors, records
from drjax.screening import results
from drjax.screening.engine import Card
from drjax.service import adjustments, labels, log, photographs, refusals
from drjax.service.adjustments import Adjustment
from drjax.service.clinic import Clinic
from drjax.service.store import Db
from drjax.sites import assessment, fitting, samples


def propose(clinic: Clinic, actor: str, camera: str, sensitivity: float) -> Adjustment:
    """It changes nothing until it is accepted."""
    card = clinic.card
    try:
        with clinic.store.reading() as db:
            sample = _sample(db, card, camera)
        assessment.require_enough(sample, sensitivity)
    except errors.DrjaxError as error:
        raise refusals.Conflict(str(error)) from error
    with threadpoolctl.threadpool_limits(1, "blas"):  # More would spin, while graders need cores.
        scores = assessment.assess(sample, card.decision, sensitivity)
        fit = fitting.fit(sample, card.decision, sensitivity)
    effect = scores | {"way": fit.way, "sets_threshold": fit.sets_threshold}
    terms = fit.scale, fit.biases.tolist()
    proposal = Adjustment(None, fit.decision, terms, effect, adjustments.PROPOSED)
    with clinic.store.writing() as db:
        number = adjustments.add(db, card, camera, proposal)
        log.record(db, actor, f"proposed adjustment {number}, for the camera {camera}")
    return proposal._replace(id=number)


def _sample(db: Db, card: Card, camera: str) -> fitting.Sample:
    """The fit starts from the model's own answers, and is compared with what is in force."""
    found, blind_spot = labels.of_camera(db, camera)
    errors.require(
        not blind_spot, f"{blind_spot}, so the grades cannot show what is missed; read some first"
    )
    query = """SELECT id, unadjusted FROM photographs
        WHERE model = ? AND id IN (SELECT value FROM json_each(?))"""
    stored = dict(db.execute(query, [card.digest, json.dumps([x.photograph.id for x in found])]))
    found = [x for x in found if x.photograph.id in stored and x.grade >= 0]
    errors.require(found, "no signed photograph of this camera was graded by this model")
    seen = [photographs.unadjusted_from_json(stored[x.photograph.id]) for x in found]
    table = pd.DataFrame(
        [(x.grade, x.weight, x.patient) for x in found], columns=["truth", "weight", "patient"]
    )
    # Without a folder, the logits are those that a `Calibration` works on.
    plain = card._replace(folder=None, decision=card.decision._replace(shift=0.0))
    sample = samples.of_results(plain, [results.decide(plain, *x) for x in seen], table).sample
    present = adjustments.in_force(db, card, camera)
    now = [present.decide(card, *x) for x in seen]
    return sample._replace(
        grades=np.array([x.grade for x in now]),
        refers=np.array([x.outcome == records.REFER for x in now]),
    )
