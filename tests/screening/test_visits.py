"""From files to visits. A file's content stands for its outcome, so no model is needed."""

import itertools
import json
import re
import shlex

import openpyxl
import pandas as pd
import pytest

from drjax import errors
from drjax.data import domains, manifest
from drjax.identity import record, sources
from drjax.screening import blockers, intake, visits
from tests.screening.clinics import Clinic, result_of


@pytest.fixture
def screen(tmp_path):
    return Clinic(tmp_path)


def both(prefix, left, right, **tags):
    return {
        f"{prefix}{side}.dcm": (kind, {"ImageLaterality": side, **tags})
        for side, kind in zip("LR", (left, right), strict=True)
    }


def test_a_folder_for_each_patient(screen):
    files = {"M1/OD_a.jpg": "ill", "M1/OS_a.jpg": "well", "M2/OD_a.jpg": "well"}
    files["M2/OS_a.jpg"] = "well"
    assert screen(files, "{patient}/{eye}_*")[0] == ["M1 refer", "M2 clear"]
    assert "--names {patient}/{eye}_* was used for 4 photographs" in screen.notes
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


@pytest.mark.parametrize("loose", ["OS_disc.jpg", "64_left.jpg"])
def test_a_jpeg_beside_a_patients_dicom_files(screen, loose):
    files = both("", "well", "well", PatientID="64", StudyDate="20250301") | {loose: "ill"}
    found = screen(files)[0]
    assert "64 2025-03-01 retake" in found and any("refer" in visit for visit in found)


def test_a_loose_file_among_many_patients_holds_only_the_one_that_it_names(screen):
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


def table(folder, *lines):
    (folder / "list.csv").write_text("\n".join(lines))


def pairs(*prefixes, kind="well"):
    return {f"{prefix}_{eye}.jpg": kind for prefix in prefixes for eye in ("left", "right")}


def cleared(found):
    return [visit for visit in found[0] if visit.endswith("clear")]


@pytest.mark.parametrize(
    "name",
    [
        *("20250301_{eye}_{who}", "2025-03-01 {eye} {who}", "01.03.2025_{eye}_{who}"),
        *("010325_{eye}_{who}", "7_{eye}_{who}", "7_{eye}_{who}_1", "1Mar2025_{eye}_{who}"),
    ],
)
@pytest.mark.parametrize("smith", [{"OD": "dark", "OS": "dark"}, {"OD": "well"}])
def test_jones_does_not_clear_smith(screen, name, smith):
    files = {name.format(eye=eye, who="Jones") + ".jpg": "well" for eye in ("OD", "OS")}
    files |= {name.format(eye=eye, who="Smith") + ".jpg": kind for eye, kind in smith.items()}
    assert not cleared(screen(files))


def test_a_date_is_a_patient_only_if_the_user_says_so(screen):
    assert "--names" in screen(pairs("20250301"))[1] and not any(screen.table["patient"])
    assert screen({}, "{patient}_{eye}")[0] == ["20250301 clear"]


@pytest.mark.parametrize(
    "heading",
    ["Date", "Date taken", "Capture date", "Date of exam", "Acquisition Date", "Fecha de captura"],
)
def test_a_column_of_dates_parts_visits(screen, tmp_path, heading):
    rows = zip("abcd", "LRLR", ["2024-03-01"] * 2 + ["2025-03-01"] * 2, strict=True)
    table(tmp_path, f"image,MRN,eye,{heading}", *(f"{x}.jpg,P1,{e},{day}" for x, e, day in rows))
    found, notes = screen({"a.jpg": "well", "b.jpg": "well", "c.jpg": "dark", "d.jpg": "dark"})
    assert found == ["P1 2024-03-01 clear", "P1 2025-03-01 retake"]
    assert re.search("list.csv, with the columns image, mrn as patient, eye, .* as visit", notes)
    assert "Skipped" not in notes


def test_dated_folders_part_visits(screen, tmp_path):
    files = {f"{day}/{eye}.jpg": kind for day, kind in DAYS.items() for eye in "LR"}
    table(tmp_path, "image,patient", *(f"{name},P1" for name in files))
    assert screen(files)[0] == ["P1 2024-03-01 clear", "P1 2025-03-01 retake"]


