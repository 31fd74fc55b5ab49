import csv

import openpyxl
import pandas as pd
import pytest

from drjax import errors
from drjax.data.labels import columns, grades, label_tables, tables

CLEAN = "image,grade,patient\nimages/é 1.jpg,0,007\nimages/b.jpg,2,7\nimages/c.jpg,,\n"
ROWS = [["images/é 1.jpg", 0, "007"], ["images/b.jpg", 2, "7"], ["images/c.jpg", -1, ""]]


def rows(path, named=""):
    table, _ = label_tables.merge(label_tables.require(path, columns.parse(named)).rows)
    return table[["image", "grade", "patient"]].to_numpy().tolist()


def read(tmp_path, text, encoding="utf-8", named=""):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return rows(tmp_path / "labels.csv", named)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(";2;", ";2,0;"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("image,grade,patient", '"Image ","GRADE","Patient"'),
        "Clinic export, March\n,,\n" + CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(",2,", ",Moderate NPDR,").replace(",0,", ",No_DR,"),
        CLEAN.replace(",2,", ",2.0,").replace(",,", ",N/A,"),
        CLEAN.replace(",,", ""),
        CLEAN + CLEAN,
        CLEAN + "images/b.jpg,,\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("image,grade,patient", "File name,DR level,Patient ID"),
        CLEAN.replace("image,grade,patient", "id_code,diagnosis,subject"),
        '"Notes, if any",' + CLEAN.replace("\nimages", "\nseen,images"),
    ],
)
def test_saved_and_typed_forms_give_the_clean_result(tmp_path, text):
    assert read(tmp_path, text) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",2,", ",2.5,"), "line 3: '2.5' is not a grade"),
        (CLEAN.replace(",2,", ",10,"), "line 3: '10' is not a grade"),
        (CLEAN + ",3,7\n", "line 5: the image is blank"),
        (CLEAN + "a,b.jpg,3,7\n", "line 5: more cells than headings"),
        (CLEAN.replace("images/b", '"images/b'), "unclosed quote"),
        (CLEAN.replace("grade", "Stufe"), "no header row with image and grade.*--columns"),
        ("image,quality\na.jpg,1\nb.jpg,0\nc.jpg,1\n", "no header row"),
        (CLEAN.replace("grade,patient", "level,diagnosis"), "level and diagnosis"),
        ("a.jpg 0\nb.jpg 1\nc.jpg 7\n", "line 3: 'c.jpg 7' is not a path and a grade"),
        (CLEAN.replace("patient", "Grade"), "two grade columns"),
        ("image,grade\n", "lists no photographs"),
        ("", "no header row"),
    ],
)
def test_ambiguous_files_get_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(errors.DrjaxError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_refused(tmp_path, encoding):
    with pytest.raises(errors.DrjaxError, match="CSV UTF-8"):
        read(tmp_path, CLEAN, encoding)


def test_written_text_is_never_a_formula_and_reads_back_unchanged(tmp_path):
    names = ["=1+1.jpg", "-a.jpg", "@b", "+c", "'=d", "'e", 'f,"g".jpg']
    tables.write(tmp_path / "a.csv", pd.DataFrame({"image": names, "x": -1}))
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[1:]
    assert all(name[0] not in "=+-@" and x == "-1" for name, x in rows)
    (table,) = tables.read(tmp_path / "a.csv", lambda header: "image" in header)
    assert list(table["image"]) == names


def test_the_users_headings_win(tmp_path):
    text = "Foto;grade;Stufe (0-4);Nr.\na.jpg;1;3;x\n"
    assert read(tmp_path, text, named="image=foto, Grade=Stufe (0-4),patient=Nr") == [
        ["a.jpg", 3, "x"]
    ]


@pytest.mark.parametrize(
    "text", ["a b.jpg 0\nc 4\n", "List of 2024\n\na b.jpg\t0 \r\nc\t4.0", '"a b.jpg",0\n"c",4\n']
)
def test_lists_need_no_header(tmp_path, text):
    assert read(tmp_path, text) == [["a b.jpg", 0, ""], ["c", 4, ""]]


def test_a_conflict_is_named_and_neither_grade_is_used(tmp_path):
    assert read(tmp_path, CLEAN + "images/b.jpg,3,7\n")[1] == ["images/b.jpg", grades.CONFLICT, "7"]
    _, (note,) = label_tables.merge(label_tables.require(tmp_path / "labels.csv", {}).rows)
    assert "images/b.jpg (line 3 and line 5)" in note


def test_a_workbook_gives_the_clean_result(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Grades")
    for row in [["March"], [], ["Image", "Grade", "Patient"], ["images/é 1.jpg", 0, 7], []]:
        sheet.append(row)
    sheet["C4"].number_format = "000"
    sheet = book.create_sheet("More")
    for row in [
        ["patient", "grade", "image"],
        [7, 2.0, "images/b.jpg"],
        [None, None, "images/c.jpg"],
    ]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert rows(tmp_path / "a.xlsx") == ROWS
    sheet["B2"] = "R2"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(errors.DrjaxError, match="sheet More, row 2: 'R2' is not a grade"):
        rows(tmp_path / "a.xlsx")


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "not a workbook"), ("a.xls", "as .xlsx")])
def test_other_workbooks_are_refused(tmp_path, name, message):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(errors.DrjaxError, match=message):
        rows(tmp_path / name)


@pytest.mark.parametrize(
    ("grade", "spellings"),
    [
        (0, ["0", "00", "No_DR", "nodr", "No apparent retinopathy", "1 - No DR", "Grade 0"]),
        (1, ["1,0", "mild_npdr", "Mild", "Mild non-proliferative diabetic retinopathy"]),
        (2, ["2.0", "2.00e+00", "\uff12", "Moderate NPDR", "2_moderate"]),
        (3, ["severe_npdr", "SEVERE"]),
        (4, ["PDR", "Proliferate_DR", "Proliferative DR"]),
        (grades.UNGRADABLE, ["5", "Ungradeable"]),
        (grades.BLANK, ["", "NaN", "#N/A"]),
        (None, ["6", "-1", "2.5", "NPDR", "non-proliferative", "mild to moderate", "not severe"]),
    ],
)
def test_spellings_of_grades(grade, spellings):
    assert [grades.parse(text) for text in spellings] == [grade] * len(spellings)


def test_labels_that_are_all_the_same_get_a_warning():
    assert "may not be labels" in grades.doubts([0, 0, 0, grades.BLANK], {})[0]
    assert not grades.doubts([0, 0, 2], {})


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        ("01" * 10, "only grades are 0 and 1"),
        ("12345", "may be 1 to 5"),
        ("1234" * 3, "may be 1 to 5"),
    ],
)
def test_bare_numbers_on_a_doubtful_scale_are_told(cells, doubt):
    assert doubt in grades.scale_in_doubt(cells, {})
    assert not grades.scale_in_doubt(f"{cells}02", {})
    assert not grades.scale_in_doubt(cells, grades.parse_scale("0-4"))


def test_words_and_referable_grades_leave_no_doubt():
    assert not grades.scale_in_doubt(["Mild", "Severe", "ungradable"] * 10, {})
    assert not grades.scale_in_doubt("234" * 10, {})
