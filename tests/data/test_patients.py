import pytest

from drjax import errors
from drjax.data import patients
from drjax.data.labels import ratings
from drjax.identity import dates, names
from drjax.screening import intake

TABLES = [
    "image,patient,eye,quality\nin/a.jpg,007,left,1\nb.jpg,007,right,0\n",
    "Clinic list\n\nPhoto ; Patient ID ; Eye ; Image quality\n"
    "IN\\A.JPG;007;OS;Good\n;;;\nb;007;R;0,0\nc.jpg;;;N/A\n",
    '\ufeff"File"\t"Quality"\t"Laterality"\t"MRN"\r\n'
    '"./in/a.jpg"\tgood\tL\t007\r\nb.jpg\tPOOR\tod\t007\r\n',
]


@pytest.mark.parametrize("text", TABLES)
def test_a_table_as_it_is_saved_gives_patients_and_ratings(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    images = ["in/a.jpg", "b.jpg", "12_left.jpg", "c.jpg"]
    (tmp_path / "in").mkdir()
    for name in images:
        (tmp_path / name).touch()
    taken = intake.take([tmp_path])
    who = (
        patients.table(x.who for x in taken.photographs)
        .set_axis([x.source for x in taken.photographs])
        .loc[[tmp_path / name for name in images]]
    )
    assert list(who["patient"]) == ["007", "007", "12", ""]
    assert list(who["eye"]) == ["left", "right", "left", ""]
    assert str(ratings.is_poor([tmp_path / "labels.csv"], images)) == "[ 0.  1. nan nan]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,quality\na.jpg,2\n", "line 2: the quality '2' is not understood"),
        ("image,quality\nx/a.jpg,1\nx/a.jpg,0\n", "line 3: x/a.jpg has two ratings"),
        ("image,quality\na.jpg,1\n", "matches 2 source photographs"),
        ("image,quality\nz.jpg,1\n", "rates no source photograph"),
        ("image,grade\na.jpg,1\n", "no header row with image and quality"),
    ],
)
def test_ratings_that_are_unclear_are_refused(tmp_path, text, message):
    (tmp_path / "q.csv").write_text(text)
    with pytest.raises(errors.DrjaxError, match=message):
        ratings.is_poor([tmp_path / "q.csv"], ["x/a.jpg", "y/a.jpg"])


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("a/10_left.jpeg", ("10", "left")),
        ("10_r2.jpg", ("10", "right")),
        ("11_right (2).jpg", ("11", "right")),
        ("11_R - Copy.JPG", ("11", "right")),
        ("14_right.heic", ("14", "right")),
        ("P-7 OS macula 2025-03-01.png", ("P-7", "left")),
        ("10_left_r2.jpg", ("10", "left")),
        ("OD_macula.jpg", ("", "right")),
        ("20250301_OD_Jones.jpg", ("", "right")),
        ("20250301_0012_OD.jpg", ("20250301_0012", "right")),
        ("3_left_and_right.jpg", ("", "")),
        ("img_3_re_take.jpg", ("", "")),
        ("10_d.jpg", ("", "")),
    ],
)
def test_what_a_name_says(name, claims):
    assert names.claims(name) == claims


@pytest.mark.parametrize(
    "cells",
    [
        ["2025-03-01", "2025-03-13"],
        ["20250301", "2025/3/13 09:15:00"],
        ["01.03.2025", "13.03.2025"],
        ["3/1/25", "3/13/25"],
        ["1 Mar 2025", "March 13, 2025"],
        ["1 de marzo de 2025", "13. März 2025"],
        ["1er mars 2025", "2025-03-13T09:15:00Z"],
        ["01MAR25", "13032025"],
    ],
)
def test_dates_in_any_spelling(cells):
    assert dates.normalize(cells) == ["2025-03-01", "2025-03-13"]


def test_what_is_no_sure_date_stays():
    cells = ["01/03/2025", "baseline", "2", "202511", ""]
    assert dates.normalize(cells) == cells