DAYS = {"2024-03-01": "well", "1 March 2025": "dark"}


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("clinic", "A", "B"),
        ("Wann", "1.3.2024", "1.3.2025"),
        ("Name", "Ann Lee", "Bob Roy"),
        ("Notes", "Ann Lee", "Bob Roy"),
        ("Notes", "", "wrong patient"),
        ("Cognome", "Rossi", "Bianchi"),
        ("Name (Last, First)", "Lee Ann", "Roy Bob"),
        ("M/F", "F", "M"),
        ("YOB", "1950", "1981"),
        ("Study ID", "S100", "S907"),
        ("Episode", "1", "2"),
        ("ID", "11", "12"),
        ("#", "1", "2"),
        ("Label", "Ann", "Bob"),
        ("Stage", "baseline", "12m"),
        ("Capture time", "45352.4", "45717.4"),
    ],
)
def test_a_column_that_is_not_read_is_a_question(screen, tmp_path, heading, first, second):
    table(tmp_path, f"image;patient;eye;{heading}", f"a;1;L;{first}", f"b;1;R;{second}")
    found, notes = screen({"a.jpg": "well", "b.jpg": "well"})
    assert found == ["1 retake"] and notes.count("--ignore-columns") == 1
    assert f"the column {heading};" in notes
    (flag,) = shlex.split(notes.partition("--ignore-columns")[2].removesuffix("."))
    assert screen({}, ignored=flag) == (["1 clear"], notes.partition(" Warning")[0])


def test_a_mistyped_column_is_not_ignored_in_silence(screen, tmp_path):
    table(tmp_path, "image,patient,Notes", "a,1,blink")
    with pytest.raises(errors.DrjaxError, match="did you mean 'notes'"):
        screen({"a.jpg": "well"}, ignored="Note")


def test_the_columns_that_drjax_reads_need_no_flag(screen, tmp_path):
    table(
        tmp_path,
        ",image,path,patient,eye,date,DR grade,Reader 1,Reader 2,split,weight,quality,oedema,Site",
        "0,a,in/a.jpg,1,L,2025-03-01 10:15,0,No DR,1,train,1,good,no,North",
        "1,b,in/b.jpg,1,R,1 Mar 2025,Mild,1,0,test,10.5,poor,0,north",
    )
    assert screen({"in/a.jpg": "well", "in/b.jpg": "well"})[0] == ["1 2025-03-01 clear"]


def test_public_data_sets_need_no_flag(screen, tmp_path):
    top, rahim = "regular-fundus-training", "DR and maculopathy 10 classes"
    files = {f"{top}/Images/1/1_{name}.jpg": "well" for name in ("l1", "l2", "r1", "r2")}
    files[f"{rahim}/1 - No DR/Patient002_L.jpg"] = "well"
    files[f"{rahim}/2 - Mild DR without maculopathy/Patient002_R.jpg"] = "well"
    files |= {"gdr/nodr/4_left.png": "well", "gdr/mild_npdr/4_right.png": "well"}
    screen.add(files | pairs("eyepacs/test/3"))
    rows = [
        "patient_id,image_id,image_path,Overall quality,left_eye_DR_Level,right_eye_DR_Level,"
        "patient_DR_Level,Clarity,Field definition,Artifact",
        f"1,1_l1,\\{top}\\1\\1_l1.jpg,0,0,,1,8,8,4",
        f"1,1_l2,\\{top}\\1\\1_l2.jpg,1,0,,1,10,8,0",
        f"1,1_r1,\\{top}\\1\\1_r1.jpg,1,,1,1,6,10,0",
        f"1,1_r2,\\{top}\\1\\1_r2.jpg,0,,1,1,8,4,6",
    ]
    table(tmp_path / top, *rows)
    table(tmp_path / "eyepacs", "image,level,Usage", "3_left,0,Public", "3_right,1,Private")
    found, notes = screen({})
    assert found == ["1 clear", "3 clear", "4 clear", "Patient002 clear"] and "Warning" not in notes


