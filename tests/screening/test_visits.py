"""From files to visits. A file's content stands for its outcome, so no model is needed."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drjax.data import domains, manifest, patients
from drjax.screening import intake, results, tables, visits
from drjax.screening.engine import Answer, Card
from drjax.screening.examination import Examined
from tests.screening.test_examination import as_dicom

RESULTS = {  # Status, grade, flaw
    "well": ("ok", 0, ""),
    "ill": ("ok", 3, ""),
    "poor": ("ok", 0, "hazy"),
    "poor and ill": ("ok", 2, "hazy"),
    "dark": ("too dark", None, "too dark"),
    "damaged": ("damaged file", None, ""),
}
CARD = Card("", 0)


def decide(images, found, owners):
    """The tables of photographs and of visits."""
    screened = []
    for image, (status, grade, flaw), who in zip(images, found, owners, strict=True):
        answer = None if grade is None else Answer(np.eye(5)[grade])
        result = results.decide(CARD, Examined(status, flaw), answer)
        screened.append(result._replace(image=image, who=who))
    by_visit = visits.visits(screened)
    table = tables.of_visits(by_visit).assign(members=[x.members for x in by_visit])
    return tables.of_results(CARD, screened, by_visit), table


@pytest.fixture
def screen(tmp_path):
    """Takes each file's result, with any DICOM tags. Gives the visits in brief, and the notes."""

    def screen(files, pattern=None):
        kinds = {}
        for name, kind in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
            if name.endswith(".dcm"):
                kind, tags = kind
                as_dicom(tmp_path / name, np.zeros((4, 4, 3), np.uint8), **tags)
            kinds[tmp_path / name] = kind
        taken = intake.take([tmp_path], pattern)
        images, sources, owners, statuses = zip(*taken.photographs, strict=True)
        found = [
            (status, None, "") if status else RESULTS[kinds[path]]
            for path, status in zip(sources, statuses, strict=True)
        ]
        _, screen.table = decide(images, found, owners)
        brief = screen.table[["patient", "visit", "outcome"]].agg(" ".join, axis=1)
        return sorted(" ".join(x.split()) for x in brief), " ".join(taken.notes)

    return screen


def both(prefix, left, right, **tags):
    return {
        f"{prefix}{side}.dcm": (kind, {"ImageLaterality": side, **tags})
        for side, kind in zip("LR", (left, right), strict=True)
    }


def test_a_folder_for_each_patient(screen):
    files = {"M1/OD_a.jpg": "ill", "M1/OS_a.jpg": "well", "M2/OD_a.jpg": "well"}
    files["M2/OS_a.jpg"] = "well"
    assert screen(files, "{patient}/{eye}_*") == (["M1 refer", "M2 clear"], "")
    found, notes = screen(files)
    assert "clear" not in " ".join(found) and "--names" in notes


def test_a_pattern_parts_clinics_and_visits(screen):
    files = {
        f"{clinic}/7/{year}/{eye}_1.jpg": "ill" if (clinic, year) == ("a", 2025) else "well"
        for clinic, year in (("a", 2025), ("a", 2026), ("b", 2025))
        for eye in ("left", "right")
    }
    found, _ = screen(files, "*/{patient}/{visit}/{eye}_*")
    assert found == ["7 2025 clear", "7 2025 refer", "7 2026 clear"]


def test_a_folder_for_each_eye(screen):
    assert screen({"left/10_left.jpg": "well", "right/10_right.jpg": "ill"})[0] == ["10 refer"]


def test_copies_letter_case_and_unread_files(screen):
    files = {f"{n}_{eye}.jpg": "well" for n in (11, 14, 15) for eye in ("left", "right")}
    files |= {"11_right (2).jpg": "ill", "P12_left.jpg": "well", "p12_right.jpg": "ill"}
    files |= {"14_right.heic": "", "15_right.xml": ""}
    assert screen(files)[0] == ["11 refer", "14 retake", "15 clear", "P12 refer"]


