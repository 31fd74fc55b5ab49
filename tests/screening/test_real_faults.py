"""The built-in grader on real photographs with faults, from `faults/` beside the fundus folder."""

import json
import os
import shutil
from pathlib import Path

import cv2
import pandas as pd
import pydicom
import pytest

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
    "placeholder-id": "1 retake 2 refer",
}


@pytest.fixture(scope="module")
def grader(tmp_path_factory):
    """Without its threshold, which only adds referrals. The cases' healthy eye lies right on it."""
    model = shutil.copytree(
        Path(drjax.__file__).with_name("builtin"), tmp_path_factory.mktemp("m") / "m"
    )
    description = json.loads((model / "model.json").read_text())
    description["decision"]["threshold"] = None
    (model / "model.json").write_text(json.dumps(description))
    return drjax.load(model)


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
        ("visit-date-heading/photos", "clear retake", "datetaken as visit"),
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
    ("folder", "eyes", "expected", "told"),
    [
        ("spanish-eye-names", ("0001_OD*", "0001_OI*"), "clear refer", ""),
        ("oct-or-report-beside-photographs", ("*/cfp_r.dcm", "*/cfp_l.dcm"), "clear clear", ""),
        ("two-people-one-id", ("a_R.dcm", "a_L.dcm"), "retake retake retake retake", "two people"),
    ],
)
def test_cases_whose_left_eye_is_the_right_one_mirrored(
    grader, capsys, tmp_path, folder, eyes, expected, told
):
    """One picture twice is never cleared, so two healthy eyes then take its place."""
    photos = shutil.copytree(FAULTS / "open" / folder / "in", tmp_path / "in")
    assert "clear" not in set(grader.visits(photos)["outcome"])
    for pattern, name in zip(eyes, ["a.jpg", "b.jpg"], strict=True):
        healthy = FAULTS / "open/visit-date-heading/photos" / name
        for path in photos.glob(pattern):
            path.chmod(0o600)
            if path.suffix == ".dcm":
                data = pydicom.dcmread(path)
                data.PixelData = pydicom.encaps.encapsulate([healthy.read_bytes()])
                data.save_as(path)
            else:
                shutil.copy(healthy, path)
    visits = grader.visits(photos)
    assert " ".join(visits["outcome"]) == expected
    assert told in capsys.readouterr().out + " ".join(visits["reason"])


def test_disc_centred_pictures_clear_nobody(grader, tmp_path):
    for old, new in ("29_l1", "1_left"), ("123_r1", "1_right"):
        shutil.copy(FAULTS.parent / f"fundus/deepdrid/images/{old}.jpg", tmp_path / f"{new}.jpg")
    table = grader.predict(tmp_path)
    assert list(table["field"]) == ["disc", "disc"] and "clear" not in set(table["outcome"])


def test_four_fields_of_real_eyes():
    paths = sorted(FAULTS.parent.glob("other-eyes/mfiddr/images/*.jpg"))
    found = pd.Series([x.field for x in examination.examine_all(paths, 256, None)]) == "macula"
    is_macular = pd.Series([path.stem.endswith(("01", "05")) for path in paths])
    assert len(paths) == 96 and found[is_macular].sum() >= 22 and found[~is_macular].sum() <= 4