@pytest.mark.parametrize("place", ["march", "lists", "."])
@pytest.mark.parametrize(
    "rows",
    [
        ["image,patient,eye", "11_left.jpg,11,left", "11_right.jpg,12,right"],
        ["image,Cognome", "11_left.jpg,Rossi", "11_right.jpg,Bianchi"],
        ["image,visit", "11_left.jpg,baseline", "11_right.jpg,year 1"],
        ["image,patient,eye", '"11_left.jpg,11,left'],
    ],
)
def test_a_table_counts_wherever_it_lies(screen, tmp_path, place, rows):
    assert cleared(screen(pairs("march/11")))
    (tmp_path / place).mkdir(exist_ok=True)
    table(tmp_path / place, *rows)
    assert not cleared(screen({}))


def test_a_list_of_patients_names_no_files(screen, tmp_path):
    table(tmp_path, "patient,name", "1,Ann Lee")
    assert screen(pairs(1))[0] == ["1 clear"]


def test_another_folder_is_doubt(screen, tmp_path):
    files = {"A/a.jpg": "well", "A/b.jpg": "well", "B/a.jpg": "dark", "B/b.jpg": "dark"}
    table(
        tmp_path, "image,patient,eye", *(f"{x},1,{e}" for x, e in zip(files, "LRLR", strict=True))
    )
    assert screen(files)[0] == ["1 retake"]
    assert "differ in the folder; say what the paths mean with --names" in screen.table["reason"][0]
    assert screen({}, "{visit}/*")[0] == ["1 A clear", "1 B retake"]


@pytest.mark.parametrize(
    ("first", "second", "is_one_visit"),
    [
        ("_1", "_2", True),
        ("", " (2)", True),
        ("", "_retake", False),
        ("_01", "_002", True),
        ("_18", "_19", False),
        (" (18)", " (19)", False),
        ("_f_1", "_f_2", True),
        ("_IMG_0012", "_IMG_0013", True),
        ("_disc", "_macula", True),
        ("_2024", "_2025", False),
        ("_010325", "_020325", False),
        ("_0103", "_0203", False),
        ("_1_3", "_2_3", False),
        ("_March", "_April", False),
        ("_visit_1", "_visit_2", False),
        ("_1 Mar 2025", "", False),
        ("_24", "_25", False),
        ("_Li", "_Le", False),
        ("_Smith_A", "_Smith_B", False),
        ("_Smith", "_Smith (2)", True),
        ("_k7x", "_p2q", False),
    ],
)
def test_what_no_pattern_explains_must_agree(screen, first, second, is_one_visit):
    files = {f"10_left{first}.jpg": "dark", f"10_left{second}.jpg": "well"}
    assert bool(cleared(screen(files | {f"10_right{second}.jpg": "well"}))) == is_one_visit
    found = screen({f"11_left{first}.jpg": "well", f"11_right{second}.jpg": "well"})
    assert ("11 clear" in found[0]) == is_one_visit


def test_a_pattern_says_what_a_name_means(screen):
    found, notes = screen({"10_left_18.jpg": "well", "10_right_19.jpg": "well"})
    assert found == ["10 retake"] and re.search(
        "10_left_18.jpg and .*10_right_19.jpg.*--names", notes
    )
    assert screen({}, "{patient}_{eye}_{visit}")[0] == ["10 18 retake", "10 19 retake"]
    assert screen({}, "{patient}_{eye}_*")[0] == ["10 clear"]
    years = {"11_left_2018.jpg": "well", "11_right_2019.jpg": "well"}
    assert screen(years, "{patient}_{eye}_*")[0] == ["10 clear", "11 retake"]


def test_ordinary_exports_are_cleared(screen, tmp_path):
    times = {"OS_20250301_101500": "dark", "OS_20250301_101622": "well", "OD_20250301_1018": "well"}
    files = {f"1_{name}.jpg": kind for name, kind in times.items()}
    files |= {"macula/2_L.jpg": "well", "macula/2_R.jpg": "well", "disc/2_L.jpg": "disc"}
    files |= {"IMG_0007_L.jpg": "dark", "IMG_0008_L.jpg": "well", "IMG_0009_R.jpg": "well"}
    files |= pairs("Patient004") | {"4_report.pdf": "", "4_left.e2e": ""}
    rows = ["1,IMG_0007_L,P3,blink,10:15", "2,IMG_0008_L,P3,,10:16", "3,IMG_0009_R,P3,,10:18"]
    rows += ["4,Patient004_left,4,,", "5,Patient004_right,4,,"]
    table(tmp_path, "No,image,patient,Notes,Time", *rows)
    for eye, number in ("L", 1), ("L", 2), ("R", 3):
        tags = {"PatientID": "5", "ImageLaterality": eye, "StudyInstanceUID": "2.25.1"}
        files[f"series{number}/1.2.5.12.{number}.dcm"] = "dark" if number == 1 else "well", tags
    found, notes = screen(files, ignored="no, NOTES,time")
    assert found == ["1 2025-03-01 clear", "2 clear", "4 clear", "5 clear", "P3 clear"]
    assert "Warning" not in notes


