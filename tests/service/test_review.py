"""The queue, signing, and what may and may not change a signed visit."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from drjax.identity import record
from drjax.service import verdicts, visits
from tests.service import stand_ins


def test_the_queue_is_by_urgency_and_then_by_waiting(service):
    for patient, grade in [("A1", 0), ("B1", 2), ("C1", 3), ("D1", 2), ("E1", 4)]:
        service.visit(patient, grade)
    service.photograph("F1", "left")
    assert service.queue() == ["C1", "E1", "B1", "D1", "A1"]
    assert "F1" in service.reader.get("/queue?show=incomplete").text
    other = service.client("reader")
    led_to = [client.get("/next").headers["location"] for client in (service.reader, other)]
    assert led_to == ["/visits/3", "/visits/5"]


def test_a_share_of_the_cleared_visits_is_drawn_and_every_referral(start):
    service = start(sample=1e-9)
    service.visit("A1"), service.visit("B1", 2)
    assert service.queue() == ["B1"]
    with service.store.writing() as db:
        for number in range(4000):
            visits.find_or_open(db, record.Identity(f"P{number}"), "one", 0.1)
        (drawn,) = db.execute("SELECT sum(is_drawn) FROM visits").fetchone()
    assert stats.binomtest(drawn, 4000, 0.1).pvalue > 1e-9


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        (verdicts.Eye(1, False), ("clear", "", 1)),
        (verdicts.Eye(2, False), ("refer", "routine", 2)),
        (verdicts.Eye(3, False), ("refer", "urgent", 3)),
        (verdicts.Eye(1, True), ("refer", "urgent", 1)),
        (verdicts.Eye(0, False, other_disease=True), ("refer", "routine", 0)),
        (verdicts.Eye(lack="ungradable"), ("refer", "routine", None)),
        (verdicts.Eye(lack="absent"), ("clear", "", 0)),
    ],
)
def test_a_readers_grades_give_the_outcome(left, expected):
    by_side = {"left": left, "right": verdicts.Eye(0, False)}
    assert verdicts.of_reader(by_side, "Rita", 0, "")[:3] == expected


def test_two_readers_never_overwrite_each_other(service):
    rita, sam = service.client("reader", "Rita"), service.client("reader", "Sam")
    seen = service.visit("P1", 2)
    assert service.sign(seen, 3, by=rita).json()["state"] == "signed"
    late = service.sign(seen, 0, by=sam)
    assert late.status_code == 409 and "Rita signed reading 1" in late.json()["detail"]
    visit = service.get(seen["id"])
    assert [visit[key] for key in ("reader", "urgency", "left_grade")] == ["Rita", "urgent", 3]
    assert visit["grader"]["left_grade"] == 2 and service.queue() == []

    assert service.sign(visit, 4, by=sam).json()["left_grade"] == 4
    assert [reading["reader"] for reading in service.get(seen["id"])["readings"]] == ["Rita", "Sam"]


def test_a_second_reading_is_blind_and_a_disagreement_keeps_the_referral(service):
    rita, sam = service.client("reader", "Rita"), service.client("reader", "Sam")
    visit = service.sign(service.visit("P1"), 2, by=rita, second_reading=True, note="a blot").json()
    assert (visit["state"], service.queue()) == ("second reading", ["P1"])
    assert service.sign(visit, 2, by=rita).status_code == 409
    assert rita.get("/next").headers["location"] == "/queue"
    assert "a blot" not in sam.get("/visits/1").text + sam.get("/queue").text
    assert "moderate retinopathy" not in sam.get("/queue").text

    visit = service.sign(visit, 0, by=sam).json()
    assert (visit["state"], visit["outcome"], service.queue()) == ("disputed", "refer", ["P1"])
    assert "a blot" in sam.get("/visits/1").text
    visit = service.sign(visit, 1).json()
    assert (visit["state"], visit["outcome"], service.queue()) == ("signed", "clear", [])

    visit = rita.post("/api/visits/1/second-reading").json()
    assert service.sign(visit, 0, by=sam).json()["state"] == "signed"


def test_a_late_photograph_reopens_the_visit_but_a_repeated_one_does_not(service):
    seen = service.visit("P1", seed=1)
    service.sign(seen, 2).raise_for_status()
    service.photograph("P1", "left", seed=1)
    service.visit("P1", visit="2027-03-01")
    assert service.get(seen["id"])["state"] == "signed"
    service.photograph("P1", "left", seed=2)
    visit = service.get(seen["id"])
    assert (visit["state"], visit["outcome"], visit["is_queued"]) == ("reopened", "refer", True)
    assert service.reader.delete("/api/photographs/1").status_code == 409
    service.photograph("P1", "right", 4)
    assert service.get(seen["id"])["urgency"] == "urgent"


def test_an_eye_that_was_not_seen_cannot_be_graded(service):
    visit = service.get(service.photograph("P1", "left")["visit_id"])
    for left, right in (0, 0), ("absent", "ungradable"), (5, "absent"), (True, "absent"):
        assert service.sign(visit, left, right).status_code == 422
    service.send(b"damaged", patient="P1", eye="right", visit="2026-03-01").raise_for_status()
    visit = service.get(visit["id"])
    assert "no picture to see" in service.sign(visit, 0, 0).json()["detail"]
    assert service.sign(visit, 0, "ungradable").json()["outcome"] == "refer"


def test_a_signed_result_stays_when_the_model_changes(start):
    service = start()
    service.sign(service.visit("P1", 2), 1).raise_for_status()
    before = service.get(1), service.reader.get("/api/visits/1/fhir").json()
    service.stop()
    service = start(engine=stand_ins.Engine("b" * 64, lambda crops: np.eye(5)[[4]]))
    later = service.visit("P1", visit="2027-03-01")
    assert (later["grade"], later["models"]) == (4, ["b" * 12])
    assert (service.get(1), service.reader.get("/api/visits/1/fhir").json()) == before


def test_a_reader_gets_every_pixel_and_marks_that_lie_on_the_eye(service):
    framed = np.pad(stand_ins.pixels("left"), [(0, 0), (192, 0), (0, 0)])
    Image.fromarray(framed).save(file := io.BytesIO(), "TIFF")
    service.send(file.getvalue(), "a.tif", patient="P1", eye="left", visit="1").raise_for_status()

    def shown(name):
        reply = service.reader.get(f"/api/photographs/1/{name}").raise_for_status()
        return np.asarray(Image.open(io.BytesIO(reply.content)))

    np.testing.assert_array_equal(shown("picture"), framed)
    opacity = shown("marks")[..., 3]
    middle = np.argwhere(opacity).mean(0) / opacity.shape
    # The stand-in marks row 2 and column 5 of eight, and the eye fills the right half.
    np.testing.assert_allclose(middle, [2.5 / 8, 0.5 + 5.5 / 16], atol=0.015)
