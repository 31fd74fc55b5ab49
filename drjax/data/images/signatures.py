"""What a file that drjax does not read really is, whatever its name says."""

import re
from typing import IO

UNKNOWN = "not an image"
EXPORT = "export the picture as JPEG, PNG, TIFF or DICOM"
_COPY = "copy or download the file again"
_KINDS = (  # How the file starts, its status, and the remedy
    (rb"\0{64}", "a file of zeros", _COPY),
    (rb"....ftypavi[fs]", "an AVIF picture", EXPORT),
    (rb"....ftyp(he[iv].|m[is]f1)", "a HEIC picture", EXPORT),
    (rb"....ftyp|RIFF....AVI ", "a video", EXPORT),
    (rb"....jP  |\xff\x4f\xff\x51", "a JPEG 2000 picture", EXPORT),
    (rb"....JXL |\xff\x0a", "a JPEG XL picture", EXPORT),
    (rb"GIF8", "a GIF picture", EXPORT),
    (rb"8BPS", "a Photoshop document", EXPORT),
    (rb"%PDF", "a PDF document", EXPORT),
    (rb"PK\x03\x04|\x1f\x8b|7z\xbc|Rar!", "an archive", "unpack it"),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the picture with git lfs pull"),
    (rb"(\.\./)*(\.git)?/annex/objects", "a git-annex pointer", "fetch it with git annex get"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page", _COPY),
)
REMEDIES = {status: remedy for _, status, remedy in _KINDS}
REMEDIES[UNKNOWN] = f"the file is empty or of an unknown type; copy it again, or {EXPORT}"


def status(file: IO[bytes]) -> str:
    file.seek(0)
    start = file.read(128)
    return next((name for sign, name, _ in _KINDS if re.match(sign, start, re.DOTALL)), UNKNOWN)