def test_the_cameras_own_date_is_heeded():
    def outcome(*days):
        names = "1_left_1.jpg", "1_left_2.jpg", "1_right.jpg"
        screened = [
            result_of(name, kind, sources.resolve(sources.File(name)))._replace(day=day)
            for name, kind, day in zip(names, ("dark", "well", "well"), days, strict=True)
        ]
        return visits.visits(screened)[0].outcome

    assert outcome("2025:03:01", "2025:03:01", "") == "clear"
    assert outcome("2025:03:01", "2025:03:02", "20250302") == "clear"
    assert outcome("2025:03:01", "2024:03:01", "2024:03:01") == "retake"


@pytest.mark.parametrize(
    ("files", "rows", "conflict"),
    [
        (["1_right.jpg", "1_right_2.jpg"], ["1,L,", "1,R,"], "left by the table, but right by the"),
        (["1_left.jpg", "2_right.jpg"], ["1,L,", "1,R,"], "1 by the table, but 2 by the name"),
        (["A1_left.jpg", "B1_right.jpg"], ["A1,L,", "A1,R,"], "but B1 by the name"),
        (["a.jpg", "b.jpg", "b.jpg"], ["1,L,", "1,R,", "1,L,"], "its eye is right"),
        (["a.jpg", "b.jpg", "b.jpg"], ["1,L,", "1,R,", "2,R,"], "its patient is 1"),
        (["a.jpg", "b.jpg", "b.jpg"], ["1,L,2", "1,R,2", "1,R,3"], "its visit is 2"),
        (["a.jpg", "b_20240301.jpg"], ["1,L,1 Mar 2025", "1,R,1 Mar 2025"], "but 2024-03-01"),
        (["left/a.jpg", "left/b.jpg"], ["1,L,", "1,R,"], "but left by the folder"),
    ],
)
def test_a_conflict_is_reported_and_clears_nobody(screen, tmp_path, files, rows, conflict):
    table(tmp_path, "image,patient,eye,visit", *map(",".join, zip(files, rows, strict=True)))
    found, notes = screen(dict.fromkeys(files, "well"))
    assert not cleared([found]) and conflict in notes and conflict in screen.table["reason"][0]


@pytest.mark.parametrize("tags", [{"PatientID": "2"}, {"Laterality": "L"}])
def test_tags_can_contradict_a_table_and_each_other(screen, tmp_path, tags):
    table(tmp_path, "image,patient", "L.dcm,1", "R.dcm,1")
    found, notes = screen(both("", "well", "well", **tags))
    assert found == ["1 retake"] and "by DICOM" in notes


def test_a_sick_photograph_in_conflict_holds_both_patients(screen, tmp_path):
    table(tmp_path, "image,patient", "1_left_2.jpg,2")
    assert not cleared(screen(pairs(1) | {"1_left_2.jpg": "ill"}))


@pytest.mark.parametrize(
    ("listed", "present", "is_found"),
    [
        ("clinicA/a.jpg", "clinicB/a.jpg", False),
        ("P1/a.jpg", "a.jpg", False),
        ("a.jpg", "a.png", False),
        ("A.JPG", "a.jpg", True),
        ("a", "in/a.jpg", True),
        ("7", "007.jpg", True),
        ("C:\\export\\{top}\\a.jpg", "a.jpg", True),
    ],
)
def test_a_row_goes_to_the_file_that_it_names(screen, tmp_path, listed, present, is_found):
    table(tmp_path, "image,patient,eye,only eye", f"{listed.format(top=tmp_path.name)},P9,L,L")
    assert ("P9 clear" if is_found else "P9 retake") in screen({present: "well"})[0]


