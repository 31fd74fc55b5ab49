"""The built-in grader on real photographs with faults, from `faults/` beside the fundus folder."""

import os
from pathlib import Path

import cv2
import pytest

import drjax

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
    "tagged_rgb.dcm": "wrong colours",
    "angiogram.dcm": "another kind",
    "redfree.jpg": "not a colour",
    "uwf.jpg": "wrong colours",
    "filtered_h1.jpg": "filtered",
    "filtered_s3.jpg": "filtered",
}
VISITS = {
    "folder-a-patient": "MRN0001 refer MRN0002 clear",
    "folder-an-eye": "10 refer",
    "names": "11 refer 14 retake P12 refer",
    "missing-eye": "16 retake",
    "workbook": "17 refer",
    "dicom-and-jpeg": "MRN0064 retake  refer",
    "two-visits": "20 clear 20 refer",
    "two-issuers": "1001 clear 1001 refer",
    "placeholder-id": "1 retake 2 refer",
}


def test_pictures_and_patients():
    grader = drjax.load()
    table = grader.predict(FAULTS / "pictures")
    table = table.set_axis([Path(image).name for image in table["image"]])
    for name, reason in RETAKES.items():
        assert table["reason"][name].startswith(reason) and table["outcome"][name] == "retake"
    assert set(table.index[table["grade"].isna()]) == set(RETAKES)
    assert table["grade"]["twelve_bits.tif"] == table["grade"]["eight_bits.jpg"]
    # That JPEG has lost detail, so the probabilities are compared with a lossless copy's.
    samples = cv2.imread(table["image"]["twelve_bits.tif"], cv2.IMREAD_UNCHANGED)[..., ::-1]
    lossless = grader.predict([(samples // 16).astype("uint8")])
    assert table["p2"]["twelve_bits.tif"] == pytest.approx(lossless["p2"][0], abs=1e-3)
    assert list(table["outcome"].drop([*RETAKES, "plain_h1.jpg"]).unique()) == ["refer"]
    for folder, expected in VISITS.items():
        names = "{patient}/{eye}_*" if folder == "folder-a-patient" else None
        visits = grader.visits(FAULTS / "patients" / folder, names=names)
        assert " ".join(visits["patient"] + " " + visits["outcome"]) == expected
