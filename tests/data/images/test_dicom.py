import io

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import encaps, uid

from drjax.data import domains, manifest
from drjax.data.images import dicom, photographs


@pytest.fixture(scope="module")
def jpeg(data_root):
    return data_root / "amber/images/0003_left.jpg"


def save(path, image, colour="RGB", syntax=uid.ExplicitVRLittleEndian, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    data.set_pixel_data(np.asarray(image), "RGB", 8)
    data.file_meta.TransferSyntaxUID, data.PhotometricInterpretation = syntax, colour
    if syntax.is_compressed:
        file = io.BytesIO()
        options = {"keep_rgb": True} if colour == "RGB" else {"subsampling": "4:2:2"}
        image.save(file, "JPEG", quality=98, **options)
        data.PixelData = encaps.encapsulate([file.getvalue()])
    elif colour == "YBR_FULL_422":  # Two luminances, then the chrominance that they share
        pairs = np.asarray(image.convert("YCbCr")).reshape(-1, 2, 3)
        data.PixelData = np.uint8(np.c_[pairs[..., 0], pairs[..., 1:].mean(1).round()]).tobytes()
    data.update(tags)
    data.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize("colour", ["RGB", "YBR_FULL_422"])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_colours_are_those_of_the_jpeg(tmp_path, jpeg, colour, syntax):
    save(tmp_path / "a.dcm", Image.open(jpeg), colour, syntax)
    ours, expected = (photographs.read(path, 128).pixels for path in (tmp_path / "a.dcm", jpeg))
    np.testing.assert_allclose(
        ours[32:96, 32:96].mean((0, 1)), expected[32:96, 32:96].mean((0, 1)), atol=1.5
    )
    with (tmp_path / "a.dcm").open("rb") as file:
        assert (
            np.abs(np.float32(dicom.decode(file, 10**6, (999, 999))) - Image.open(jpeg)).mean()
            < 1.5
        )


def test_patient_and_eye_come_from_the_tags_under_any_name(tmp_path, jpeg):
    image = Image.open(jpeg)
    save(tmp_path / "1.2.840.17", image, PatientID="007", ImageLaterality="R")
    save(tmp_path / "IM0002", image, PatientID="007", Laterality="L")
    save(tmp_path / "x9_left.DCM", image)
    (tmp_path / "LICENSE").write_text("Not a photograph")
    listing = domains.read(manifest.Domain("clinic", tmp_path), {})
    assert listing.rows[["patient", "eye"]].to_numpy().tolist() == [
        ["007", "right"],
        ["007", "left"],
        ["x9", "left"],
    ]
    assert list(listing.others) == ["LICENSE"]


@pytest.mark.parametrize(
    ("tags", "status"),
    [
        ({"NumberOfFrames": 2}, "DICOM with several frames"),
        ({"Rows": 20000, "Columns": 20000}, "too many pixels"),
        ({"PixelData": b"\0\0"}, "damaged file"),
    ],
)
def test_unusable_files_get_a_reason(tmp_path, jpeg, tags, status):
    save(tmp_path / "a.dcm", Image.open(jpeg), **tags)
    assert photographs.read(tmp_path / "a.dcm", 32).status == status


def with_frame(path, frame, shape, bits, colour, syntax):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    data.set_pixel_data(np.zeros(shape, np.uint16 if bits > 8 else np.uint8), "RGB", bits)
    data.file_meta.TransferSyntaxUID, data.PhotometricInterpretation = syntax, colour
    data.PixelData = encaps.encapsulate([bytes(frame)])
    data.save_as(path, enforce_file_format=True)
    return path


def decoded(path):
    return np.float32(photographs.original(path)[0])


ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x01"  # It says YCbCr.


@pytest.mark.parametrize(
    ("marker", "subsampling", "colour"),
    [(ADOBE, 1, "YBR_FULL_422"), (ADOBE, 0, "RGB"), (b"", 1, "RGB"), (b"", 0, "YBR_FULL")],
)
def test_a_jpegs_colours_are_converted_once(tmp_path, jpeg, marker, subsampling, colour):
    image = Image.open(jpeg)
    image.save(file := io.BytesIO(), "JPEG", quality=98, subsampling=subsampling)
    frame = file.getvalue()[:2] + marker + file.getvalue()[20:]  # In the place of JFIF's
    path = with_frame(tmp_path / "a.dcm", frame, np.shape(image), 8, colour, uid.JPEGBaseline8Bit)
    assert np.abs(decoded(path) - image).mean() < 1.5


def test_an_unmarked_jpeg_that_is_tagged_rgb_is_rgb(tmp_path, jpeg):
    image = Image.open(jpeg)
    unconverted = Image.merge("YCbCr", image.split())
    unconverted.save(file := io.BytesIO(), "JPEG", quality=98, subsampling=0)
    frame = file.getvalue()[:2] + file.getvalue()[20:]
    path = with_frame(tmp_path / "a.dcm", frame, np.shape(image), 8, "RGB", uid.JPEGBaseline8Bit)
    assert np.abs(decoded(path) - image).mean() < 1.5


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.JPEGLosslessSV1])
def test_lossless_compressions_give_the_pixels_or_are_seen_to_be_cut(tmp_path, jpeg, bits, syntax):
    pixels = np.asarray(Image.open(jpeg))
    samples, colour = pixels if bits == 8 else np.uint16(pixels) << (bits - 8), "RGB"
    if syntax == uid.JPEG2000Lossless:
        frame = imagecodecs.jpeg2k_encode(samples, codecformat="j2k", bitspersample=bits, level=0)
        colour = "YBR_RCT"
    elif syntax == uid.JPEGLSLossless:
        frame = imagecodecs.jpegls_encode(samples)
    else:
        options = {"colorspace": "RGB", "outcolorspace": "RGB", "bitspersample": bits}
        frame = imagecodecs.jpeg8_encode(samples, lossless=True, **options)
    facts = pixels.shape, bits, colour, syntax
    np.testing.assert_array_equal(decoded(with_frame(tmp_path / "a.dcm", frame, *facts)), pixels)
    cut = with_frame(tmp_path / "b.dcm", frame[: len(frame) // 2], *facts)
    assert photographs.read(cut, 32).status == "damaged file"


@pytest.mark.parametrize("is_implicit", [True, False])
def test_a_file_without_a_preamble(tmp_path, jpeg, is_implicit):
    save(tmp_path / "a.dcm", Image.open(jpeg), PatientID="7")
    data = pydicom.Dataset(pydicom.dcmread(tmp_path / "a.dcm"))
    pydicom.dcmwrite(tmp_path / "IM1", data, implicit_vr=is_implicit, little_endian=True)
    assert b"DICM" not in (tmp_path / "IM1").read_bytes()[:200]
    np.testing.assert_array_equal(decoded(tmp_path / "IM1"), Image.open(jpeg))
    assert list(domains.read(manifest.Domain("a", tmp_path), {}).rows["patient"]) == ["7", "7"]


@pytest.mark.parametrize("compression", ["none", "lzw"])
def test_a_planar_tiff_of_16_bits(tmp_path, jpeg, compression):
    pixels = np.asarray(Image.open(jpeg))
    planes = np.ascontiguousarray(np.moveaxis(np.uint16(pixels) << 4, -1, 0))
    options = {"photometric": "rgb", "planarconfig": "separate", "compression": compression}
    tifffile.imwrite(tmp_path / "a.tif", planes, **options)
    np.testing.assert_array_equal(decoded(tmp_path / "a.tif"), pixels)


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b"\0\0\0\x18ftypheic", "a HEIC picture"),
        (b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"%PDF-1.7", "a PDF document"),
    ],
)
def test_an_unread_file_is_named_for_what_it_is(start, status):
    assert photographs.read(lambda: start, 32).status == status
