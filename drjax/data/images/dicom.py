"""DICOM photographs: their pixels as RGB, and what their tags say."""

from pathlib import Path
from typing import IO, NamedTuple

from PIL import Image

from drjax.data.images import depth

SUFFIXES = (".dcm", ".dicom")
NO_DECODER = "DICOM compression needs pylibjpeg[all]"


class Tags(NamedTuple):
    """As they stand in the file, or empty."""

    patient: str = ""
    issuer: str = ""
    date: str = ""
    eye: str = ""
    modality: str = ""
    image_type: tuple[str, ...] = ()
    num_pixels: int = 0


class Refused(Exception):
    """A sound file that gives no photograph. The message is its status."""


def is_dicom(file: IO[bytes]) -> bool:
    file.seek(128)
    signature = file.read(4)
    file.seek(0)
    return signature == b"DICM"


def has_signature(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return is_dicom(file)
    except OSError:
        return False


def decode(file: IO[bytes], max_pixels: int) -> Image.Image:
    import pydicom
    from pydicom import pixels

    header = pydicom.dcmread(file, stop_before_pixels=True)
    if "Rows" not in header:
        raise Refused("not an image")
    if header.Rows * header.Columns > max_pixels:
        raise Image.DecompressionBombError
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise Refused("DICOM with several frames")
    if not pixels.get_decoder(header.file_meta.TransferSyntaxUID).is_available:
        raise Refused(NO_DECODER)
    file.seek(0)
    array = pydicom.dcmread(file).pixel_array  # YBR comes back as RGB.
    bits = header.BitsStored
    if header.PhotometricInterpretation == "PALETTE COLOR":
        array = pixels.apply_color_lut(array, header)
        bits = header.RedPaletteColorLookupTableDescriptor[2]
    array = depth.to_bytes(array.clip(0), bits)
    return Image.fromarray(~array if header.PhotometricInterpretation == "MONOCHROME1" else array)


def tags(file: Path | IO[bytes]) -> Tags:
    """A damaged file has none, and gets its status when it is decoded."""
    import pydicom

    try:
        header = pydicom.dcmread(file, stop_before_pixels=True)
        return Tags(
            patient=str(header.get("PatientID") or ""),
            issuer=str(header.get("IssuerOfPatientID") or ""),
            date=str(header.get("StudyDate") or header.get("ContentDate") or ""),
            eye=str(header.get("ImageLaterality") or header.get("Laterality") or ""),
            modality=str(header.get("Modality") or ""),
            image_type=tuple(header.get("ImageType") or ()),
            num_pixels=(header.get("Rows") or 0) * (header.get("Columns") or 0),
        )
    except Exception:
        return Tags()
