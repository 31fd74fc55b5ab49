"""Reads a photograph for a grader, and looks at its header and pixels for flaws."""

import collections
import functools
from collections.abc import Collection, Sequence
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from drjax import records
from drjax.data.images import crop, dicom, photographs
from drjax.runtime import console
from drjax.screening import flaws, measures

# DICOM's modalities of photographs, and the image types that name another light or a dye
_MODALITIES = "", "OP", "XC", "OT", "SC"
_OTHER_TYPES = {"FA", "ICG", "FAF", "REDFREE", "RED", "BLUE", "GREEN", "INFRARED", "MONTAGE"}
_MIN_SHARE_OF_A_KIND, _NUM_SAMPLED = 0.05, 200
_MIN_ROUNDNESS = 0.85  # Motion itself draws the field out, by up to a tenth.
_DARK = 12  # Outside the field of view, no channel is brighter.

Kinds = Collection[str] | None  # Those that a grader was trained on, if that is known


class Examined(NamedTuple):
    status: str  # A flaw that spoils the picture is its status too.
    flaw: str = ""


def examine(
    source: photographs.Source, size: int, kinds: Kinds
) -> tuple[Examined, np.ndarray | None]:
    """Also gives the crop of `photographs.read`, if the status is OK. A bad file raises nothing."""
    try:
        with photographs.open_source(source) as file:
            found = photographs.apply(functools.partial(_look, size, kinds), file, size)
            if isinstance(found, str):
                return Examined(found), None
            photograph, flaw = found
            if size < measures.SIDE:  # The file may have been decoded too small to be measured.
                measured = photographs.apply(
                    lambda rgb, is_cropped: _flaw(kinds, crop.Frame(rgb), is_cropped),
                    file,
                    measures.SIDE,
                )
                flaw = flaw if isinstance(measured, str) else measured
            flaw = _flaw_in_header(file) or flaw
    except OSError as error:
        return Examined(photographs.explain(error)), None
    if photograph.status != records.OK:
        return Examined(photograph.status), None
    if flaw.spoils:
        return Examined(flaw.name, flaw.name), None
    return Examined(records.OK, flaw.name), photograph.pixels


def examine_all(sources: Sequence[photographs.Source], size: int, kinds: Kinds) -> list[Examined]:
    """For photographs whose crops are at hand."""
    each = photographs.in_parallel(lambda source: examine(source, size, kinds)[0], sources)
    return list(console.progress(each, "Checking", len(sources), "photograph"))


def kinds_among(pixels: np.ndarray, rows: Sequence[int]) -> list[str]:
    """The kinds of picture that are more than strays among those rows of crops."""
    sample = rows[:: max(1, len(rows) // _NUM_SAMPLED)]
    lit = (pixels[row][pixels[row].max(-1) > _DARK] for row in sample)
    counts = collections.Counter(flaws.kind(*measures.colours(x)) for x in lit if len(x))
    return sorted(x for x, count in counts.items() if count >= _MIN_SHARE_OF_A_KIND * len(sample))


def _look(
    size: int, kinds: Kinds, rgb: Image.Image, is_cropped: bool
) -> tuple[photographs.Photograph, flaws.Flaw]:
    frame = crop.Frame(rgb)
    flaw = _flaw(kinds, frame, is_cropped) if size >= measures.SIDE else flaws.Flaw()
    return photographs.square(frame, is_cropped, size), flaw


def _flaw(kinds: Kinds, frame: crop.Frame, is_cropped: bool) -> flaws.Flaw:
    """Squashing can imitate motion or hide it, so such a picture is measured in proportion too."""
    flaw, roundness = _flaw_in_pixels(kinds, frame, is_cropped), frame.roundness()
    if min(roundness, 1 / roundness) > _MIN_ROUNDNESS:
        return flaw
    rgb = frame.photograph
    shape = round(rgb.width / max(roundness, 1)), round(rgb.height * min(roundness, 1))
    in_proportion = _flaw_in_pixels(kinds, crop.Frame(rgb.resize(shape)), is_cropped)
    if flaw.name == flaws.SHAKEN:
        flaw = flaws.Flaw(flaws.SQUASHED)
    return max(in_proportion, flaw, key=lambda x: (x.spoils, bool(x.name)))


def _flaw_in_pixels(kinds: Kinds, frame: crop.Frame, is_cropped: bool) -> flaws.Flaw:
    cropped = frame.square(measures.SIDE)
    measured = cropped and measures.take(cropped.pixels, cropped.field)
    if not cropped or not measured:
        return flaws.Flaw(flaws.COVERED, spoils=True)
    kind = flaws.kind(measured.red, measured.green, measured.blue, measured.chroma)
    flaw = flaws.find(measured, cropped.diameter, kind == flaws.COLOUR)
    if flaw.spoils and flaw.name in (flaws.DARK, flaws.BRIGHT):  # Either hides the colours.
        return flaw
    if not is_cropped and frame.has_several_fields():
        return flaws.Flaw(flaws.FIELDS, spoils=True)
    if kinds is None and kind != flaws.COLOUR and not flaw.spoils:
        return flaws.Flaw(kind)
    if kinds is not None and kind not in kinds:
        return flaws.Flaw(flaws.DISCOLOURED if kind == flaws.COLOUR else kind, spoils=True)
    return flaw


def _flaw_in_header(file: IO[bytes]) -> flaws.Flaw | None:
    if dicom.is_dicom(file):
        tags = dicom.tags(file)
        if tags.modality not in _MODALITIES or _OTHER_TYPES & set(tags.image_type):
            return flaws.Flaw(flaws.OTHER_MODALITY, spoils=True)
    return flaws.Flaw(flaws.PAGES, spoils=True) if photographs.num_pages(file) > 1 else None
