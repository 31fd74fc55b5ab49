"""Adapted photographs as files, in the size and frame of their originals, for a vendor's portal."""

from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from PIL import Image

from drjax import errors
from drjax.data.images import crop, dicom, photographs
from drjax.runtime import files

_OPTIONS: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 97, "subsampling": 0},
    "WEBP": {"lossless": True},
}


def name(image: str) -> str:
    """Returns the photograph's own name, with `.png` added if that names no picture format."""
    path = PurePosixPath(image)
    errors.require(
        not path.is_absolute() and ".." not in path.parts,
        f"{image} lies outside the stream's folder, so it has no name among the adapted ones",
    )
    is_picture = path.suffix.lower() in set(photographs.SUFFIXES) - set(dicom.SUFFIXES)
    return image if is_picture else f"{image}.png"


def blended(original: Image.Image, is_crop: bool, overlay: np.ndarray, share: float) -> Image.Image:
    """Blends in the overlay of the photograph's crop, [S, S, 3] in [0, 1]."""
    left, top, side = (0, 0, original.width) if is_crop else crop.place(original)
    scale = side / len(overlay)
    matrix = np.array([[scale, 0, left + (scale - 1) / 2], [0, scale, top + (scale - 1) / 2]])
    colours = np.round(255 * overlay).astype(np.uint8)
    spread = cv2.warpAffine(colours, matrix, original.size, borderMode=cv2.BORDER_REPLICATE)
    return Image.fromarray(cv2.addWeighted(np.asarray(original), 1 - share, spread, share, 0))


def write(picture: Image.Image, path: Path) -> None:
    """Writes the pixels alone, without any metadata."""
    kind = Image.registered_extensions()[path.suffix.lower()]
    with files.atomic(path) as partial:
        Image.fromarray(np.asarray(picture)).save(partial, kind, **_OPTIONS.get(kind, {}))
