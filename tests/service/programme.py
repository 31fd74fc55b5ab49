"""Fills a service with visits whose true grades are known, without looking at any pixels."""

import numpy as np

from drjax.screening.engine import Answer
from drjax.screening.examination import Examined
from drjax.service import arrivals, lists, review, verdicts
from tests.service import stand_ins

GRADABLE = Examined("ok", "", "macula")


def answer(severity):
    odds = np.exp(-2 * np.abs(severity - np.arange(5)))
    return Answer(np.float32(odds / odds.sum()))


def admit(service, patient, severity, camera="one", seed=0, day="2026-03-01"):
    """A visit that the model takes for about that grade. The service must not work by itself."""
    for eye in "left", "right":
        form = arrivals.Form(patient, day, eye, camera)
        arrival = arrivals.of_form(
            stand_ins.picture(eye, severity, seed, kind="JPEG"), "a.jpg", form
        )
        arrivals.take(service.clinic, arrival._replace(digest=patient + eye), "test")
        service.grader._look_at = lambda *_: (GRADABLE, answer(severity))
        service.grader.grade_next()
    with service.store.reading() as db:
        return lists.latest(db, 1)[0]


def sign(service, visit, grade, oedema=False):
    both = dict.fromkeys(["left", "right"], verdicts.Eye(int(grade), oedema))
    with service.store.writing() as db:
        review.sign(db, service.clinic, "Rita", visit.id, review.Findings(visit.version, both))
