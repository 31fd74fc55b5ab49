"""Seeded property tests of the table reader and of the join of labels to grades."""

import csv
import io
import string

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from drjax.data.labels import label_tables, tables
from drjax.evaluation import grade_tables

TEXT = st.text(string.ascii_letters + string.digits + " ,;|'\"=+-@é眼", min_size=1, max_size=8)
CELLS = TEXT.map(str.strip).filter(bool)
STEMS = st.lists(st.from_regex(r"[a-z]{1,3}_[0-9]{1,3}", fullmatch=True), min_size=1, unique=True)
SPELLINGS = [
    ["0", "0.0", "No DR", "normal"],
    ["1", "1,0", "Mild NPDR", "grade 1"],
    ["2", "02", "MODERATE", "2 - moderate"],
    ["3", "3.00", "Severe non-proliferative DR"],
    ["4", "4", "PDR", "Proliferate_DR"],
]


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6))
def test_what_is_written_is_read_back_and_runs_no_formula(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    tables.write(path, pd.DataFrame(rows, columns=["firstcolumn", "secondcolumn"]))
    (sheet,) = tables.read(path, lambda header: header == ["firstcolumn", "secondcolumn"])
    assert list(sheet.itertuples(index=False, name=None)) == rows
    cells = [cell for row in csv.reader(io.StringIO(path.read_text())) for cell in row]
    assert not any(cell[0] in "=+-@" for cell in cells)


@given(st.data(), STEMS)
def test_labels_are_the_same_however_they_are_saved(tmp_path_factory, data, stems):
    draw = data.draw
    grades = [draw(st.integers(0, 4)) for _ in stems]
    header = draw(st.sampled_from(["image", "File Name", "IMAGE_ID"])), "DR grade", "Remarks"
    rows = [header] + [
        (f"{stem}.jpg", draw(st.sampled_from(SPELLINGS[grade])), draw(TEXT))
        for stem, grade in zip(stems, grades, strict=True)
    ]
    order = draw(st.permutations(range(3)))
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
    )
    writer.writerows(draw(st.sampled_from([[], [["Screening 2024"]], [["Clinic"], []]])))
    for row in rows:
        writer.writerow([row[column] for column in order])
        writer.writerows([["", "", ""]] * draw(st.integers(0, 1)))
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig"]))))
    read = label_tables.require(path, {}).rows
    assert list(read["image"]) == [f"{stem}.jpg" for stem in stems]
    assert list(read["grade"]) == grades


@given(st.data(), STEMS)
def test_a_label_is_joined_to_its_own_photograph_or_to_none(data, stems):
    draw = data.draw
    labelled = draw(st.lists(st.sampled_from(stems), min_size=1, unique=True))
    graded = draw(st.lists(st.sampled_from(stems), min_size=1, unique=True))
    as_label = draw(st.sampled_from(["{}", "{}.jpg", "images/{}.JPG", "old/{}.png"]))
    as_file = draw(st.sampled_from(["{}.jpg", "/data/images/{}.jpeg", "images/{}.dcm.png"]))
    case = draw(st.sampled_from([str.lower, str.upper]))
    partners = grade_tables.match(
        [as_label.format(stem) for stem in labelled],
        [as_file.format(case(stem)) for stem in graded],
    )
    assert partners == {n: graded.index(x) for n, x in enumerate(labelled) if x in graded}
