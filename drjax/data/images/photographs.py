"""The one way from a file to pixels, for training and prediction alike."""

import collections
import errno
import hashlib
import io
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, PngImagePlugin

from drjax import records
from drjax.data.images import crop, depth, dicom, signatures, truncation

# Naming the formats keeps Pillow from handing a file to an outside program, as it does EPS.
_FORMATS = ("JPEG", "PNG", "TIFF", "PPM", "BMP", "WEBP")
_JPEG_SUFFIXES = ".jpg", ".jpeg", ".jfif", ".jpe"
SUFFIXES = (*_JPEG_SUFFIXES, ".png", ".tif", ".tiff", ".ppm", ".bmp", ".webp", *dicom.SUFFIXES)
MAX_PIXELS = 120_000_000
NOT_FOUND, DAMAGED, BLANK = "file not found", signatures.DAMAGED, "blank image"
PAGES = "several pages in one file"
# Larger pictures are decoded in turn, and by one thread, as each thread's heap keeps what it frees.
_MAX_PIXELS_AT_ONCE = 25_000_000
_IN_TURN = futures.ThreadPoolExecutor(1)
_DIGEST_SIDE = 512
_QUARTER_TURNS = 5, 6, 7, 8  # Of EXIF's orientation. Pillow gives a TIFF's size as turned already.
_CROPPED = "drjax-crop"  # The PNG text that marks a finished crop
_In = TypeVar("_In")
_Out = TypeVar("_Out")

Source = Path | Callable[[], bytes]  # A file, or a record of a data set


class Photograph(NamedTuple):
    status: str
    pixels: np.ndarray | None = None  # uint8 [size, size, 3], if the status is OK


def read(source: Source, size: int) -> Photograph:
    """Decodes and crops a photograph. A bad one gives a status, never an exception."""
    try:
        with open_source(source) as file:
            return decode(file, size)
    except OSError as error:
        return Photograph(explain(error))


def open_source(source: Source) -> IO[bytes]:
    if not isinstance(source, Path):
        return io.BytesIO(source())
    if not source.is_file():  # Opening a pipe would wait for ever.
        raise FileNotFoundError(source)
    return source.open("rb")


def explain(error: OSError) -> str:
    """Returns the status of a file that could not be opened or read."""
    statuses = {FileNotFoundError: NOT_FOUND, PermissionError: "no permission to read"}
    return statuses.get(type(error), "could not be read")


def decode(file: IO[bytes], size: int) -> Photograph:
    """Raises only what says nothing of the content: a fault of the disk, or a lack of memory."""
    found = apply(lambda rgb, is_cropped: square(crop.Frame(rgb), is_cropped, size), file, size)
    return Photograph(found) if isinstance(found, str) else found


def square(frame: crop.Frame, is_cropped: bool, size: int) -> Photograph:
    if is_cropped:
        return Photograph(records.OK, np.asarray(frame.photograph.resize((size, size))))
    cropped = frame.square(size)
    return Photograph(records.OK, cropped.pixels) if cropped else Photograph(BLANK)


def apply(function: Callable[[Image.Image, bool], _Out], file: IO[bytes], size: int) -> _Out | str:
    """Calls `function` with the upright picture and whether it is a crop, or gives a status.

    The picture has enough pixels for a crop of `size`.
    """

    def decoded() -> _Out | str:
        whole = _or_status(lambda: _whole(file, size))
        return whole if isinstance(whole, str) else function(*whole)

    is_large = _or_status(lambda: _num_decoded_pixels(file, size) > _MAX_PIXELS_AT_ONCE)
    if isinstance(is_large, str):
        return is_large
    return _IN_TURN.submit(decoded).result() if is_large else decoded()


def apply_to(
    function: Callable[[Image.Image, bool], _Out], source: Source, size: int
) -> _Out | str:
    """Does as `apply`, and also gives a status for a file that cannot be opened."""
    try:
        with open_source(source) as file:
            return apply(function, file, size)
    except OSError as error:
        return explain(error)


def pixel_digest(picture: Image.Image) -> str:
    """Returns what the copies of a decoded picture share, whatever file holds each of them."""
    sample = picture.resize((_DIGEST_SIDE, _DIGEST_SIDE), Image.Resampling.NEAREST)
    return hashlib.sha256(sample.tobytes()).hexdigest()


def is_dicom_or_deep(file: IO[bytes]) -> bool:
    return dicom.is_dicom(file) or _or_status(lambda: depth.is_deep(_open(file))) is True


