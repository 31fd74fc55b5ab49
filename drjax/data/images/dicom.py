"""DICOM photographs: their pixels as RGB, and what their tags say."""

import io
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin

from drjax.data.images import depth, truncation

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom")
NO_DECODER, FRAMES = "unknown DICOM compression", "DICOM with several frames"
NO_PHOTOGRAPH = "OCT, PDF or report"  # It belongs to a study, and withholds no result.
WIDEFIELD, OTHER_MODALITY = "widefield picture", "another kind of imaging"

_STORAGE = "1.2.840.10008.5.1.4.1.1."  # How the SOP classes below begin
_WIDEFIELD_CLASSES = "77.1.5.5", "77.1.5.6"
# OCT and its analyses, raw data, documents, reports, measurements and presentation states
_OTHER_CLASSES = "77.1.5.4", "77.1.5.7", "77.1.5.8", "66", "104", "88", "78", "80", "81", "82", "11"
_OTHER_MODALITIES = "OPT", "OCT", "OPTBSV", "OPTENF", "OPM", "OPV", "DOC", "SR", "KO", "PR"
_PHOTOGRAPHIC_MODALITIES = "", "OP", "XC", "OT", "SC"
_OTHER_LIGHTS = {"FA", "ICG", "FAF", "REDFREE", "RED", "BLUE", "GREEN", "INFRARED", "MONTAGE"}
_MAX_DEGREES = 65  # Of the field of view. Screening cameras have 30 to 60.
_SCANNING_LASER = {"392001008", "A-00E8A"}  # SNOMED's code, and its earlier one
_DISC_CENTRED = "111901"


class Tags(NamedTuple):
    """Each value is as it stands in the file, or empty."""

    patient: str = ""
    issuer: str = ""
    name: str = ""
    birth_date: str = ""
    sex: str = ""
    study: str = ""
    date: str = ""
    picture_date: str = ""
    eye: str = ""
    eye_of_series: str = ""
    is_disc_centred: bool = False
    refusal: str = ""  # Why it is no standard colour photograph
    size: tuple[int, int] = (0, 0)  # The width and the height

    @property
    def of_person(self) -> dict[str, str]:
        return {
            "PatientName": self.name,
            "PatientBirthDate": self.birth_date,
            "PatientSex": self.sex,
        }


class Refused(Exception):
    """The file gives no photograph. The message is its status."""


def is_dicom(file: IO[bytes]) -> bool:
    """Without a preamble, a file starts with a tag of group 2 or 8, and soon names its class."""
    file.seek(0)
    start = file.read(1024)
    file.seek(0)
    is_bare = start[:2] in (b"\2\0", b"\x08\0") and b"1.2.840.10008." in start
    return start[128:132] == b"DICM" or is_bare


