"""What the pages show of a photograph. Nothing is stored, so nothing outlives an erasure."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from drjax.data.images import crop, photographs
from drjax.screening import lesion_overlays
from drjax.service import refusals
from drjax.service.store import Db

_THUMBNAIL, _OVERLAY_SIDE = 320, 720


def thumbnail(path: Path) -> bytes:
    status, pixels = photographs.read(path, _THUMBNAIL)
    if pixels is None:
        raise refusals.NotFound(f"there is no picture: {status}")
    return _encoded(Image.fromarray(pixels), "JPEG", quality=85)


def full_size(path: Path) -> tuple[bytes, str]:
    """Returns the picture and its media type. A JPEG goes as it is, and all else as PNG."""
    content = path.read_bytes()
    if content.startswith(b"\xff\xd8"):
        return content, "image/jpeg"
    with photographs.open_source(path) as file:
        found = photographs.apply(lambda rgb, _: rgb, file, photographs.MAX_PIXELS)
    if isinstance(found, str):
        raise refusals.NotFound(f"there is no picture: {found}")
    return _encoded(found, "PNG", compress_level=1), "image/png"


def overlay(db: Db, number: int, path: Path) -> bytes:
    """Returns the outlines of the lesions on a clear sheet, of the photograph's proportions."""
    (text,) = db.execute("SELECT overlay FROM photographs WHERE id = ?", [number]).fetchone()
    if not text:
        raise refusals.NotFound("the model marked nothing in this photograph")
    stored, (photograph, is_cropped) = json.loads(text), photographs.original(path)
    left, top, side = (0, 0, max(photograph.size)) if is_cropped else crop.place(photograph)
    black = np.zeros((_OVERLAY_SIDE, _OVERLAY_SIDE, 3), np.uint8)
    lines = lesion_overlays.outlined(black, np.array(stored["patches"], np.uint8), stored["kinds"])
    scale = _OVERLAY_SIDE / side
    sheet = Image.new("RGBA", (round(photograph.width * scale), round(photograph.height * scale)))
    corner = round(left * scale), round(top * scale)
    sheet.paste(Image.fromarray(lines), corner, Image.fromarray(lines.any(-1)))
    return _encoded(sheet, "PNG", compress_level=1)


def _encoded(picture: Image.Image, kind: str, **options: int) -> bytes:
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
