"""Photographs that come by HTTP: their rows, their visits, and what is refused."""

import errno
import socket
from concurrent import futures

import pytest

from drjax.screening import tables
from drjax.screening.examination import Examined
from drjax.service import arrivals, backlog, chairside, originals
from drjax.service.web import api_photographs
from tests.service import programme, stand_ins

FORM = {"patient": "P1", "visit": "2026-03-01", "eye": "left", "camera": "one"}


def test_a_visit_is_clear_only_once_both_eyes_are(service):
    first = service.photograph("P1", "left", 1)
    assert set(tables.GRADE_COLUMNS) <= set(first)
    assert (first["grade"], first["outcome"], first["patient_refer"]) == (1, "clear", None)
    (visit,) = service.reader.get("/api/visits", params={"patient": "p1"}).json()
    assert set(tables.VISIT_COLUMNS) <= set(visit)
    assert (visit["outcome"], visit["retake"]) == ("retake", "right eye: take a photograph")

    dark = service.photograph("p1", "right", dark=True, visit="1 March 2026")
    assert (dark["status"], dark["visit_id"]) == ("too dark", visit["id"])
    assert "raise the flash" in service.get(visit["id"])["retake"]
    assert service.photograph("P1", "right")["patient_refer"] == 0
    visit = service.get(visit["id"])
    assert [visit[key] for key in ("outcome", "left_grade", "right_grade")] == ["clear", 1, 0]
    assert service.photograph("P1", "right", visit="2027-03-01")["patient_refer"] is None


def test_a_visit_is_not_clear_while_a_photograph_waits(start):
    service = start(works=False)
    for eye in "left", "right":
        row = service.photograph("P1", eye, wait=False)
        assert service.grader.grade_next()
    assert service.get(row["visit_id"])["outcome"] == "clear"
    reply = service.send(stand_ins.picture("left", 3, seed=5), wait=False, **FORM)
    assert (reply.status_code, reply.json()["outcome"]) == (202, None)
    visit = service.get(row["visit_id"])
    assert (visit["outcome"], visit["waiting"]) == ("retake", 1)
    assert service.sign(visit).status_code == 409
    service.stop()
    assert start().send(stand_ins.picture("left", 3, seed=5), **FORM).json()["urgency"] == "urgent"


def test_the_same_photograph_sent_many_times_at_once_is_one(service):
    content = stand_ins.picture("left")
    with futures.ThreadPoolExecutor(6) as pool:
        rows = list(pool.map(lambda n: service.send(content, f"{n}.png", **FORM).json(), range(6)))
    assert {(row["id"], row["status"]) for row in rows} == {(1, "ok")}
    assert [path.read_bytes() for path in service.files()] == [content]


def test_one_picture_under_two_patients_clears_neither_until_it_is_withdrawn(service):
    service.photograph("P1", "right")
    ours = service.photograph("P1", "left", seed=7)
    service.photograph("P2", "right")
    theirs = service.photograph("P2", "left", seed=7)
    for row in ours, theirs:
        visit = service.get(row["visit_id"])
        assert visit["outcome"] == "retake" and "is the same picture as" in visit["conflicts"][0]
        assert "filed under another patient" in visit["conflicts"][0]
        assert (
            f'href="/visits/{3 - visit["id"]}"' in service.reader.get(f"/visits/{visit['id']}").text
        )
    assert service.photographer.delete(f"/api/photographs/{theirs['id']}").status_code == 204
    assert service.get(ours["visit_id"])["outcome"] == "clear"
    assert [row["id"] for row in service.get(theirs["visit_id"])["withdrawn"]] == [theirs["id"]]


def test_a_photographer_cannot_withdraw_a_referral(service):
    row = service.photograph("P1", "left", 3)
    assert service.photographer.delete(f"/api/photographs/{row['id']}").status_code == 403
    assert service.reader.delete(f"/api/photographs/{row['id']}").status_code == 204
    assert service.reader.get("/api/visits").json() == []


