"""The queue, signing, and what may and may not change a signed visit."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from drjax.service import sampling, verdicts, visits
from tests.service import stand_ins


def test_the_queue_is_by_urgency_and_then_by_waiting(service):
    for patient, grade in [("A1", 0), ("B1", 2), ("C1", 3), ("D1", 2), ("E1", 4)]:
        service.visit(patient, grade)
    service.photograph("F1", "left")
    assert service.queue() == ["E1", "C1", "B1", "D1", "A1"]
    assert "F1" in service.reader.get("/follow-ups/retake").text
    other = service.client("reader")
    led_to = [client.get("/next").headers["location"] for client in (service.reader, other)]
    assert led_to == ["/visits/5", "/visits/3"]


def test_a_share_of_the_cleared_visits_is_drawn_and_every_referral(start):
    service = start(sample=1e-9)
    for number in range(sampling.MIN_DRAWN + 1):
        service.visit(f"A{number}")
    service.visit("B1", 2), service.visit("C1", camera="two")
    service.visit("D1", visit="2026-04-01")
    assert service.queue() == ["B1", "A0", "A1", "A2", "A3", "A4", "C1", "D1"]
    with service.store.reading() as db:
        visit = visits.get(db, 6)
        drawn = sum(sampling.drawn(db, visit, 0.1).is_drawn for _ in range(4000))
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
    assert service.sign(visit, 0, {"grade": "absent", "oedema": True}).status_code == 422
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


def test_a_second_reader_sees_no_grade_until_she_asks_for_the_graders(service):
    rita, sam = service.client("reader", "Rita"), service.client("reader", "Sam")
    service.visit("P1", 3), service.visit("P1", visit="2027-03-01")
    service.sign(service.get(1), 4, by=rita, second_reading=True, note="a blot").raise_for_status()
    for path in (
        *("/queue", "/visits", "/follow-ups/referral", "/visits/2", "/visits/1/report"),
        *("/api/queue", "/api/visits", "/api/visits/1", "/api/photographs/1", "/api/visits/1/fhir"),
        *("/api/follow-ups/referral", "/api/follow-ups/referral/csv", "/api/visits/1/dicom"),
    ):
        shown = sam.get(path).text.split("</style>")[-1]
        assert not re.search(r'a blot|(severe|proliferative) ret|grade"?:? ?[34]|urgent', shown), (
            path
        )
    assert not re.search(r"a blot|\(grade [34]\)", sam.get("/visits/1").text)
    asked = sam.get("/api/visits/1?grader=true").json()
    assert (asked["grader"]["left_grade"], asked["left_grade"], asked["readings"]) == (3, None, [])
    assert rita.get("/api/visits/1").json()["left_grade"] == 4


def test_a_dispute_is_a_third_persons(service):
    rita, sam = service.client("reader", "Rita"), service.client("reader", "Sam")
    visit = service.sign(service.visit("P1"), 4, by=rita, second_reading=True).json()
    visit = service.sign(visit, 0, by=sam).json()
    for reader in rita, sam:
        assert reader.get("/next").headers["location"] == "/queue"
        assert service.sign(visit, 0, by=reader).status_code == 409
    assert (service.get(1)["urgency"], service.get(1)["left_grade"]) == ("urgent", 4)
    assert service.reader.get("/next").headers["location"] == "/visits/1"


def test_a_report_has_the_readers_findings_while_it_waits_for_another(start):
    service = start(engine=stand_ins.Engine(scores={"oedema": 1.0}))
    visit = service.visit("P1", 2)
    assert visit["urgency"] == "urgent"
    visit = service.sign(visit, 4, 0, second_reading=True, note="new vessels").json()
    report = service.admin.get("/api/visits/1/fhir").text
    assert "new vessels" in report and "proliferative" in report
    assert service.sign(visit, 0, 3, by=service.client("reader")).json()["state"] == "disputed"


def test_a_reading_that_was_amended_stays_retracted(service):
    service.sign(service.visit("P1"), 3).raise_for_status()
    service.sign(service.get(1), 0).raise_for_status()
    service.photograph("P1", "left")
    visit = service.get(1)
    assert (visit["state"], visit["outcome"], visit["reader"]) == ("reopened", "clear", "")


def test_a_second_reading_can_be_cancelled_by_her_who_asked_for_it(service):
    service.sign(service.visit("P1"), 2, second_reading=True).raise_for_status()
    assert service.client("reader").delete("/api/visits/1/second-reading").status_code == 403
    service.reader.delete("/api/visits/1/second-reading").raise_for_status()
    assert (service.get(1)["state"], service.queue()) == ("signed", [])
