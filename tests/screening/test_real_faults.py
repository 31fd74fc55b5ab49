"""The built-in grader on real photographs with faults, from `faults/` beside the fundus folder."""

import io
import os
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pydicom
import pytest
from PIL import Image, ImageOps

import drjax
from drjax.screening import examination

FAULTS = Path(os.environ.get("DRJAX_TEST_FUNDUS", "unset")).parent / "faults"
pytestmark = [
    pytest.mark.hub,
    pytest.mark.fundus,
    pytest.mark.skipif(not FAULTS.is_dir(), reason="there is no faults folder"),
]
RETAKES = {
    "both.jpg": "several fields",
    "healthy_then_severe.tif": "several pages",
    "7_left.jpg": "too dark",
    "7_right.jpg": "too dark",
    "1_left.jpg": "out of focus",
    "1_right.jpg": "out of focus",
    "healthy.jpg": "too bright",
    "grey8in16.dcm": "not a colour",
    "angiogram.dcm": "another kind",
    "redfree.jpg": "not a colour",
    "uwf.jpg": "widefield",
    "filtered_h1.jpg": "filtered",
    "filtered_s3.jpg": "filtered",
}
VISITS = {  # Their healthy patients have one picture for both eyes.
    "folder-a-patient": "MRN0001 refer MRN0002 retake",
    "folder-an-eye": "10 refer",
    "names": "11 refer 14 retake P12 refer",
    "missing-eye": "16 retake",
    "workbook": "17 refer",
    "dicom-and-jpeg": "MRN0064 retake  refer",
    "two-visits": "20 retake 20 refer",
    "two-issuers": "1001 retake 1001 refer",
}


@pytest.fixture(scope="module")
def grader():
    return drjax.load()


def healthy(eye):
    """Returns a JPEG file of an eye that lies far under the shipped grader's threshold."""
    name = "a.jpg" if eye == "left" else "b.jpg"
    picture = Image.open(FAULTS / "open/visit-date-heading/photos" / name)  # Both are left eyes.
    (picture if eye == "left" else ImageOps.mirror(picture)).save(
        file := io.BytesIO(), "JPEG", quality=95
    )
    return file.getvalue()


def replace_picture(path, content):
    path.chmod(0o600)
    if path.suffix != ".dcm":
        path.write_bytes(content)
        return
    data = pydicom.dcmread(path)
    data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    del data.PixelData
    data.set_pixel_data(np.asarray(Image.open(io.BytesIO(content))), "RGB", 8)
    data.save_as(path)


