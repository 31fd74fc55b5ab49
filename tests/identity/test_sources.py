import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from drjax import errors
from drjax.data.images import dicom
from drjax.data.labels import ratings
from drjax.identity import candidates, dates, eyes, ids, names, patterns, record, sources, words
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
    by_path = {photograph.source: photograph.who for photograph in taken.photographs}
    identities = [by_path[tmp_path / name] for name in images]
    assert [who.patient for who in identities] == ["007", "007", "12", ""]
    assert [who.eye for who in identities] == ["left", "right", "left", ""]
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
        ("10_L_20250301.jpg", ("10", "left")),
        ("10_Li_Wei.jpg", ("", "")),
        ("10_20250301_101500_OD.jpg", ("10", "right")),
        ("10_macula_left.jpg", ("10", "left")),
        ("10_19600101_left.jpg", ("10_19600101", "left")),
        ("10_left.jpg.part", ("10", "left")),
    ],
)
def test_what_a_name_says(name, claims):
    who = names.read(name)
    assert (who.patient, who.eye) == claims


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


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("AB  12", "ab 12"),
        ("Zoe\u0301 5", "ZO\u00c9 5"),
        ("P\u00a07", "P 7\u200b"),
        ("\uff30\uff11", "p1"),
    ],
)
def test_two_spellings_of_an_id_are_one_patient(first, second):
    files = [sources.File("a.jpg", [record.Identity(text)]) for text in (first, second)]
    ours, theirs = sources.identify(files)
    assert ours.patient == theirs.patient == words.tidy(first)


def test_accents_and_zeros_part_two_ids():
    assert len({words.folded(text) for text in ("Zoe 5", "Zo\u00e9 5", "007", "7")}) == 4


PIECES = [
    *"_- ./()0179\u2460\u00b2\u0663\u0130\u017f\n\udce9",
    "left",
    "OD",
    "l",
    "2025",
    "03",
    "mar",
    "IMG",
]
ANY_TEXT = st.text(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=400)
@given(ANY_TEXT, ANY_TEXT)
@example("fundus_\u2460.png", "10_left_\u00b2")
def test_no_text_crashes_the_readers_of_names_ids_and_dates(first, second):
    assert words.folded(words.tidy(first)) == words.folded(first)
    assert ids.agree(first, first) and dates.may_be_one(first, first)
    assert dates.may_be_one(first, second) == dates.may_be_one(second, first)
    assert len(dates.normalize([first, second])) == 2
    dates.of_camera(first)
    pattern = patterns.parse("{patient}/{visit}_{eye}*", eyes.USUAL)
    paths = [first, f"{first}/{second}_left.jpg", f"{first}_{second}.png", f"7/{second}"]
    tags = dicom.Tags(patient=first, name=second, date=second, eye=second)
    files = [sources.File(path, list(filter(None, [pattern.read(path, ".")]))) for path in paths]
    files.append(sources.File(second, [record.Identity(second, first, visit=first)], tags))
    found = candidates.add([file.path for file in files], sources.identify(files), eyes.USUAL)
    assert {who.eye for who in found} <= {"", "left", "right"}
