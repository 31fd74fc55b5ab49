"""DICOM photographs: their pixels as RGB, and their patient and eye."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

SUFFIXES = (".dcm", ".dicom")
NO_DECODER = "DICOM compression needs pylibjpeg[all]"


class Refused(Exception):
    """A sound file that gives no photograph. The message is its status."""


def is_dicom(file: IO[bytes]) -> bool:
    signature = file.read(132)[128:]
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
    array = pixels.pixel_array(file)  # type: ignore[arg-type]  # YBR comes back as RGB.
    bits = header.BitsStored
    if header.PhotometricInterpretation == "PALETTE COLOR":
        array = pixels.apply_color_lut(array, header)
        bits = header.RedPaletteColorLookupTableDescriptor[2]
    array = (array.clip(0) >> max(bits - 8, 0)).astype(np.uint8)
    return Image.fromarray(~array if header.PhotometricInterpretation == "MONOCHROME1" else array)


def patient_and_eye(path: Path) -> tuple[str, str]:
    """The tags as they stand. A damaged file has none, and gets its status when it is decoded."""
    import pydicom

    tags = ["PatientID", "ImageLaterality", "Laterality"]
    try:
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags)
        patient, *sides = (str(header.get(tag) or "") for tag in tags)
    except Exception:
        return "", ""
    return patient, sides[0] or sides[1]
