"""What a file really is, by its first bytes and whatever its name says."""

import re
from typing import IO

UNKNOWN, DAMAGED = "not an image", "damaged file"
EXPORT = "export the picture as JPEG, PNG, TIFF or DICOM"
_COPY = "copy or download the file again"
# These are the starts of JPEG, PNG, TIFF, PPM, BMP and WebP files, which drjax reads.
_READABLE = (
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|P[1-6]\s+(#|\d+\s+\d)|BM.{12}[\x0c-\x7c]\0\0\0"
    rb"|RIFF....WEBP"
)
# Each row has how the file starts, its status, and the remedy.
_OTHER_PICTURES = (
    (rb"....ftypavi[fs]", "an AVIF picture", EXPORT),
    (rb"....ftyp(he[iv].|m[is]f1)", "a HEIC picture", EXPORT),
    (rb"....jP  |\xff\x4f\xff\x51", "a JPEG 2000 picture", EXPORT),
    (rb"....JXL |\xff\x0a", "a JPEG XL picture", EXPORT),
    (rb"GIF8", "a GIF picture", EXPORT),
    (rb"8BPS", "a Photoshop document", EXPORT),
    (rb"....ftypcrx |II(R[OS]|U\0)|MMOR|FUJIFILMCCD", "a camera's raw file", EXPORT),
)
_KINDS = (
    *_OTHER_PICTURES,
    (rb"\0{64}", "a file of zeros", _COPY),
    (rb"....ftyp|RIFF....AVI ", "a video", EXPORT),
    (rb"%PDF", "a PDF document", EXPORT),
    (rb"PK\x03\x04|\x1f\x8b|7z\xbc|Rar!", "an archive", "unpack it"),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the picture with git lfs pull"),
    (rb"(\.\./)*(\.git)?/annex/objects", "a git-annex pointer", "fetch it with git annex get"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page", _COPY),
)
REMEDIES = {status: remedy for _, status, remedy in _KINDS}
REMEDIES[UNKNOWN] = f"the file is empty or of an unknown type; copy it again, or {EXPORT}"


def is_picture(start: bytes) -> bool:
    """Returns whether a file's first 128 bytes are a still picture's, in any format.

    A DICOM file's signature comes after them, so `dicom.is_dicom` tells those.
    """
    patterns = [_READABLE, *(pattern for pattern, _, _ in _OTHER_PICTURES)]
    return any(re.match(pattern, start, re.DOTALL) for pattern in patterns)


def status(file: IO[bytes]) -> str:
    """Returns the status of a file that no decoder could open."""
    file.seek(0)
    start = file.read(128)
    for pattern, name, _ in _KINDS:
        if re.match(pattern, start, re.DOTALL):
            return name
    return DAMAGED if is_picture(start) else UNKNOWN
