"""Photographs that come through a folder."""

import threading

import pytest

from drjax.data import folders
from drjax.identity import eyes
from drjax.service import arrivals, refiling, watched_files
from tests.service import stand_ins
from tests.service.inboxes import Inbox


@pytest.fixture
def inbox(start, tmp_path):
    return Inbox(start(works=False), tmp_path / "inbox", "{patient}/{eye}")


def test_a_folder_without_permission_is_told_once_and_holds_back_its_patient(
    inbox, monkeypatch, capsys
):
    inbox.pair("P1/")
    (inbox.folder / "P1/Roe").mkdir()
    contents = folders.Contents(["P1/left.png", "P1/right.png"], {"P1/Roe/": folders.FORBIDDEN})
    with monkeypatch.context() as closed:
        closed.setattr(folders, "scan", lambda *_, **__: contents)
        assert inbox.outcomes(is_late=True) == {"P1": "retake", "": "retake"}
    told = capsys.readouterr().out
    assert told.count("no permission") == 1 and "Roe" not in told
    assert inbox.outcomes() == {"P1": "clear"}


def test_a_file_is_taken_only_once_it_is_whole(inbox):
    whole = stand_ins.picture("left", kind="JPEG")
    half = whole[: len(whole) // 2]
    dicom = stand_ins.as_file(stand_ins.dataset("P2", "left"))
    for part in b"", bytes(len(whole)), half, half.ljust(len(whole), b"\0"):
        inbox.put("P1/left.jpg", part)
        inbox.put("IM0001", dicom[: len(part)])
        assert inbox.visits() == []
    inbox.put("P1/left.jpg", whole)
    inbox.put("P1/right.png", stand_ins.picture("right"))
    inbox.put("IM0001", dicom)
    assert inbox.visits() == [("P1", "2026-03-01", "clear"), ("P2", "2026-03-01", "retake")]
    assert len(inbox.service.files()) == 3


def test_a_file_that_stays_broken_or_is_of_an_unread_type_counts(inbox):
    for seed, patient in enumerate(["P1", "P2"]):
        for eye in eyes.BOTH:
            inbox.put(f"{patient}/{eye}.png", stand_ins.picture(eye, seed=seed))
    inbox.put("P1/left.jpg", stand_ins.picture("left", kind="JPEG")[:2000])
    inbox.put("P2/left.heic", b"\0\0\0\x18ftypheic")
    assert inbox.outcomes(is_late=True) == {"P1": "retake", "P2": "retake"}


def test_next_years_file_of_the_same_name_is_another_visit(inbox):
    inbox.put("P1/left.png", stand_ins.picture("left"))
    inbox.visits()
    inbox.put("P1/left.png", stand_ins.picture("left"), "2026-04-01 12:00")  # It was only touched.
    inbox.put("P1/right.png", stand_ins.picture("right"), "2027-03-01 12:00")
    assert inbox.visits() == [("P1", "2026-03-01", "retake"), ("P1", "2027-03-01", "retake")]


@pytest.mark.parametrize(
    ("prefixes", "unassigned"),
    [
        (["7/", "8/"], "7/IMG_0042.png"),
        (["7/", "8/"], "7/more/IMG_0042.png"),
        (["7_", "8_"], "7_again_left.png"),
        (["7_", "8_"], "scan of 7.png"),
        (["7_", "8_"], "7_left_2.jpg_original"),
        (["7_", "8_"], "7_left_3"),
    ],
)
def test_a_file_that_may_be_a_patients_reopens_her_signed_visit(inbox, prefixes, unassigned):
    for prefix in prefixes:
        inbox.pair(prefix)
    assert inbox.outcomes() == {"7": "clear", "8": "clear"}
    for patient in "7", "8":
        inbox.service.sign(inbox.visit_of(patient)).raise_for_status()
    inbox.put(unassigned, stand_ins.picture("left", 3, seed=99))
    outcomes = inbox.outcomes(is_late=True)
    assert (outcomes["7"], outcomes["8"]) == ("retake", "clear")
    assert [inbox.visit_of(patient)["state"] for patient in "78"] == ["reopened", "signed"]
    assert "7" in inbox.service.queue()


def test_a_file_without_a_patient_counts_whatever_its_day_and_however_many_came_before(inbox):
    for year in range(6):
        for eye in eyes.BOTH:
            data = stand_ins.dataset("A1", eye, seed=year, StudyDate=f"{2020 + year}0301")
            inbox.put(f"smith/{year}{eye}.dcm", stand_ins.as_file(data))
    inbox.pair("P2/")
    assert {outcome for *_, outcome in inbox.visits()} == {"clear"}
    inbox.put("smith/L2.dcm", stand_ins.as_file(data)[:300], "2026-05-05")
    assert [patient for patient, _, outcome in inbox.visits(True) if outcome == "clear"] == ["P2"]
    for path in (inbox.folder / "smith").glob("[0-9]*"):
        path.unlink()
    assert {outcome for patient, _, outcome in inbox.visits(True) if patient == "A1"} == {"retake"}


def test_a_file_that_is_being_copied_holds_its_visit_back(inbox):
    inbox.pair("11_")
    assert inbox.outcomes() == {"11": "clear"}
    sick = stand_ins.picture("left", 3, seed=5, kind="JPEG")
    inbox.put("11_left_2.jpg", sick[:2000])
    assert inbox.outcomes() == {"11": "retake"} and inbox.visit_of("11")["waiting"] == 1
    (inbox.folder / "11_left_2.jpg").unlink()
    assert inbox.outcomes() == {"11": "clear"}
    inbox.put("11_left_2.jpg", sick[:2000].ljust(len(sick), b"\0"))
    assert inbox.outcomes(is_late=True) == {"11": "retake"} and not inbox.visit_of("11")["waiting"]
    inbox.put("11_left_2.jpg", sick)
    assert inbox.outcomes() == {"11": "refer"}
    assert [row["status"] for row in inbox.visit_of("11")["photographs"]] == ["ok"] * 3


def test_a_wait_does_not_outlast_a_restart_without_the_file(inbox, start):
    inbox.pair("11_")
    inbox.put("11_left_2.jpg", b"")
    assert inbox.outcomes() == {"11": "retake"}
    inbox.service.stop()
    assert start(works=False).get(1)["outcome"] == "clear"


def test_no_visit_is_clear_while_one_of_its_files_waits_its_turn(inbox, monkeypatch):
    inbox.put("11_left_2.png", stand_ins.picture("left", 3, seed=5), "2026-03-01 09:00")
    inbox.pair("11_")
    take = watched_files.take
    monkeypatch.setattr(
        watched_files,
        "take",
        lambda clinic, file, *rest: "_2" not in file.name and take(clinic, file, *rest),
    )
    assert inbox.outcomes() == {"11": "retake"}


def test_a_file_that_is_too_large_counts_at_once(inbox, monkeypatch):
    inbox.pair("55_")
    monkeypatch.setattr(arrivals, "MAX_BYTES", 200_000)
    inbox.put("55_left_2.tif", bytes(200_001))
    assert inbox.outcomes() == {"55": "retake"} and not inbox.visit_of("55")["waiting"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_visit_may_run_over_midnight(inbox, order):
    files = [("left", 3, "2026-03-01 23:59"), ("left_2", 0, "2026-03-02 00:01")]
    for name, grade, when in [*files, ("right", 0, "2026-03-02 00:02")][::order]:
        inbox.put(f"66_{name}.png", stand_ins.picture(name.split("_")[0], grade, seed=grade), when)
        found = inbox.visits()
    assert [outcome for *_, outcome in found] == ["refer"]


def test_a_file_that_is_overwritten_with_the_same_size_and_time_is_taken(inbox):
    for eye in eyes.BOTH:
        inbox.put(f"11_{eye}.bmp", stand_ins.picture(eye, kind="BMP"), "2000-01-01 12:00")
    assert inbox.outcomes() == {"11": "clear"}
    inbox.put("11_left.bmp", stand_ins.picture("left", 3, kind="BMP"), "2000-01-01 12:00")
    assert Inbox(inbox.service, inbox.folder).outcomes() == {"11": "refer"}


def test_equal_unreadable_files_count_each_where_it_lies(inbox):
    for patient in "P3", "P4":
        inbox.pair(f"{patient}/")
        inbox.put(f"{patient}/more.dcm", bytes(4096))
    inbox.pair("22_")
    inbox.put("22_left_1.jpg", b"", "2025-03-01")
    inbox.put("22_left_3.jpg", b"")
    assert {outcome for *_, outcome in inbox.visits(is_late=True)} == {"retake"}


TABLE = b"image,patient,eye\nIMG_13_left.png,556677,left\nIMG_13_right.png,556677,right\n"


@pytest.mark.parametrize("is_first", [True, False])
def test_a_table_names_the_patient_whenever_it_comes_and_takes_nothing_back(inbox, is_first):
    if is_first:
        inbox.put("Ann Lee/labels.csv", TABLE)
        assert inbox.outcomes(is_late=True) == {"556677": "retake"}
    inbox.pair("Ann Lee/IMG_13_")
    inbox.visits()
    inbox.put("Ann Lee/labels.csv", TABLE)
    assert inbox.outcomes() == {"556677": "clear"} and len(inbox.service.files()) == 2
    for name in "IMG_13_left.png", "labels.csv":
        (inbox.folder / "Ann Lee" / name).unlink()
        assert inbox.outcomes(is_late=True) == {"556677": "clear"}
    number = inbox.visit_of("556677")["id"]
    for kind in "dicom", "fhir":
        report = inbox.service.reader.get(f"/api/visits/{number}/{kind}").content
        assert b"556677" in report and b"Ann Lee" not in report


@pytest.mark.parametrize("is_prompt", [True, False])
def test_a_table_that_names_another_patient_is_a_correction_only_at_first(
    inbox, monkeypatch, is_prompt
):
    inbox.put("labels.csv", TABLE)
    inbox.pair("IMG_13_")
    assert inbox.outcomes() == {"556677": "clear"}
    monkeypatch.setattr(refiling, "_CORRECTION_SECONDS", 600 if is_prompt else 0)
    inbox.put("labels.csv", TABLE.replace(b"556677", b"42"))
    assert inbox.outcomes() == (
        {"42": "clear"} if is_prompt else {"42": "retake", "556677": "retake"}
    )


@pytest.mark.parametrize(
    "rows",
    [
        b"10_left.png,10,2025-03-01\n10_right.png,10,2026-03-01",
        b"10_left.png,A10,\n10_right.png,B10,",
    ],
)
def test_a_late_table_reopens_a_signed_visit_only_if_it_parts_the_eyes(inbox, rows):
    inbox.pair("10_")
    inbox.visits()
    inbox.service.sign(inbox.visit_of("10")).raise_for_status()
    inbox.put(
        "list.csv", b"image,patient,date\n10_left.png,P10,2026-03-01\n10_right.png,P10,2026-03-01"
    )
    assert inbox.outcomes() == {"10": "clear"} and inbox.visit_of("10")["state"] == "signed"
    inbox.put("list.csv", b"image,patient,date\n" + rows)
    assert inbox.outcomes() == {"10": "retake"}


def test_a_row_that_is_struck_out_is_taken_back(inbox):
    inbox.put("labels.csv", TABLE)
    inbox.pair("IMG_13_")
    assert inbox.outcomes() == {"556677": "clear"}
    inbox.put("labels.csv", TABLE.rpartition(b"IMG_13_right")[0])
    assert inbox.outcomes() == {"556677": "retake", "IMG_13": "retake"}


def test_a_renamed_file_is_filed_anew_and_a_moved_one_stays(inbox):
    def rename(old, new):
        for eye in eyes.BOTH:
            (inbox.folder / f"{new}{eye}.png").parent.mkdir(exist_ok=True)
            (inbox.folder / f"{old}{eye}.png").rename(inbox.folder / f"{new}{eye}.png")

    inbox.pair("10_")
    inbox.visits()
    rename("10_", "11_")
    assert inbox.outcomes() == {"11": "clear"}
    inbox.service.sign(inbox.visit_of("11")).raise_for_status()
    rename("11_", "done/11_")
    assert inbox.outcomes() == Inbox(inbox.service, inbox.folder).outcomes() == {"11": "clear"}
    assert inbox.visit_of("11")["state"] == "signed" and len(inbox.service.files()) == 2


def test_a_copy_that_stalls_holds_back_older_files_until_it_is_whole(inbox):
    inbox.pair("10_")
    whole = stand_ins.picture("left", seed=5)
    inbox.put("10_left_2.png.part", whole[:500] + bytes(500) + whole[1000:2000], "2026-04-01")
    assert inbox.outcomes() == inbox.outcomes(is_late=True) == {"10": "retake"}
    assert len(inbox.visits()) == 1
    (inbox.folder / "10_left_2.png.part").unlink()
    inbox.put("10_left_2.png", whole)
    assert inbox.visits() == [("10", "2026-03-01", "clear")] and len(inbox.service.files()) == 3


def test_a_restart_with_a_pattern_settles_what_it_was_asked_for(inbox):
    inbox.put("10_left_18.png", stand_ins.picture("left"))
    inbox.put("10_right_19.png", stand_ins.picture("right"))
    assert inbox.outcomes() == {"10": "retake"}
    assert Inbox(inbox.service, inbox.folder, "{patient}_{eye}_*").outcomes() == {"10": "clear"}
    again = Inbox(inbox.service, inbox.folder, "{patient}_{eye}_{visit}")
    assert again.visits() == [("10", "18", "retake"), ("10", "19", "retake")]


def test_tomorrows_table_takes_none_of_todays_files(inbox):
    inbox.put("monday/labels.csv", TABLE)
    inbox.pair("monday/IMG_13_")
    inbox.put("tuesday/labels.csv", TABLE.replace(b"556677", b"42"))
    assert inbox.outcomes() == {"556677": "clear"}


def test_a_table_that_contradicts_a_signature_reopens_the_visit(inbox):
    inbox.pair("IMG_13_")
    inbox.visits()
    inbox.service.sign(inbox.visit_of("IMG_13")).raise_for_status()
    inbox.put("labels.csv", TABLE)
    assert inbox.outcomes() == {"IMG_13": "retake", "556677": "retake"}


def test_a_table_that_cannot_be_read_withholds_what_is_not_signed(inbox, capsys):
    inbox.pair("1_")
    inbox.pair("2_")
    inbox.visits()
    inbox.service.sign(inbox.visit_of("1")).raise_for_status()
    inbox.put("labels.csv", "image,patient\n1_left.png,Müller".encode("latin-1"))
    assert inbox.outcomes() == {"1": "clear", "2": "retake"}
    assert "A table in the watched folder cannot be read" in capsys.readouterr().out
    inbox.put("labels.csv", b"image,patient\n1_left.png,1")
    assert inbox.outcomes() == {"1": "clear", "2": "clear"}


@pytest.mark.parametrize("order", [1, -1])
def test_a_jpeg_beside_its_dicom_file_makes_no_visit_and_leaves_a_signature_alone(inbox, order):
    def put(number, eye, day):
        data = stand_ins.dataset("T100", eye, seed=number, is_jpeg=True, StudyDate=day)
        files = {
            "dcm": stand_ins.as_file(data),
            "jpg": stand_ins.picture(eye, 0, number, kind="JPEG"),
        }
        for suffix, content in list(files.items())[::order]:
            inbox.put(f"IMG_{number}.{suffix}", content)
            inbox.visits()

    put(1, "left", "20250301")
    put(2, "right", "20250301")
    assert inbox.visits() == [("T100", "2025-03-01", "clear")]
    inbox.service.sign(first := inbox.visit_of("T100")).raise_for_status()
    put(3, "left", "20260301")
    assert inbox.visits() == [("T100", "2025-03-01", "clear"), ("T100", "2026-03-01", "retake")]
    assert inbox.service.get(first["id"])["state"] == "signed"


def test_no_file_stops_the_watcher(inbox, monkeypatch):
    inbox.pair("3_")
    inbox.pair("4_")
    for seed, name in enumerate(["fundus_\u2460.png", "caf\udce9/9_left.png", "4_left_2.png"], 50):
        inbox.put(name, stand_ins.picture("left", seed=seed), "2026-03-01 13:00")
    (inbox.folder / "/".join(["deep"] * 105)).mkdir(parents=True)
    of_file = arrivals.of_file
    monkeypatch.setattr(
        arrivals, "of_file", lambda *given: 1 / 0 if "_2" in given[1] else of_file(*given)
    )
    assert inbox.outcomes() == {"": "retake", "3": "clear", "4": "retake", "9": "retake"}


def test_an_erased_patient_is_not_taken_again_after_a_restart(inbox):
    inbox.put("P1/left.png", stand_ins.picture("left"))
    assert inbox.visits()
    inbox.service.admin.delete("/api/patients/P1").raise_for_status()
    (inbox.folder / "P1/left.png").chmod(0o400)
    assert Inbox(inbox.service, inbox.folder, "{patient}/{eye}").visits() == []
    assert (inbox.folder / "P1/left.png").exists()


def test_it_goes_on_when_a_lost_folder_is_back(inbox, eventually, capsys):
    inbox.folder.rmdir()
    stop = threading.Event()
    thread = threading.Thread(target=inbox.watcher.watch, args=(stop,))
    thread.start()
    try:
        eventually(lambda: "Reading the watched folder failed" in capsys.readouterr().out)
        inbox.folder.mkdir()
        inbox.put("P1/left.png", stand_ins.picture("left"))
        eventually(inbox.service.files)
    finally:
        stop.set()
        thread.join()