@pytest.mark.parametrize(
    "filler",
    [
        "0",
        "000",
        "999-99-9999",
        "123456789",
        "1.23457E+11",
        "4,5E+15",
        "#VALUE!",
        "1-Mar",
        "New patient",
        "John Doe",
    ],
)
def test_a_filler_or_a_damaged_id_names_nobody(screen, tmp_path, filler):
    table(tmp_path, "image;patient;eye", f"a.jpg;{filler};L", f"b.jpg;{filler};R")
    found, notes = screen({"a.jpg": "well", "b.jpg": "well"})
    assert found == ["retake", "retake"] and f"the id {filler} names nobody" in notes


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        ({"PatientName": "Sample^Bob"}, "two people, who differ in the name"),
        ({"PatientBirthDate": "19480505"}, "two people, who differ in the birth date"),
    ],
)
def test_one_id_in_dicom_may_be_two_people_(screen, tmp_path, other, warning):
    tags = {"PatientID": "7", "PatientName": "Example^Ann", "PatientBirthDate": "19600101"}
    tags |= {"StudyDate": "20250301", "StudyInstanceUID": "2.25.1", "ContentDate": "20250301"}
    files = both("a", "well", "well", **tags) | both("b", "dark", "dark", **tags | other)
    found, notes = screen(files)
    assert found == ["7 2025-03-01 retake"] and warning in notes
    taken = intake.take([(tmp_path / name).read_bytes() for name in files]).photographs
    screened = [
        result_of(x.image, kind, x.who) for x, (kind, _) in zip(taken, files.values(), strict=True)
    ]
    assert [(visit.patient, visit.outcome) for visit in visits.visits(screened)] == [
        ("7", "retake")
    ]
    assert record.Identity.from_json(json.loads(json.dumps(taken[0].who._asdict()))) == taken[0].who


def test_an_oct_volume_or_a_report_holds_nothing_back(screen):
    files = both("", "well", "well", PatientID="7")
    for name, ending in ("oct", "77.1.5.4"), ("pdf", "104.1"), ("sr", "88.33"):
        tags = {"PatientID": "7", "SOPClassUID": f"1.2.840.10008.5.1.4.1.1.{ending}"}
        files[f"{name}.dcm"] = "damaged", tags
    found, notes = screen(files)
    assert found == ["7 clear"] and "Skipped: 3 OCT, PDF or report" in notes


@pytest.mark.parametrize(
    "loose",
    [
        *("extra/10_right.jpg", "10_right_again/2.jpg", "10_again_right.jpg", "010_right.jpg"),
        *("Copy of 10_right.jpg", "10_XX_1.jpg", "10_20250301_right.jpg"),
    ],
)
def test_a_sick_photograph_that_may_be_the_patients(screen, loose):
    assert cleared(screen(pairs(1, 10) | {loose: "ill"})) == ["1 clear"]


def test_a_sick_photograph_below_the_patients_folder(screen):
    files = {f"{who}/{eye}/1.jpg": "well" for who in ("P1", "P2") for eye in ("left", "right")}
    found = screen(files | {"P1/right/extra/2.jpg": "ill"}, "{patient}/{eye}/*")
    assert cleared(found) == ["P2 clear"]


def test_a_row_under_merged_cells(screen, tmp_path):
    table(tmp_path, "image,patient,eye", "a,1,L", "b,1,R", "c,,R", "d,2,L", "e,2,R")
    files = {f"{stem}.jpg": "ill" if stem == "c" else "well" for stem in "abcde"}
    assert cleared(screen(files)) == ["2 clear"]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *(("OI_f_1", "OD_f_1"), ("ojo_izquierdo", "ojo_derecho"), ("OE", "OD"), ("esq", "dir")),
        *(("œil gauche", "œil droit"), ("OG2", "OD2"), ("links", "rechts"), ("LA", "RA")),
    ],
)
def test_eyes_in_five_languages(screen, left, right):
    files = {f"1_{left}.jpg": "well", f"1_{right}.jpg": "well", f"2_{left}.jpg": "ill"}
    assert screen(files)[0] == ["1 clear", "2 refer"]
    assert screen.table["reason"][1].startswith("left eye")