def day_taken(file: IO[bytes]) -> str:
    """Returns the day by the camera's clock, from DICOM or EXIF tags; or nothing."""
    if dicom.is_dicom(file):
        return dicom.tags(file).picture_date

    def tags() -> dict[int, object]:
        image = _open(file)
        if image.format not in ("JPEG", "MPO", "TIFF"):  # Others would be decoded for it.
            return {}
        return image.getexif().get_ifd(ExifTags.IFD.Exif)

    found = _or_status(tags)
    return "" if isinstance(found, str) else str(found.get(ExifTags.Base.DateTimeOriginal, ""))[:10]


def frame_size(file: IO[bytes]) -> tuple[int, int] | None:
    """Returns the upright picture's width and height from the header, unless that is damaged."""
    if dicom.is_dicom(file):
        return dicom.tags(file).size

    def upright() -> tuple[int, int]:
        image = _open(file)
        # A PNG's own `getexif` would decode it, to look for tags behind the pixels.
        is_turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return image.size[::-1] if is_turned and image.format != "TIFF" else image.size

    found = _or_status(upright)
    return None if isinstance(found, str) else found


def original(source: Source) -> tuple[Image.Image, bool]:
    """Returns a readable photograph, upright and at full size, and whether it is a crop."""
    with open_source(source) as file:
        return _whole(file, MAX_PIXELS)


def encode(pixels: np.ndarray) -> bytes:
    """Returns a crop as a PNG file, which `decode` gives back without cropping it again."""
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text(_CROPPED, "1")
    Image.fromarray(pixels).save(file, "PNG", pnginfo=text, compress_level=3)
    return file.getvalue()


def as_file(image: Image.Image) -> bytes:
    """Returns a decoded picture as a lossless file, upright, for the readers that take files."""
    if _CROPPED in image.info:
        return encode(np.asarray(image))
    upright, file = ImageOps.exif_transpose(image), io.BytesIO()
    if upright.mode.startswith("I;16"):  # `depth` scales it, as it does a file.
        upright.save(file, "TIFF", compression="raw")
    else:
        _to_rgb(upright).save(file, "BMP")
    return file.getvalue()


def num_cores() -> int:
    """Counts the cores that this process may use, which under Slurm are a few of the node's."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def in_parallel(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """Maps in order on all cores, holding few results. Pillow and OpenCV release the GIL."""
    num_threads = num_cores()
    with futures.ThreadPoolExecutor(num_threads) as pool:
        pending: collections.deque[futures.Future[_Out]] = collections.deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * num_threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _or_status(function: Callable[[], _Out]) -> _Out | str:
    try:
        return function()
    except dicom.Refused as error:
        return str(error)
    except Image.DecompressionBombError:
        return "too many pixels"
    except Exception as error:  # Decoders raise every kind of error on damaged bytes.
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.EIO:
            raise
        return DAMAGED


def _num_decoded_pixels(file: IO[bytes], size: int) -> int:
    if dicom.is_dicom(file):
        return math.prod(dicom.tags(file).size)
    image = _open(file)
    if not image.info.get("progressive"):  # Such a JPEG is held whole, however small the result.
        _draft(image, size)
    return image.width * image.height


def _whole(file: IO[bytes], size: int) -> tuple[Image.Image, bool]:
    image = _decode(file, size)
    rgb = _to_rgb(image)
    if truncation.is_truncated(file, rgb, image.format):
        raise dicom.Refused(DAMAGED)
    return rgb, _CROPPED in image.info


def _decode(file: IO[bytes], size: int) -> Image.Image:
    if dicom.is_dicom(file):
        return dicom.decode(file, MAX_PIXELS, _draft_size(size))
    image = _open(file)
    if _has_several_pages(image):
        raise dicom.Refused(PAGES)
    if depth.is_deep(image):
        return depth.decode(file, image)
    _draft(image, size)
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _open(file: IO[bytes]) -> Image.Image:
    file.seek(0)
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.UnidentifiedImageError as error:
        raise dicom.Refused(signatures.status(file)) from error
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _has_several_pages(image: Image.Image) -> bool:
    """A preview, or a level of a pyramid, is no page."""
    if image.format != "TIFF":
        return image.format not in ("JPEG", "MPO") and getattr(image, "n_frames", 1) > 1
    areas = _or_status(lambda: [page.width * page.height for page in ImageSequence.Iterator(image)])
    if isinstance(areas, str):  # A later page is damaged.
        return True
    image.seek(0)
    return sum(area > 0.3 * areas[0] for area in areas) > 1


def _draft(image: Image.Image, size: int) -> None:
    """Lets a large JPEG decode at a fraction of its size."""
    image.draft("RGB", _draft_size(size))


def _draft_size(size: int) -> tuple[int, int]:
    return 2 * size, 2 * size


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 32-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