def test_a_listed_file_that_is_missing_and_an_eye_that_cannot_be_taken(screen, tmp_path):
    rows = "image,patient,eye,Only eye\na.jpg,16,L,\nb.jpg,16,R,\nc.jpg,17,L,left\nd.jpg,18,L,\n"
    (tmp_path / "labels.csv").write_text(rows)
    found, _ = screen(dict.fromkeys(["a.jpg", "c.jpg", "d.jpg"], "well"))
    assert found == ["16 retake", "17 clear", "18 retake"]
    assert screen.table["reason"][0].startswith("b.jpg: file not found")


def test_a_workbook_with_dates(screen, tmp_path):
    book, day = openpyxl.Workbook(), pd.Timestamp("2025-03-01").to_pydatetime()
    for row in ["File", "MRN", "Eye", "Date"], ["a", 17, "OS", day], ["b", 17, "OD", "1 Mar 2025"]:
        book.active.append(row)
    book.save(tmp_path / "Clinic list.xlsx")
    assert screen({"a.jpg": "well", "b.jpg": "ill"})[0] == ["17 2025-03-01 refer"]


@pytest.mark.parametrize("stray", ["OS_disc.jpg", "64_left.jpg"])
def test_a_jpeg_beside_a_patients_dicom_files(screen, stray):
    files = both("", "well", "well", PatientID="64", StudyDate="20250301") | {stray: "ill"}
    found = screen(files)[0]
    assert "64 2025-03-01 retake" in found and any("refer" in x for x in found)


def test_a_stray_among_many_patients_holds_only_the_one_that_it_names(screen):
    files = {f"{n}_{eye}.jpg": "well" for n in (1, 2) for eye in ("left", "right")}
    found, notes = screen(files | {"2 extra.jpg": "ill"})
    assert found == ["1 clear", "2 retake", "refer"] and "1 photographs have no patient" in notes


def test_two_visits_and_two_issuers(screen, tmp_path):
    files = both("old", "ill", "ill", PatientID="20", StudyDate="20250301")
    files |= both("new", "well", "well", PatientID="20", StudyDate="20260301")
    files |= both("a", "well", "well", PatientID="1001", IssuerOfPatientID="A")
    files |= both("b", "ill", "ill", PatientID="1001", IssuerOfPatientID="B")
    expected = ["1001 clear", "1001 refer", "20 2025-03-01 refer", "20 2026-03-01 clear"]
    assert screen(files)[0] == expected
    for_training = domains.read(manifest.Domain("clinic", tmp_path), {}).rows["patient"]
    assert set(for_training) == {"20", "A/1001", "B/1001"}


def test_a_placeholder_names_nobody(screen):
    files = both("1_", "well", "well", PatientID="ANONYMIZED")
    found, notes = screen(files | both("2_", "ill", "well", PatientID="ANONYMIZED"))
    assert found == ["1 clear", "2 refer"] and "ANONYMIZED" in notes


PHOTOGRAPH = st.tuples(st.sampled_from("12"), st.sampled_from("lr"), st.sampled_from(list(RESULTS)))


@given(st.lists(PHOTOGRAPH, min_size=1, max_size=10))
def test_clear_needs_a_clear_photograph_of_both_eyes_and_nothing_unread(photographs):
    images = [f"{patient}_{eye}{n}.jpg" for n, (patient, eye, _) in enumerate(photographs)]
    who = [patients.identify(image, None) for image in images]
    rows, table = decide(images, [RESULTS[x[2]] for x in photographs], who)
    flags = rows["patient_refer"].fillna(-1)
    for visit in table.itertuples():
        own = {(eye, kind) for patient, eye, kind in photographs if patient == visit.patient}
        kinds = {kind for _, kind in own}
        if kinds & {"ill", "poor and ill"}:
            expected = "refer", 1
        elif {("l", "well"), ("r", "well")} <= own and "damaged" not in kinds:
            expected = "clear", 0
        else:
            expected = "retake", -1
        assert {(visit.outcome, flag) for flag in flags[visit.members]} == {expected}
        assert bool(visit.reason) == (visit.outcome != "clear")