def test_the_users_own_words_and_several_patterns(screen, tmp_path):
    files = {"1_venstre.jpg": "well", "1_højre.jpg": "well", "P2/G-a.jpg": "well"}
    files |= {"P2/D-a.jpg": "well", "a.jpg": "well", "b.jpg": "well"}
    table(tmp_path, "image,patient,eye", "a,3,0", "b,3,1")
    found, notes = screen(files)
    assert not cleared([found]) and "'venstre'" in notes and "'0'" in notes and "--eyes" in notes
    patterns = ["{patient}_{eye}", "{patient}/{eye}-*"]
    found, _ = screen(files, patterns, "left=venstre,right=Højre,left=0,right=1")
    assert found == ["1 clear", "3 clear", "P2 clear"]


def test_one_file_is_not_two_eyes_or_two_people(screen):
    copies = {"1_left.jpg": "a", "1_right.jpg": "a", "4_left.jpg": "d", "4_left (2).jpg": "d"}
    copies |= {f"{n}_{eye}.jpg": eye for n in (2, 3) for eye in ("left", "right")}
    found, notes = screen(pairs(1, 2, 3, 4) | {"4_left (2).jpg": "well"}, digests=copies)
    assert found == ["1 retake", "2 retake", "3 retake", "4 clear"]
    assert "2_left.jpg is the same picture as 3_left.jpg" in notes


def test_an_overfull_visit_is_not_clear_and_neither_is_a_copy_of_one_of_its_pictures(screen):
    crowd = {f"1_left_{number}.jpg": "well" for number in range(blockers.MAX_PHOTOGRAPHS)}
    copies = {"1_left_7.jpg": "a", "2_left.jpg": "a"}
    found, notes = screen(crowd | pairs(1, 2, 3), digests=copies)
    assert found == ["1 retake", "2 retake", "3 clear"]
    assert "102 photographs are too many" in notes
    assert "2_left.jpg is the same picture as 1_left_7.jpg" in notes


CLEAN = "clean the lens; if it stays so, the eye needs an examination"


def test_urgency_retakes_and_ungradable_eyes(screen):
    files = {"1_left.jpg": "ill", "1_right.jpg": "dark", "2_left.jpg": "poor and ill"}
    files |= {"3_left.jpg": "oedema", "3_right.jpg": "well", "4_left.jpg": "disc"}
    files |= {f"{n}_left_{k}.jpg": "dark" for n in (5, 6) for k in (1, 2, 3)}
    files |= {"4_right.jpg": "poor", "5_right.jpg": "well"} | pairs(6)
    screen(files)
    assert screen.table[["outcome", "urgency", "retake"]].to_numpy().tolist() == [
        ["refer", "urgent", "right eye: raise the flash, or let the pupil widen"],
        ["refer", "routine", f"left eye: {CLEAN}; right eye: take a photograph"],
        ["refer", "urgent", ""],
        [
            "retake",
            "",
            "left eye: take a picture centred on the macula, with the disc in view; "
            f"right eye: {CLEAN}",
        ],
        ["refer", "routine", ""],
        ["clear", "", ""],
    ]
    assert screen.table["reason"][4].startswith("left eye: ungradable")
    grades = screen.grades.groupby("outcome")["refer"].agg(lambda flags: set(flags.fillna(-1)))
    assert grades.to_dict() == {"refer": {1}, "clear": {0}, "retake": {-1}}


def test_every_small_visit_against_the_rule():
    kinds = "well", "disc", "ill", "poor", "damaged"
    for taken in itertools.combinations_with_replacement(itertools.product("lr", kinds), 3):
        names = [f"1_{eye}{n}.jpg" for n, (eye, _) in enumerate(taken)]
        screened = [
            result_of(name, kind, sources.resolve(sources.File(name)))
            for name, (_, kind) in zip(names, taken, strict=True)
        ]
        seen = {kind for _, kind in taken}
        has_three_tries = len({eye for eye, _ in taken}) == 1 and "well" not in seen
        if "ill" in seen or has_three_tries:
            expected = "refer"
        elif {("l", "well"), ("r", "well")} <= set(taken) and "damaged" not in seen:
            expected = "clear"
        else:
            expected = "retake"
        (visit,) = visits.visits(screened)
        assert visit.outcome == expected and bool(visit.reason) == (expected != "clear")
        assert bool(visit.retake) >= (expected == "retake")


