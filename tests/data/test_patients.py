from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drjax import errors
from drjax.data import patients
from drjax.data.labels import quality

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
    who = patients.of_files([tmp_path / name for name in images], [tmp_path])
    assert list(who["patient"]) == ["007", "007", "12", ""]
    assert list(who["eye"]) == ["left", "right", "left", ""]
    assert str(quality.is_poor([tmp_path / "labels.csv"], images)) == "[ 0.  1. nan nan]"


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
        quality.is_poor([tmp_path / "q.csv"], ["x/a.jpg", "y/a.jpg"])


def test_the_worst_photograph_decides_and_an_unseen_eye_clears_nobody():
    cases = {
        "a/1_l1.jpg": (0, 0, "1,left,3,3,1"),
        "a/1_l2.jpg": (3, 1, "1,left,3,3,1"),
        "a/1_r1.jpg": (None, None, "1,right,,3,1"),
        "b/1_l1.jpg": (1, 0, "1,left,1,1,0"),
        "b/1_l2.jpg": (None, None, "1,left,1,1,0"),
        "b/2_left.jpg": (0, 0, "2,left,0,,"),
        "b/2_right.jpg": (None, None, "2,right,,,"),
        "b/other.jpg": (4, 1, ",,,,"),
    }
    graded = pd.DataFrame(
        [x[:2] for x in cases.values()], columns=["grade", "refer"], dtype="Int64"
    )
    found = patients.results(graded, patients.of_files(list(map(Path, cases)), []))
    assert found.to_csv(index=False, header=False).split() == [x[2] for x in cases.values()]


RESULTS = st.one_of(st.just((None, None)), st.tuples(st.integers(0, 4), st.integers(0, 1)))
PHOTOGRAPHS = st.lists(
    st.tuples(st.sampled_from("123"), st.sampled_from("lr"), RESULTS), min_size=1, max_size=12
)


@given(PHOTOGRAPHS)
def test_a_patient_is_cleared_only_if_every_eye_was_seen_and_none_referred(photographs):
    paths = [
        Path(f"{patient}_{eye}{n % 10}.jpg") for n, (patient, eye, _) in enumerate(photographs)
    ]
    graded = pd.DataFrame([x[2] for x in photographs], columns=["grade", "refer"], dtype="Int64")
    table = patients.results(graded, patients.of_files(paths, []))
    for (patient, _, _), row in zip(photographs, table.itertuples(), strict=True):
        own = [(eye, *result) for other, eye, result in photographs if other == patient]
        seen = [x for x in own if x[1] is not None]
        is_referred = any(refer for _, _, refer in seen)
        if is_referred or {x[0] for x in seen} == {x[0] for x in own}:
            assert (row.patient_refer, row.patient_grade) == (is_referred, max(x[1] for x in seen))
        else:
            assert pd.isna(row.patient_refer) and pd.isna(row.patient_grade)
