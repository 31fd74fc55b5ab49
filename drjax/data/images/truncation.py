"""Finds files that decode without an error, although their end has not been written.

Windows gives a copy its full size first, so a file that is still being copied ends in zeros.
"""

import io
from typing import IO

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

JPEG_END = b"\xff\xd9"
_MIN_TAIL = 0.01  # The share of a file, or of a picture's rows, whose loss counts
_MIN_CONTRAST = 10  # The intensity by which a lit pixel differs from the zeros' colour
_MIN_CHORD = 0.35  # A shorter row, as a share of the longest, is the tip of a round field.
_MAX_ASYMMETRY = 0.1  # In radii. A camera's frame cuts the field alike at both ends.
_MIN_BELOW_CENTRE = 0.3  # In radii. No frame cuts the field nearer to its centre.
_MAX_ROWS_WITHOUT_BLUE = 0.15
_NUM_SAMPLED = 256  # About this many rows or columns are looked at.


def is_truncated(file: IO[bytes], picture: Image.Image, file_format: str | None) -> bool:
    """Returns whether the RGB picture that was decoded from the file lacks its end."""
    if file_format in ("JPEG", "MPO"):
        file.seek(0)
        JpegImagePlugin.JpegImageFile(file)  # This reads past the header and any thumbnail in it.
        return JPEG_END not in file.read()
    if not _ends_in_zeros(file):
        return False
    if file_format == "WEBP":  # Its compression leaves no long run of zeros.
        return True
    pixels = np.asarray(picture)
    if _lacks_blue(pixels):
        return True
    # The file may hold its rows from any side.
    return any(_breaks_off(np.rot90(pixels, turns)) for turns in range(4))


def _ends_in_zeros(file: IO[bytes]) -> bool:
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - max(64, round(_MIN_TAIL * size))))
    return not file.read().strip(b"\0")


def _lacks_blue(pixels: np.ndarray) -> bool:
    """A file that holds the channels one after the other loses the blue of its rows first."""
    sample = pixels[:: max(1, len(pixels) // _NUM_SAMPLED)]
    is_lit = (sample[..., 0] > _MIN_CONTRAST).mean(1) > _MIN_CHORD
    return bool(np.mean(is_lit & ~sample[..., 2].any(1)) > _MAX_ROWS_WITHOUT_BLUE)


def _breaks_off(pixels: np.ndarray) -> bool:
    """Returns whether the last rows are blank in a way that no background or padding explains."""
    sample = pixels[:, :: max(1, pixels.shape[1] // _NUM_SAMPLED)].astype(np.int16)
    zeros_colour = sample[-1, sample.shape[1] // 2]  # In YCbCr, for one, it is green.
    contrast = np.maximum.reduce(cv2.split(abs(sample - zeros_colour)))
    lengths = (contrast > _MIN_CONTRAST).sum(1)
    if not lengths.any():
        return False
    chords = lengths / lengths.max()
    last = np.flatnonzero(contrast.any(1))[-1]
    if last >= (1 - _MIN_TAIL) * len(chords) - 1 or chords[last - 1] < _MIN_CHORD:
        return False
    return _stops_within_row(contrast[last], contrast[last - 1]) or _is_lopsided(chords, last)


def _stops_within_row(row: np.ndarray, previous: np.ndarray) -> bool:
    """Padding begins with a new row, whereas the zeros of a copy begin anywhere in one."""
    written, expected = row > 0, previous > _MIN_CONTRAST
    if row[written].mean() < 0.7 * previous[written].mean():  # Resizing leaves such a faint row.
        return False
    left, right = (expected[::step][: written[::step].argmax()].sum() for step in (1, -1))
    return bool(abs(left - right) > 0.02 * len(row))


def _is_lopsided(chords: np.ndarray, last: int) -> bool:
    """Returns whether that end has more blank rows than the other, and less of the field."""
    if len(chords) - 1 - last < np.argmax(chords > 0) + _MIN_TAIL * len(chords):
        return False
    # The first row of a field may be blurred, so the third is measured.
    top = min(int(np.argmax(chords > _MIN_CHORD)) + 2, last)
    above_centre, below_centre = np.sqrt(1 - chords[[top, last - 1]] ** 2)
    return bool(below_centre < max(above_centre - _MAX_ASYMMETRY, _MIN_BELOW_CENTRE))