@pytest.mark.parametrize(("name", "outcome"), [("", "retake"), ("Example^Ann", "clear")])
def test_a_second_study_on_one_day_is_a_retake_only_if_it_names_the_person(screen, name, outcome):
    tags = {"PatientID": "7", "PatientName": name, "StudyDate": "20250301"}
    files = both("a", "well", "well", **tags, StudyInstanceUID="2.25.1")
    files |= both("b", "dark", "dark", **tags, StudyInstanceUID="2.25.2")
    assert screen(files)[0] == [f"7 2025-03-01 {outcome}"]


@pytest.mark.parametrize("kind", ["poor and ill", "ill at the disc"])
def test_a_referred_eye_that_was_not_seen_well_is_asked_for_again(screen, kind):
    assert screen({"1_left_1.jpg": kind, "1_right.jpg": "well"})[0] == ["1 refer"]
    assert screen.table["retake"][0].startswith("left eye")
    assert screen({"1_left_2.jpg": "well"})[0] == ["1 refer"] and not screen.table["retake"][0]


@pytest.mark.parametrize("kind", ["dark", "disc", "discoloured", "damaged", "too few pixels"])
def test_three_tries_end_in_a_referral_whatever_the_cause(screen, kind):
    files = {"1_right.jpg": "well", "1_left_1.jpg": kind, "1_left_2.jpg": "poor"}
    assert screen(files)[0] == ["1 retake"]
    assert screen({"1_left_3.jpg": kind})[0] == ["1 refer"] and not screen.table["retake"][0]


@pytest.mark.parametrize(("side", "other"), [("left", "right"), ("right", "left")])
def test_two_discs_on_one_side_are_one_eye(screen, side, other):
    assert screen(pairs(1, kind=f"disc on the {side}"))[0] == ["1 retake"]
    assert "the disc on the same side" in screen.table["reason"][0]
    assert screen({"1_left_2.jpg": f"disc on the {other}"})[0] == ["1 clear"]
    again = {f"2_left_{number}.jpg": f"disc on the {side}" for number in (1, 2, 3)}
    assert "2 refer" in screen(again | {"2_right.jpg": f"disc on the {side}"})[0]


@pytest.mark.parametrize("kind", ["well", "ill", "damaged"])
@pytest.mark.parametrize("name", ["IMG_0099.jpg", "more/IMG_0099.jpg", "a.jpg.part", "left/a.jpg"])
def test_a_file_without_a_patient_holds_back_the_patient_of_its_folder(screen, name, kind):
    files = both("a/", "well", "well", PatientID="A1") | both("b/", "well", "well", PatientID="B2")
    assert cleared(screen(files | {f"a/{name}": kind})) == ["B2 clear"]


def test_a_file_that_the_table_leaves_out_holds_back_the_patient_of_its_name(screen, tmp_path):
    rows = [f"Patient00{n}_{eye}.jpg,{n}" for n in (1, 2) for eye in ("left", "right")]
    table(tmp_path, "image,patient", *rows)
    files = pairs("Patient001", "Patient002") | {"Patient001_left_2.jpg": "ill"}
    assert cleared(screen(files)) == ["2 clear"]


@pytest.mark.parametrize("stem", ["IMG_000", "T100_"])
def test_a_copy_beside_its_dicom_file_is_that_patients(screen, stem):
    files = both(stem, "well", "well", PatientID="T100", StudyDate="20250301")
    files |= {f"{stem}L.jpg": "well", f"{stem}R.jpg": "well"}
    found, notes = screen(files, digests={name: name[-5] for name in files})
    assert found == ["T100 2025-03-01 clear"] and "Warning" not in notes
    assert list(screen.grades["eye"]) == ["left", "left", "right", "right"]


def test_a_persons_name_is_not_offered_as_an_eye_and_dates_have_one_form(screen):
    names = "1_Asha_Example_10-01-2025_10.08.40.074_AM", "2_Ravi_31-01-2025_0.02.16.099_PM"
    found, notes = screen({f"{name}.jpg": "well" for name in names}, "{patient}_*")
    assert found == ["1 2025-01-10 retake", "2 2025-01-31 retake"]
    assert "Asha" not in notes and "Ravi" not in notes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", "image\tdate\n10_left.jpg\t2023-01-01".encode("utf-16")),
        ("list.csv", b"Dateiname;Datum\n10_left.jpg;1.1.2023\n10_right.jpg;1.1.2024"),
        ("submission_march.csv", b"image,visit\n10_left.jpg,1\n10_right.jpg,2"),
        ("list.csv", b"image,patient\n2023,\n10_left.jpg,10\n2024,\n10_right.jpg,10"),
        ("list.csv", b"image,level\n10_left,0\n10_right,0\n10_left_2,3\n77_left,0"),
        (".10_left_2.jpg.Xa3bQ1", b"\xff\xd8\xff"),
    ],
)
def test_what_else_lies_in_the_folder_is_heeded(screen, tmp_path, name, content):
    (tmp_path / "readme.txt").write_bytes("Café".encode("latin-1"))
    assert screen(pairs(10))[0] == ["10 clear"]
    (tmp_path / name).write_bytes(content)
    found, _ = screen({})
    assert {visit.split()[0] + " " + visit.split()[-1] for visit in found} == {"10 retake"}


