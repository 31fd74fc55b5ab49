"""Pictures with 16 bits to a sample, of which a camera often fills only the lower ones."""

import re
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

_USUAL_BITS = 8, 10, 12, 14, 16
_PLANAR = 2  # A TIFF file's code for one channel after the other


def is_deep(image: Image.Image) -> bool:
    """Returns whether a file that Pillow has opened, and not yet loaded, has 16-bit samples."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return np.max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, 8)) == 16
    return any(re.search(";16|65535", str(tile[3])) for tile in getattr(image, "tile", ()))


def decode(file: IO[bytes], opened: Image.Image) -> Image.Image:
    """Pillow would keep the upper byte of each sample. OpenCV applies the orientation itself."""
    file.seek(0)
    tags = getattr(opened, "tag_v2", {})
    if tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _PLANAR and len(opened.getbands()) >= 3:
        return _from_planes(file, tags.get(ExifTags.Base.Orientation, 1))
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    samples = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if samples is None:
        raise ValueError("OpenCV cannot decode it")
    return Image.fromarray(to_bytes(samples, 16)[..., ::-1])


def to_bytes(samples: np.ndarray, stated_bits: int) -> np.ndarray:
    """Scales to uint8, and overwrites `samples`. Of 16 stated bits, only those in use count."""
    bits = stated_bits
    if stated_bits == 16:
        bits = next(count for count in _USUAL_BITS if samples.max() < 2**count)
    samples >>= max(bits - 8, 0)
    return samples.astype(np.uint8)


def _from_planes(file: IO[bytes], orientation: int) -> Image.Image:
    """OpenCV takes such a file's samples for interleaved ones."""
    import imagecodecs

    planes = imagecodecs.tiff_decode(file.read(), index=0)
    image = Image.fromarray(to_bytes(np.moveaxis(planes[:3], 0, -1), 16))
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image