def test_pictures_and_patients(grader):
    table = grader.predict(FAULTS / "pictures")
    table = table.set_axis([Path(image).name for image in table["image"]])
    for name, reason in RETAKES.items():
        assert table["reason"][name].startswith(reason) and table["outcome"][name] == "retake"
    assert set(table.index[table["grade"].isna()]) == set(RETAKES)
    assert table["p2"]["tagged_rgb.dcm"] == table["p2"]["tagged_right.dcm"]
    # eight_bits.jpg has lost detail, so the TIFF is compared with a lossless copy.
    samples = cv2.imread(table["image"]["twelve_bits.tif"], cv2.IMREAD_UNCHANGED)[..., ::-1]
    lossless = grader.predict([(samples // 16).astype("uint8")])
    assert table["p2"]["twelve_bits.tif"] == pytest.approx(lossless["p2"][0], abs=1e-3)
    assert list(table["outcome"].drop([*RETAKES, "plain_h1.jpg"]).unique()) == ["refer"]
    for folder, expected in VISITS.items():
        names = "{patient}/{eye}_*" if folder == "folder-a-patient" else None
        visits = grader.visits(FAULTS / "patients" / folder, names=names)
        assert " ".join(visits["patient"] + " " + visits["outcome"]) == expected


@pytest.mark.parametrize(
    ("folder", "expected", "told"),
    [
        ("date-taken-for-patient/photos", "retake retake retake retake", "--names"),
        ("two-clinics-one-id/photos", "retake", "list.csv"),
        ("row-given-to-other-folder/photos", "retake retake retake", "file not found"),
        ("eye-conflict/photos", "retake", "left by the table, but right by the name"),
        ("one-photograph-twice/photos", "retake retake retake", "is the same picture as"),
        ("sick-photograph-in-subfolder/photos", "retake refer", "2.jpg may be of this visit"),
        ("small-pupil/photos", "retake retake", "the macula is in shadow"),
        ("real-widefield/in", "retake retake", "optos.jpg has no patient; widefield"),
        ("dicom-jpeg-colour/in", "refer refer refer", ""),
        ("tiff-16-planar/in", "refer refer", ""),
        ("unread-without-a-reason/in", "refer retake retake refer", "a Git LFS pointer"),
    ],
)
def test_visits_that_were_once_misjudged(grader, capsys, folder, expected, told):
    names = "{patient}/{eye}/*" if "subfolder" in folder else None
    visits = grader.visits(FAULTS / "open" / folder, names=names)
    assert " ".join(visits["outcome"]) == expected
    assert told in capsys.readouterr().out + " ".join(visits["reason"])


@pytest.mark.parametrize(
    ("folder", "patterns", "expected", "told"),
    [
        ("open/visit-date-heading", ("a.jpg", "b.jpg"), "clear retake", "datetaken as visit"),
        ("open/spanish-eye-names", ("0001_OI*", "0001_OD*"), "clear refer", ""),
        (
            "open/oct-or-report-beside-photographs/in/with_oct",
            ("*_l.dcm", "cfp_r.dcm"),
            "clear",
            "",
        ),
        (
            "open/oct-or-report-beside-photographs/in/with_pdf",
            ("*_l.dcm", "cfp_r.dcm"),
            "clear",
            "",
        ),
        ("open/two-people-one-id", ("a_L.dcm", "a_R.dcm"), "retake " * 3 + "retake", "two people"),
        ("patients/placeholder-id", ("1_left.dcm", "none"), "retake refer", "names nobody"),
    ],
)
def test_cases_whose_healthy_patient_has_one_eye_twice(
    grader, capsys, tmp_path, folder, patterns, expected, told
):
    """That is never cleared, so two healthy eyes then take its place."""
    photos = shutil.copytree(FAULTS / folder, tmp_path / "in")
    assert "clear" not in set(grader.visits(photos)["outcome"])
    for eye, pattern in zip(["left", "right"], patterns, strict=True):
        for path in photos.rglob(pattern):
            replace_picture(path, healthy(eye))
    visits = grader.visits(photos)
    assert " ".join(visits["outcome"]) == expected
    assert told in capsys.readouterr().out + " ".join(visits["reason"])


@pytest.mark.parametrize(
    ("folder", "expected", "told"),
    [
        ("same-eye-twice", "retake retake", "the disc on the same side"),
        ("grey-macular-shadow", "retake", "the macula is in shadow"),
        ("olive-fundus", "clear", ""),
        ("jpeg-beside-its-dicom", "clear", ""),
    ],
)
def test_what_the_pictures_say_of_a_visit(grader, folder, expected, told):
    visits = grader.visits(FAULTS / "visits" / folder)
    assert " ".join(visits["outcome"]) == expected and told in " ".join(visits["reason"])


def test_no_name_is_taken_for_an_eye(grader, capsys):
    visits = grader.visits(FAULTS / "visits/name-taken-for-eye-word/in", names="{patient}_*")
    assert sorted(visits["visit"]) == ["2025-01-10", "2025-01-31", "2026-06-03"]
    assert not re.search("Asha|Ravi", capsys.readouterr().out)


def test_disc_centred_pictures_clear_nobody(grader, tmp_path):
    for old, new in ("29_l1", "1_left"), ("123_r1", "1_right"):
        shutil.copy(FAULTS.parent / f"fundus/deepdrid/images/{old}.jpg", tmp_path / f"{new}.jpg")
    table = grader.predict(tmp_path)
    assert list(table["field"]) == ["disc", "disc"] and "clear" not in set(table["outcome"])


def test_four_fields_of_real_eyes():
    paths = sorted(FAULTS.parent.glob("other-eyes/mfiddr/images/*.jpg"))
    found = (
        pd.Series([examined.field for examined in examination.examine_all(paths, 256, None)])
        == "macula"
    )
    is_macular = pd.Series([path.stem.endswith(("01", "05")) for path in paths])
    assert len(paths) == 96 and found[is_macular].sum() >= 22 and found[~is_macular].sum() <= 4
