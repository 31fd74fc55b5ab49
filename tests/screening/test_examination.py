"""Each kind of bad picture, made from a phantom."""

import collections
import subprocess
import sys
from importlib import resources

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from benchmarks import degradations
from drjax.data.images import cache, crop, photographs
from drjax.screening import examination, quality

KINDS = ["colour"]
PEAK = """
import sys
from pathlib import Path
from drjax.data.images import photographs
from drjax.screening import examination
photographs.num_cores = lambda: 8
list(photographs.in_parallel(lambda p: examination.examine(Path(p), 384, None), sys.argv[1:]))
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


@pytest.fixture(scope="module")
def eye(data_root):
    return np.asarray(Image.open(data_root / "amber/images/0003_left.jpg"))


Looked = collections.namedtuple("Looked", "status defect pixels")


def look(source, size, kinds):
    examined, pixels = examination.examine(source, size, kinds)
    return Looked(examined.status, examined.defect, pixels)


@pytest.fixture
def examine(tmp_path):
    def examine(pixels, kinds=KINDS, name="a.png", **options):
        Image.fromarray(np.uint8(np.clip(pixels, 0, 255))).save(tmp_path / name, **options)
        return look(tmp_path / name, 64, kinds)

    return examine


def as_dicom(path, samples, syntax=uid.ExplicitVRLittleEndian, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    data.set_pixel_data(samples, "RGB", 8 * samples.itemsize)
    data.file_meta.TransferSyntaxUID = syntax
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path


def squashed(eye):
    return cv2.resize(eye, None, fx=1.5, fy=2, interpolation=cv2.INTER_CUBIC)


def graham(eye):
    return np.clip(4.0 * eye - 4.0 * cv2.GaussianBlur(eye, (0, 0), 7) + 128, 0, 255)


def test_plain_phantoms_have_no_defect_and_give_the_crop_of_training(data_root):
    for path in sorted(data_root.glob("*/images/*"))[::4]:
        status, defect, pixels = look(path, 37, KINDS)
        assert (status, defect) == ("ok", ""), path
        np.testing.assert_array_equal(pixels, photographs.read(path, 37).pixels)


@pytest.mark.parametrize(
    ("degrade", "status", "defect"),
    [
        (lambda pixels: pixels * 0.1, "too dark", "too dark"),
        (lambda pixels: pixels * 0.28, "ok", "too dark"),
        (lambda pixels: pixels * 5, "too bright", "too bright"),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 8), "out of focus", "out of focus"),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3), "ok", "out of focus"),
        (lambda pixels: cv2.blur(pixels, (25, 1)), "blurred by motion", "blurred by motion"),
        (squashed, "ok", ""),
        (lambda pixels: squashed(cv2.blur(pixels, (25, 1))), "ok", "blurred by motion"),
        (lambda pixels: squashed(cv2.blur(pixels, (1, 6))), "ok", "squashed"),
        (lambda pixels: degradations.lid(pixels, np.random.default_rng(0)), "ok", "partly hidden"),
        (lambda pixels: pixels[::4, ::4], "too few pixels", "too few pixels"),
        (lambda pixels: pixels[::2, ::2], "ok", "too few pixels"),
        (lambda pixels: pixels[..., ::-1], "wrong colours", "wrong colours"),
        (lambda pixels: pixels * [1, 0, 0], "wrong colours", "wrong colours"),
        (
            lambda pixels: pixels[..., [1, 1, 1]],
            "not a colour photograph",
            "not a colour photograph",
        ),
        (lambda pixels: np.hstack([pixels, pixels]), quality.FIELDS, quality.FIELDS),
        (lambda pixels: np.tile(pixels[:, 15:-15], (2, 2, 1)), quality.FIELDS, quality.FIELDS),
    ],
)
def test_each_defect_is_named(eye, examine, degrade, status, defect):
    assert examine(degrade(np.float32(eye)))[:2] == (status, defect)


@pytest.mark.parametrize("jpeg_quality", [92, 60])
def test_the_blocks_of_a_jpeg_do_not_pass_for_vessels_behind_a_smudge(examine, jpeg_quality):
    eye = np.float32(Image.open(resources.files("skimage") / "data/retina.jpg").resize((512, 512)))
    smudged = degradations.smudge(eye, np.random.default_rng(0))
    defects = [examine(copy, name="a.jpg", quality=jpeg_quality).defect for copy in (eye, smudged)]
    assert defects == ["", "partly hidden"]


def test_filtered_pictures_are_graded_only_by_a_model_that_saw_such(eye, examine):
    filtered = graham(eye)
    assert examine(filtered).status == "filtered colours"
    assert examine(filtered, None)[:2] == ("ok", "filtered colours")
    crops = np.stack([crop.square(Image.fromarray(np.uint8(copy)), 64) for copy in (filtered, eye)])
    kinds = examination.kinds_among(crops, [0] * 50 + [1])
    assert examine(filtered, kinds)[:2] == ("ok", "")
    assert examine(eye, kinds).status == "wrong colours"


def test_a_second_page_counts_and_a_preview_does_not(eye, examine):
    page = Image.fromarray(eye)
    assert "several pages" in examine(eye, name="a.tif", save_all=True, append_images=[page]).status
    assert examine(eye, name="b.tif", save_all=True, append_images=[page.reduce(4)]).status == "ok"


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".tif", ".png", ".ppm", ".dcm"])
def test_any_depth_in_16_bits_gives_the_8_bit_picture(eye, examine, tmp_path, bits, suffix):
    samples, path = np.uint16(eye) << (bits - 8), tmp_path / f"deep{suffix}"
    if suffix == ".dcm":
        as_dicom(path, samples)
    else:
        cv2.imwrite(str(path), samples[..., ::-1])
    np.testing.assert_array_equal(look(path, 64, KINDS).pixels, examine(eye).pixels)


def test_a_cache_that_holds_a_misreading_reads_again(eye, tmp_path, monkeypatch):
    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path))
    cv2.imwrite(str(path := tmp_path / "deep.png"), np.uint16(eye[..., ::-1]) << 4)
    with monkeypatch.context() as as_released:
        as_released.setattr(photographs.depth, "is_deep", lambda image: False)
        misread = cache.prepare([path], 64)
    prepared = cache.prepare([path], 64)
    assert misread.pixels[0].max() < 16 < prepared.pixels[prepared.rows[0]].mean()
    assert prepared.digests == misread.digests and cache.prepare([path], 64).num_decoded == 0


@pytest.mark.parametrize(
    ("tags", "status"),
    [
        ({"Modality": "OP", "ImageType": ["ORIGINAL", "PRIMARY", "", "COLOR"]}, "ok"),
        ({"Modality": "OP", "ImageType": ["ORIGINAL", "PRIMARY", "", "FA"]}, "another kind"),
        ({"Modality": "OPT"}, "OCT"),
        ({"syntax": uid.DeflatedExplicitVRLittleEndian}, "ok"),
    ],
)
def test_dicom_headers(eye, tmp_path, tags, status):
    path = as_dicom(tmp_path / "a.dcm", eye, **tags)
    assert look(path, 64, KINDS).status.startswith(status)


def test_a_dicom_file_that_a_decoder_failed_on_is_tried_again(eye, tmp_path, monkeypatch):
    path = as_dicom(tmp_path / "a.dcm", eye, PatientID="decoder")
    with monkeypatch.context() as patch:
        patch.setattr(pydicom.Dataset, "pixel_array", property(lambda _: 1 / 0))
        assert cache.prepare([path], 64).statuses == ["damaged file"]
    assert cache.prepare([path], 64).statuses == ["ok"]


@pytest.mark.slow
def test_large_files_take_no_more_memory_on_more_cores(eye, tmp_path, repository):
    Image.fromarray(eye).resize((8000, 6000), 0).save(path := tmp_path / "a.png", compress_level=1)
    command = [sys.executable, "-c", PEAK]
    one, four = (int(subprocess.check_output(command + [path] * n, cwd=repository)) for n in (1, 4))
    assert four < 1.3 * one
