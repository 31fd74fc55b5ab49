import io

import numpy as np
import pydicom
import pytest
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
        assert np.abs(np.float32(dicom.decode(file, 10**6)) - Image.open(jpeg)).mean() < 1.5


def test_patient_and_eye_come_from_the_tags_under_any_name(tmp_path, jpeg):
    image = Image.open(jpeg)
    save(tmp_path / "1.2.840.17", image, PatientID="007", ImageLaterality="R")
    save(tmp_path / "IM0002", image, PatientID="007", Laterality="L")
    save(tmp_path / "x9_left.DCM", image)
    (tmp_path / "LICENSE").write_text("Not a photograph")
    listing = domains.read(manifest.Domain("clinic", tmp_path), {})
    assert listing.rows[["patient", "eye"]].to_numpy().tolist() == [
        *(["007", "right"], ["007", "left"], ["x9", "left"])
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