def test_dicom_tags_stand_in_for_the_form_and_may_contradict_it(service):
    tags = {"IssuerOfPatientID": "north", "ManufacturerModelName": "NW400", "StationName": "room 2"}
    row = service.send(stand_ins.as_file(stand_ins.dataset("A7", "left", **tags))).json()
    assert [row[key] for key in FORM] == ["A7", "2026-03-01", "left", "NW400 room 2"]
    wrong = stand_ins.as_file(stand_ins.dataset("A8", "right", **tags))
    visit = service.get(service.send(wrong, patient="A7").json()["visit_id"])
    assert (visit["id"], visit["outcome"]) == (row["visit_id"], "retake")
    assert "its patient is A7 by the form, but A8 by DICOM" in visit["reason"]


def test_a_name_that_tells_of_the_other_eye_is_a_conflict(service):
    service.photograph("P1", "right", name="Patient031_R.png")
    row = service.photograph("P1", "left", name="P1_OD.png")
    assert service.get(row["visit_id"])["conflicts"] == [
        "P1_OD.png: its eye is left by the form, but right by the name"
    ]


def test_one_eye_is_enough_if_it_is_the_only_one(service):
    visit = service.get(service.photograph("P1", "left", only_eye="true")["visit_id"])
    assert (visit["outcome"], visit["eyes"]["right"]["lack"]) == ("clear", "absent")


def test_names_stay_text(service, tmp_path, odd_name):
    patient = "../../" + odd_name.replace("\\", "")
    row = service.photograph(patient, "left", 3, name="../../out.png", camera="<i>", visit="<u>")
    assert (row["patient"], row["image"]) == (patient, "out.png")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    number = row["visit_id"]
    for path in "/queue", f"/visits/{number}", f"/visits/{number}/report", "/chair":
        html = service.admin.get(path).raise_for_status().text
        assert "=&lt;b&gt;a_b" in html and not any(
            markup in html for markup in ("<b>a_b", "<i>", "<u>")
        )


def test_a_form_that_does_not_say_enough_is_refused_and_stores_nothing(service):
    content = stand_ins.picture("left")
    for changes, words in [
        ({"patient": " "}, "needs `patient`"),
        ({"patient": "anonymous"}, "names nobody"),
        ({"patient": "x1" * 40}, "64 printable characters"),
        ({"visit": ""}, "needs `visit`"),
        ({"eye": ""}, "needs `eye`"),
        ({"eye": "both"}, "say left or right"),
        ({"only_eye": "perhaps"}, "only_eye"),
        ({"eye": ["left", "right"]}, "a field twice"),
    ]:
        reply = service.send(content, **FORM | changes)
        assert reply.status_code == 422 and words in reply.json()["detail"], changes
    assert "`file`" in service.photographer.post("/api/photographs", json=FORM).json()["detail"]
    scan = stand_ins.as_file(stand_ins.dataset("P1", "left", Modality="OPT"))
    assert "OCT" in service.send(scan).json()["detail"]
    assert service.files() == []


def test_a_file_that_cannot_be_read_keeps_its_visit_from_being_clear(service):
    number = service.visit("P1")["id"]
    assert service.send(b"%PDF-1.7", **FORM).json()["status"] == "a PDF document"
    assert service.get(number)["outcome"] == "retake"


@pytest.mark.parametrize(("role", "status"), [("photographer", 413), ("stranger", 401)])
def test_a_large_upload_is_refused_before_it_is_sent(service, role, status):
    size = 2 * arrivals.MAX_BYTES if status == 413 else arrivals.MAX_BYTES
    token = getattr(service, role).headers.get("Authorization", "")
    head = f"POST /api/photographs HTTP/1.1\r\nHost: a\r\nAuthorization: {token}\r\n"
    head += f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {size}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", service.admin.base_url.port), 30) as connection:
        connection.sendall(head.encode())
        assert connection.makefile().readline().split()[1] == str(status)


