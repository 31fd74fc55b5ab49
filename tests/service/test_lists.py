"""Searching, and the lists of those who are referred or must be called back."""

import csv
import datetime
import io

import pytest


def patients(service, path, **query):
    return [row["patient"] for row in service.reader.get(path, params=query).json()]


def days_ago(days):
    return str(datetime.date.today() - datetime.timedelta(days))


def test_a_search_finds_parts_of_ids_and_names_however_they_are_spelt(service):
    service.store_dicom("P1042", "left", 3, PatientName="Müller^Jörg")
    service.photograph("P2100", "left", camera="two"), service.photograph("50%", "left")
    for search in "Muller", "MÜLLER", "jorg mull", "p10":
        assert patients(service, "/api/visits", search=search) == ["P1042"]
        assert "P1042" in service.reader.get("/visits", params={"search": search}).text
    assert patients(service, "/api/visits", search="%") == ["50%"]
    assert patients(service, "/api/visits", search="p", camera="two") == ["P2100"]
    assert patients(service, "/api/visits", patient="P10") == []


def test_referrals_are_listed_by_when_they_are_due_and_can_be_ticked_off(service):
    path = "/api/follow-ups/referral"
    for patient, grade, days in [("=A1", 2, 30), ("B1", 3, 8), ("C1", 0, 200), ("D1", 4, 1)]:
        service.visit(patient, grade, visit=days_ago(days))
    assert patients(service, path) == ["B1", "D1", "=A1"]
    assert patients(service, path, status="overdue") == ["B1"]
    assert patients(service, path, search="d1") == ["D1"]
    assert service.reader.get("/follow-ups/referral").text.count("Overdue</span>") == 1

    service.reader.put("/api/visits/1/follow-ups/referral", json={"note": "booked"})
    assert service.reader.put("/api/visits/3/follow-ups/referral").status_code == 409
    assert patients(service, path) == ["B1", "D1"]
    exported = service.reader.get(f"{path}/csv?status=done").content.decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(exported))
    assert (row["patient"], row["note"], row["due"]) == ("'=A1", "booked", days_ago(-60))

    service.sign(service.get(1), 3).raise_for_status()  # It has become urgent.
    service.sign(service.get(2), 0).raise_for_status()
    assert patients(service, path) == ["=A1", "D1"]
    service.reader.put("/api/visits/4/follow-ups/referral").raise_for_status()
    service.reader.delete("/api/visits/4/follow-ups/referral").raise_for_status()
    assert patients(service, path) == ["=A1", "D1"]


@pytest.mark.parametrize("grade", [0, 3])
def test_a_retake_is_listed_until_a_later_visit_is_whole(service, grade):
    path = "/api/follow-ups/retake"
    service.photograph("P1", "left", grade), service.photograph("P1", "right", dark=True)
    (row,) = service.reader.get(path).json()
    assert (row["eyes_to_retake"], row["status"]) == ("right", "overdue")
    service.visit("P1", visit="2025-03-01")
    assert patients(service, path) == ["P1"]
    later = service.visit("P1", visit="2026-04-01")
    assert patients(service, path) == []
    service.reader.patch(f"/api/visits/{later['id']}", json={"patient": "P2"}).raise_for_status()
    assert patients(service, path) == ["P1"]
