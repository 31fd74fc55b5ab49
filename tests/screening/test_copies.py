"""One picture is not two eyes, two visits or two patients, in whatever file it comes."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from drjax.screening import core, intake, visits
from tests.service import stand_ins

LEFT = Image.fromarray(stand_ins.pixels("left"))
RIGHT = Image.fromarray(stand_ins.pixels("right"))


@pytest.fixture
def screen(tmp_path):
    def run(files):
        for name, content in files.items():
            if isinstance(content, bytes):
                (tmp_path / name).write_bytes(content)
            else:
                content.save(tmp_path / name, quality=90)
        return visits.visits(core.screen(stand_ins.Engine(), intake.take(tmp_path).photographs))

    return run


def disguised(picture):
    dimmed = Image.fromarray(np.uint8(0.9 * np.asarray(ImageOps.mirror(picture))))
    return dimmed.resize((230, 230), Image.Resampling.LANCZOS)


@pytest.mark.parametrize("right", [LEFT, disguised(LEFT)])
def test_one_picture_is_not_both_eyes(screen, right):
    (visit,) = screen({"1_left.png": LEFT, "1_right.jpg": right})
    assert visit.outcome == "retake" and "same picture" in visit.reason


@pytest.mark.parametrize(
    ("name", "outcomes"), [("20240301", ["retake"] * 2), ("20250301_2", ["clear"])]
)
def test_a_copy_does_no_harm_within_its_own_eye_and_visit(screen, name, outcomes):
    files = {"1_left_20250301.png": LEFT, "1_right_20250301.png": RIGHT, f"1_left_{name}.jpg": LEFT}
    assert [visit.outcome for visit in screen(files)] == outcomes


def test_one_study_under_two_ids_clears_neither(screen):
    files = {
        f"IM{patient}{eye[0]}.dcm": stand_ins.as_file(stand_ins.dataset(patient, eye))
        for patient in ("1042", "1024")
        for eye in ("left", "right")
    }
    found = screen(files | {"7_left.bmp": LEFT, "7_right.png": stand_ins.picture("right", seed=3)})
    assert [visit.outcome for visit in found] == ["retake"] * 3
    assert all("same picture" in visit.reason for visit in found)


def test_a_compressed_copy_beside_its_dicom_file_is_that_patients(screen):
    files = {
        f"IM{eye[0]}.dcm": stand_ins.as_file(stand_ins.dataset("7", eye))
        for eye in ("left", "right")
    }
    (visit,) = screen(files | {"IMl.jpg": LEFT, "IMr.jpg": RIGHT})
    assert visit.outcome == "clear" and len(visit.members) == 4


def test_a_large_jpeg_has_the_digest_of_the_dicom_file_that_holds_it():
    LEFT.resize((1600, 1600)).save(jpeg := io.BytesIO(), "JPEG")
    data = stand_ins.dataset("7", "left", is_jpeg=True, Rows=1600, Columns=1600)
    data.PixelData = stand_ins.encaps.encapsulate([jpeg.getvalue()])
    taken = intake.take([jpeg.getvalue(), stand_ins.as_file(data)]).photographs
    ours, theirs = (core.screen(stand_ins.Engine(), [one])[0] for one in taken)
    assert ours.digest and ours.digest == theirs.digest