def test_a_full_disk_refuses_cleanly(service, monkeypatch):
    def fill(target, content):
        target.parent.mkdir(parents=True)
        target.write_bytes(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    content = stand_ins.picture("left")
    for name, value in ("RESERVE_BYTES", 2**62), ("_write", fill):
        with monkeypatch.context() as patch:
            patch.setattr(originals, name, value)
            reply = service.send(content, **FORM)
        assert reply.status_code == 507 and "disk is full" in reply.json()["detail"]
        assert service.files() == service.reader.get("/api/visits").json() == []
    assert service.send(content, **FORM).json()["status"] == "ok"


def test_a_file_that_a_crash_left_unacknowledged_goes_at_the_next_start(start):
    service = start()
    service.photograph("P1", "left")
    with originals.adding(service.store, b"half", ".jpg"):
        pass
    assert len(service.files()) == 2
    service.stop()
    assert [path.suffix for path in start().files()] == [".png"]


def test_a_photograph_that_the_grader_fails_on_is_tried_again_at_the_next_start(start, capsys):
    service = start()
    service.engine.function = lambda crops: {}["Jane Roe"]
    row = service.photograph("P1", "left", 3)
    assert (row["status"], row["outcome"]) == ("the grader failed on it", "retake")
    assert "KeyError" in capsys.readouterr().out
    signed = service.sign(service.visit("P2"), 1).json()
    service.stop()
    again = start(works=False)
    assert again.grader.grade_next() and again.get(row["visit_id"])["outcome"] == "refer"
    assert not again.grader.grade_next() and again.get(signed["id"])["state"] == "signed"


def test_senders_take_turns_and_the_chair_goes_first(start, monkeypatch):
    service = start(works=False)
    old = [service.photograph(f"A{n}", "left", wait=False, camera="old")["id"] for n in range(5)]
    new = service.photograph("B1", "left", wait=False, camera="new")["id"]
    monkeypatch.setattr(api_photographs, "_WAIT_SECONDS", 0)
    awaited = service.photograph("C1", "left", camera="old")["id"]
    service.photographer.get("/chair/encounters", params={"patient": "A3"})
    order = []
    with service.store.reading() as db:
        while number := backlog.first(db, but=order):
            order.append(number)
    assert order == [old[3], old[0], new, awaited, old[1], old[2], old[4]]


def test_visits_come_in_pages(service):
    for number in range(5):
        service.photograph(f"P{number}", "left")
    found, url = [], "/api/visits?limit=2"
    while url:
        reply = service.reader.get(url)
        found.append([visit["patient"] for visit in reply.json()])
        url = reply.links.get("next", {}).get("url")
    assert found == [["P4", "P3"], ["P2", "P1"], ["P0"]]


def test_the_chair_says_what_to_do_and_tells_no_grade(service):
    def page():
        return service.photographer.get("/chair/encounters").raise_for_status().text

    service.photograph("P1", "left", 3)
    assert page().count("Done") == page().count("Not taken yet") == 1
    service.photograph("P1", "right", dark=True)
    assert "Take it again" in page() and "Too dark: raise the flash" in page()
    for _ in range(2):
        service.photograph("P1", "right", dark=True)
    assert page().count("Done") == 2 and "three tries are enough" in page().lower()
    assert "severe" not in page().lower()


def test_spellings_of_an_id_or_a_camera_are_one(service):
    first = service.photograph("Zoe\u0301  5", "left", camera="Topcon room 1")
    second = service.photograph("zo\u00e9 5", "right", camera="topcon  room 1")
    assert first["visit_id"] == second["visit_id"] and second["camera"] == "Topcon room 1"
    assert service.get(first["visit_id"])["outcome"] == "clear"
    assert service.admin.delete("/api/patients/ZOE\u0301 5").json()["photographs"] == 2


@pytest.mark.parametrize("fault", ["dark", "disc", "other eye"])
def test_a_referred_eye_that_was_not_seen_well_is_to_be_taken_again(start, fault):
    service = start(works=False)

    def state_after(eye, examined, grade):
        service.photograph(eye=eye, patient="P1", wait=False)
        service.grader._look_at = lambda *_: (examined, programme.answer(grade))
        service.grader.grade_next()
        with service.store.reading() as db:
            (encounter,) = chairside.recent(db)
        return encounter.eyes[1].state

    state_after("right", Examined("ok", "", "macula", disc_side=1), 0)
    examined = {
        "dark": Examined("ok", "too dark", "macula", disc_side=-1),
        "disc": Examined("ok", "", "disc"),
        "other eye": Examined("ok", "", "macula", disc_side=1),
    }
    assert state_after("left", examined[fault], 3) == chairside.AGAIN
    visit = service.get(1)
    assert (visit["outcome"], visit["eyes"]["left"]["grade"], visit["eyes"]["left"]["lack"]) == (
        "refer",
        3,
        "",
    )
    assert state_after("left", Examined("ok", "", "macula", disc_side=-1), 0) == chairside.DONE
    assert service.get(1)["outcome"] == "refer"
