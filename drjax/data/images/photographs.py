"""The one way from a file to pixels, for training and prediction alike."""

import collections
import errno
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from drjax import records
from drjax.data.images import crop, dicom

# Naming the formats keeps Pillow from handing a file to an outside program, as it does EPS.
_FORMATS = ("JPEG", "PNG", "TIFF", "PPM", "BMP", "WEBP")
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".ppm", ".bmp", ".webp", *dicom.SUFFIXES)
MAX_PIXELS = 120_000_000
NOT_FOUND = "file not found"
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
    """The status of a file that could not be opened or read."""
    statuses = {FileNotFoundError: NOT_FOUND, PermissionError: "no permission to read"}
    return statuses.get(type(error), "could not be read")


def decode(file: IO[bytes], size: int) -> Photograph:
    """Raises only what says nothing of the content: a fault of the disk, or a lack of memory."""
    file.seek(0)
    try:
        rgb, is_cropped = _whole(file, size)
    except dicom.Refused as error:
        return Photograph(str(error))
    except Image.UnidentifiedImageError:
        return Photograph("not an image")
    except Image.DecompressionBombError:
        return Photograph("too many pixels")
    except Exception as error:  # Decoders raise every kind of error on damaged bytes.
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.EIO:
            raise
        return Photograph("damaged file")
    pixels = np.asarray(rgb.resize((size, size))) if is_cropped else crop.square(rgb, size)
    return Photograph("blank image") if pixels is None else Photograph(records.OK, pixels)


def original(source: Source) -> tuple[Image.Image, bool]:
    """A photograph that `read` has accepted, upright and at full size; and whether it is a crop."""
    with open_source(source) as file:
        return _whole(file, MAX_PIXELS)


def encode(pixels: np.ndarray) -> bytes:
    """A crop as a PNG file, which `decode` gives back unchanged instead of cropping it again."""
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text(_CROPPED, "1")
    Image.fromarray(pixels).save(file, "PNG", pnginfo=text, compress_level=3)
    return file.getvalue()


def num_cores() -> int:
    """Those that this process may use, which under Slurm are a few of the node's."""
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


def _whole(file: IO[bytes], size: int) -> tuple[Image.Image, bool]:
    image = dicom.decode(file, MAX_PIXELS) if dicom.is_dicom(file) else _open(file, size)
    return _to_rgb(image), _CROPPED in image.info


def _open(file: IO[bytes], size: int) -> Image.Image:
    image = Image.open(file, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    image.draft("RGB", (2 * size, 2 * size))  # A large JPEG decodes at a fraction.
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
