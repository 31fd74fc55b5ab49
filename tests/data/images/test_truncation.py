"""Files that are still being copied, and whole ones that end in zeros too."""

import io

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from drjax.data import phantom
from drjax.data.images import photographs, signatures
from drjax.screening import examination


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def dicom_file(pixels, colour="RGB", is_planar=False, syntax=None):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    data.set_pixel_data(pixels, colour, 8)
    if is_planar:
        data.PlanarConfiguration, data.PixelData = 1, np.moveaxis(pixels, -1, 0).tobytes()
    if syntax:
        data.compress(syntax)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def tiff_file(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, photometric="rgb", **options)
    return file.getvalue()


WRITERS = {
    "bmp": lambda pixels: saved(pixels, "BMP"),
    "ppm": lambda pixels: saved(pixels, "PPM"),
    "tiff": lambda pixels: saved(pixels, "TIFF"),
    "turned tiff": lambda pixels: saved(np.rot90(pixels), "TIFF", tiffinfo={274: 6}),
    "deep tiff": lambda pixels: tiff_file(np.uint16(pixels) << 4),
    "tiff with its tags last": lambda pixels: cv2.imencode(".tif", pixels[..., ::-1])[1].tobytes(),
    "dicom": dicom_file,
    "planar dicom": lambda pixels: dicom_file(pixels, is_planar=True),
    "ybr dicom": lambda pixels: dicom_file(
        np.asarray(Image.fromarray(pixels).convert("YCbCr")), "YBR_FULL"
    ),
    "rle dicom": lambda pixels: dicom_file(pixels, syntax=uid.RLELossless),
    "jpeg": lambda pixels: saved(pixels, "JPEG"),
    "progressive jpeg": lambda pixels: saved(pixels, "JPEG", progressive=True),
    "png": lambda pixels: saved(pixels, "PNG"),
    "webp": lambda pixels: saved(pixels, "WEBP"),
}


def unfinished(content, share):
    return content[: round((1 - share) * len(content))].ljust(len(content), b"\0")


def status(content):
    return photographs.read(lambda: content, 32).status


def eye(camera):
    return phantom.draw(np.random.default_rng(0), 0, phantom.CAMERAS[camera], right=False)


@pytest.mark.filterwarnings("ignore:End of file reached")
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("camera", phantom.CAMERAS)
def test_a_file_whose_end_is_still_zeros_is_damaged(camera, writer):
    content = WRITERS[writer](eye(camera))
    for share in (0.2, 0.25, 0.5, 0.8):
        assert status(unfinished(content, share)) == "damaged file", share
    examined, _ = examination.examine(lambda: unfinished(content, 0.25), 256, None)
    assert examined.status == "damaged file"


def test_zeros_are_found_on_white_and_in_a_frame_that_the_retina_fills():
    pixels = eye("amber")
    on_white = np.where(pixels.any(-1, keepdims=True), pixels, 255)
    for picture in (on_white, pixels[40:160, 76:196]):
        assert status(unfinished(saved(picture, "TIFF"), 0.25)) == "damaged file"


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("padding", [(0, 0), (40, 40), (0, 80), (80, 0)])
def test_a_black_background_or_padding_is_no_damage(writer, padding):
    whole, cut = eye("amber"), eye("pale")
    for pixels in (whole, cut, cut[14:-14]):
        assert status(WRITERS[writer](np.pad(pixels, (padding, (0, 0), (0, 0))))) == "ok"


def test_a_frame_that_the_retina_fills_may_be_padded_at_both_ends():
    pixels = np.pad(eye("amber")[40:160, 76:196], ((30, 30), (0, 0), (0, 0)))
    assert status(saved(pixels, "TIFF")) == "ok"


def test_a_jpeg_needs_its_own_end_marker_and_anything_may_follow_it():
    thumbnail = saved(eye("amber")[::8, ::8], "JPEG")
    content = saved(eye("amber"), "JPEG", comment=thumbnail)
    for tail in (b"", bytes(5000), b"a video, with \xff\xda in it"):
        assert status(content + tail) == "ok"
    for tail in (b"", bytes(2), bytes(5000)):
        assert status(content[:-2] + tail) == "damaged file"


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "TIFF", "PPM", "BMP", "WEBP", "GIF", "JPEG2000", "AVIF"]
)
def test_a_picture_is_known_by_its_start(kind):
    assert signatures.is_picture(saved(eye("amber"), kind)[:128])


@pytest.mark.parametrize(
    "start",
    [b"", bytes(128), b"%PDF-1.7", b"PK\3\4", b"\0\0\0\x18ftypmp42", b"BMI,patient\n", b"P1 left"],
)
def test_other_files_are_no_pictures(start):
    assert not signatures.is_picture(start)