@pytest.mark.parametrize("apart_by", ["sheet", "a column without a heading"])
def test_a_workbook_can_tell_two_people_apart(screen, tmp_path, apart_by):
    book = openpyxl.Workbook()
    sheets = [book.active, book.create_sheet() if apart_by == "sheet" else book.active]
    for sheet, row, name in zip(
        sheets, (["a", 7, "L"], ["b", 7, "R"]), ["Lee", "Roy"], strict=True
    ):
        sheet.append(["image", "patient", "eye"])
        sheet.append(row if apart_by == "sheet" else [*row, name])
    book.save(tmp_path / "list.xlsx")
    assert screen({"a.jpg": "well", "b.jpg": "well"})[0] == ["7 retake"]


@pytest.mark.parametrize(("left", "right"), [("10_18", "10_19"), ("A10", "B10"), ("Lee", "Roy")])
def test_what_precedes_the_eye_counts_beside_a_table(screen, tmp_path, left, right):
    table(tmp_path, "image,patient", f"{left}_left,10", f"{right}_right,10")
    assert screen({f"{left}_left.jpg": "well", f"{right}_right.jpg": "well"})[0] == ["10 retake"]
    assert screen({}, "*_{eye}")[0] == ["10 clear"]


@pytest.mark.parametrize(
    ("left", "right", "pattern"),
    [
        ("CR2_20240301_100234_left", "CR2_20240301_101559_right", None),
        ("10_left_fundus_2023", "10_right_fundus_2024", None),
        ("10/left_20230101_20240601", "10/right_20240101_20240601", "{patient}/{eye}_*"),
        ("10/202303/left", "10/202403/right", "{patient}/*/{eye}"),
    ],
)
def test_no_number_is_lost_as_a_time_or_a_counter(screen, left, right, pattern):
    assert not cleared(screen({f"{left}.jpg": "well", f"{right}.jpg": "well"}, pattern))


@pytest.mark.parametrize("other", ["9434765919", "943-476-5919", '""""'])
def test_a_sick_photograph_under_another_spelling_holds_back_the_visit(screen, tmp_path, other):
    table(
        tmp_path,
        "image,patient,eye",
        "d,8,L",
        "a,943 476 5919,L",
        "b,943 476 5919,R",
        f"c,{other},R",
    )
    assert not cleared(screen({f"{name}.jpg": "ill" if name == "c" else "well" for name in "abcd"}))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024:03:01 09:05:00", "2024:03:01 09:06:00"),
        ("2024-03-01 09:05:00+00", "2024-03-01 09:06:00 UTC"),
        ("1/3/2024 9:05 a. m.", "01/03/2024"),
        ("Baseline", "baseline"),
        ("1", "1.0"),
    ],
)
def test_two_spellings_of_a_visit_are_one(screen, tmp_path, first, second):
    table(tmp_path, "image;patient;eye;visit", f"a;7;L;{first}", f"b;7;R;{second}")
    assert len(cleared(screen({"a.jpg": "well", "b.jpg": "well"}))) == 1


@pytest.mark.parametrize("names", [("0001_L", "0002_R"), ("Lee_20010304_L", "Lee_20010304_R")])
def test_dicom_files_may_have_a_counter_or_the_birth_date_in_their_names(screen, names):
    tags = {"PatientID": "4711", "StudyDate": "20240301", "PatientBirthDate": "20010304"}
    files = {f"{name}.dcm": ("well", tags) for name in names}
    assert screen(files)[0] == ["4711 2024-03-01 clear"]