def has_signature(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return is_dicom(file)
    except OSError:
        return False


def decode(file: IO[bytes], max_pixels: int, draft_size: tuple[int, int]) -> Image.Image:
    """A JPEG within the file may be decoded as small as `draft_size`, as a JPEG file would be."""
    from pydicom import pixels

    header = _read(file, stop_before_pixels=True)
    if refusal := _refusal(header):
        raise Refused(refusal)
    if "Rows" not in header:
        raise Refused("not an image")
    if header.Rows * header.Columns > max_pixels:
        raise Image.DecompressionBombError
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise Refused(FRAMES)
    array, bits = _samples(_read(file), draft_size), header.BitsStored
    if header.PhotometricInterpretation == "PALETTE COLOR":
        array = pixels.apply_color_lut(array, header)
        bits = header.RedPaletteColorLookupTableDescriptor[2]
    array = depth.to_bytes(array.clip(0), bits)
    return Image.fromarray(~array if header.PhotometricInterpretation == "MONOCHROME1" else array)


def tags(file: IO[bytes]) -> Tags:
    """Returns the tags. A damaged file has none, and gets its status when it is decoded."""
    try:
        header = _read(file, stop_before_pixels=True)

        def text(*keywords: str) -> str:
            values = (header.get(keyword) for keyword in keywords)
            return next((str(value).strip() for value in values if value), "")

        return Tags(
            patient=text("PatientID"),
            issuer=text("IssuerOfPatientID"),
            name=text("PatientName"),
            birth_date=text("PatientBirthDate"),
            sex=text("PatientSex"),
            study=text("StudyInstanceUID"),
            date=text("StudyDate", "ContentDate", "AcquisitionDate", "AcquisitionDateTime")[:8],
            picture_date=text("AcquisitionDate", "AcquisitionDateTime", "ContentDate")[:8],
            eye=text("ImageLaterality"),
            eye_of_series=text("Laterality"),
            is_disc_centred=_DISC_CENTRED in _codes(header, "RelativeImagePositionCodeSequence"),
            refusal=_refusal(header),
            size=(header.get("Columns") or 0, header.get("Rows") or 0),
        )
    except Exception:
        return Tags()


def _read(file: IO[bytes], stop_before_pixels: bool = False) -> "Dataset":
    import pydicom
    from pydicom import uid

    file.seek(0)
    data = pydicom.dcmread(file, stop_before_pixels=stop_before_pixels, force=True)
    if "TransferSyntaxUID" not in data.file_meta:
        is_implicit, _ = data.original_encoding
        plain = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        data.file_meta.TransferSyntaxUID = plain
    return data


def _refusal(header: "Dataset") -> str:
    sop_class = str(header.get("SOPClassUID") or "").removeprefix(_STORAGE)
    modality = header.get("Modality") or ""
    is_other_class = any(f"{sop_class}.".startswith(f"{other}.") for other in _OTHER_CLASSES)
    if is_other_class or modality in _OTHER_MODALITIES:
        return NO_PHOTOGRAPH
    if (
        sop_class in _WIDEFIELD_CLASSES
        or (header.get("HorizontalFieldOfView") or 0) > _MAX_DEGREES
        or _SCANNING_LASER & _codes(header, "AcquisitionDeviceTypeCodeSequence")
    ):
        return WIDEFIELD
    has_other_light = _OTHER_LIGHTS & set(header.get("ImageType") or ())
    return OTHER_MODALITY if has_other_light or modality not in _PHOTOGRAPHIC_MODALITIES else ""


def _codes(header: "Dataset", sequence: str) -> set[str]:
    return {item.get("CodeValue") for item in header.get(sequence) or ()}


def _samples(data: "Dataset", draft_size: tuple[int, int]) -> np.ndarray:
    """Returns RGB, grey, or a palette's indices. pydicom would convert a JPEG's colours twice."""
    from pydicom import encaps, pixels, uid

    syntax = data.file_meta.TransferSyntaxUID
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        return data.pixel_array

    import imagecodecs

    frame = next(encaps.generate_frames(data.PixelData, number_of_frames=1))
    is_ybr = data.PhotometricInterpretation in ("YBR_FULL", "YBR_FULL_422")
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and data.BitsStored == 8:
        return _from_lossy_jpeg(frame, is_ybr, (data.Columns, data.Rows), draft_size)
    # The decoders check a stream's size against this array's, before they take any memory.
    shape = [data.Rows, data.Columns]
    if data.SamplesPerPixel > 1:
        shape.append(data.SamplesPerPixel)
    samples = np.zeros(shape, np.uint16 if data.BitsStored > 8 else np.uint8)
    if syntax in uid.JPEGTransferSyntaxes:
        if truncation.JPEG_END not in frame[-16:]:  # The decoder would make up the rest.
            raise ValueError("the stream is cut short")
        space = "RGB" if data.SamplesPerPixel > 1 else None  # This converts nothing.
        imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=samples)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        samples = imagecodecs.jpegls_decode(frame, out=samples)
    elif syntax in uid.JPEG2000TransferSyntaxes:
        imagecodecs.jpeg2k_decode(frame, out=samples)
    else:
        raise Refused(NO_DECODER)
    if not is_ybr:
        return samples
    shift = data.BitsStored - 8  # pydicom converts bytes only.
    rgb = pixels.convert_color_space((samples >> shift).astype(np.uint8), "YBR_FULL", "RGB")
    return rgb.astype(samples.dtype) << shift


def _from_lossy_jpeg(
    frame: bytes, is_tagged_ybr: bool, size: tuple[int, int], draft_size: tuple[int, int]
) -> np.ndarray:
    """The stream's word on its colours counts, and the tag's only where the stream has none."""
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(frame))
    if image.size != size:
        raise ValueError("the stream is not of the tags' size")
    ids = bytes(layer[0] for layer in image.layer)
    is_marked = "jfif" in image.info or "adobe_transform" in image.info or ids == b"RGB"
    is_subsampled = JpegImagePlugin.get_sampling(image) > 0  # RGB never is.
    holds_rgb = image.mode == "RGB" and not (is_marked or is_subsampled or is_tagged_ybr)
    # The decoder takes unmarked samples for YCbCr, so asking for that leaves them as they are.
    image.draft("YCbCr" if holds_rgb else "RGB", draft_size)
    return np.asarray(image)
