"""Reads a photograph for a grader, and looks at its header and pixels for defects."""

import collections
import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from drjax import records
from drjax.data.images import crop, dicom, duplicates, photographs
from drjax.runtime import console
from drjax.screening import dust, fields, measures, quality

_MIN_SHARE_OF_A_KIND, _NUM_SAMPLED = 0.05, 200
_MIN_ROUNDNESS = 0.85  # Motion itself draws the field out, by up to a tenth.
_DARK = 12  # Outside the field of view, no channel is brighter.

Kinds = Collection[str] | None  # The kinds of picture that a grader was trained on, if known


class Examined(NamedTuple):
    """What a file's header and pixels show. One that was not decoded has only a status."""

    status: str  # An ungradable photograph has its defect here too.
    defect: str = ""
    field: str = ""
    disc_side: int = 0  # As in `fields.View`
    digest: str = ""  # From `photographs.pixel_digest`
    fingerprint: str = ""  # From `duplicates.fingerprint`, in hexadecimal
    day: str = ""  # By the camera's clock
    specks: Sequence[dust.Speck] = ()  # Of dust, which were removed from the crop


class _Seen(NamedTuple):
    defect: quality.Defect
    view: fields.View = fields.View()
    fingerprint: str = ""


def examine(
    source: photographs.Source, size: int, kinds: Kinds, maps: dust.Maps = ()
) -> tuple[Examined, np.ndarray | None]:
    """Returns what a file shows, and its crop if the status is OK. A bad file raises nothing.

    The crop is without its dust. The defects are those of the photograph as it came.
    """
    try:
        with photographs.open_source(source) as file:
            dust_map, decoded_size = dust.of_file(maps, file, size)
            look = functools.partial(_crop_and_look, size, kinds, dust_map)
            found = photographs.apply(look, file, decoded_size)
            if isinstance(found, str):
                return Examined(found), None
            photograph, specks, digest, seen_at_once = found
            if photograph.status != records.OK:
                return Examined(photograph.status, digest=digest), None
            seen = seen_at_once or photographs.apply(
                lambda rgb, is_cropped: _look(kinds, crop.Frame(rgb), is_cropped),
                file,
                measures.SIDE,
            )
            if isinstance(seen, str):
                return Examined(seen), None
            is_disc_centred = dicom.is_dicom(file) and dicom.tags(file).is_disc_centred
            day = photographs.day_taken(file)
    except OSError as error:
        return Examined(photographs.explain(error)), None
    view = fields.View(fields.DISC) if is_disc_centred else seen.view
    examined = Examined(
        status=seen.defect.name if seen.defect.is_ungradable else records.OK,
        defect=seen.defect.name,
        field=view.field,
        disc_side=view.disc_side,
        digest=digest,
        fingerprint=seen.fingerprint,
        day=day,
        specks=specks,
    )
    return examined, None if seen.defect.is_ungradable else photograph.pixels


def examine_all(sources: Sequence[photographs.Source], size: int, kinds: Kinds) -> list[Examined]:
    """Examines the photographs in parallel, and keeps none of their crops."""
    each = photographs.in_parallel(lambda source: examine(source, size, kinds)[0], sources)
    return list(console.progress(each, "Checking", len(sources), "photograph"))


def kinds_among(pixels: np.ndarray, rows: Sequence[int]) -> list[str]:
    """Returns the kinds of picture that are common among those rows of crops."""
    sample = rows[:: max(1, len(rows) // _NUM_SAMPLED)]
    lit = (pixels[row][pixels[row].max(-1) > _DARK] for row in sample)
    colours = (measures.colours(retina[::3]) for retina in lit if len(retina))
    counts = collections.Counter(quality.kind(*colour) for colour in colours)
    return sorted(kind for kind in counts if counts[kind] >= _MIN_SHARE_OF_A_KIND * len(sample))


def _crop_and_look(
    size: int, kinds: Kinds, dust_map: dust.DustMap | None, rgb: Image.Image, is_cropped: bool
) -> tuple[photographs.Photograph, list[dust.Speck], str, _Seen | None]:
    """For a small crop, the file may have been decoded too small to be looked at."""
    frame = crop.Frame(rgb)
    seen = _look(kinds, frame, is_cropped) if size >= measures.SIDE else None
    photograph, specks = dust.square(dust_map, frame, is_cropped, size)
    return photograph, specks, photographs.pixel_digest(rgb), seen


def _look(kinds: Kinds, frame: crop.Frame, is_cropped: bool) -> _Seen:
    """Squashing can imitate motion or hide it, so such a picture is measured in proportion too."""
    roundness = frame.roundness()
    if min(roundness, 1 / roundness) > _MIN_ROUNDNESS:
        return _look_as_it_is(kinds, frame, is_cropped)
    rgb = frame.photograph
    shape = round(rgb.width / max(roundness, 1)), round(rgb.height * min(roundness, 1))
    seen = _look_as_it_is(kinds, crop.Frame(rgb.resize(shape)), is_cropped)
    defect = _look_as_it_is(kinds, frame, is_cropped, is_squashed=True).defect
    if defect.name == quality.SHAKEN:
        defect = quality.Defect(quality.SQUASHED)
    worse = max(seen.defect, defect, key=lambda found: (found.is_ungradable, bool(found.name)))
    return seen._replace(defect=worse)


def _look_as_it_is(
    kinds: Kinds, frame: crop.Frame, is_cropped: bool, is_squashed: bool = False
) -> _Seen:
    cropped = frame.square(measures.SIDE)
    measured = cropped and measures.take(cropped.pixels, cropped.field)
    if not cropped or not measured:
        return _Seen(quality.Defect(quality.COVERED, is_ungradable=True))
    view = fields.find(cropped.pixels, cropped.field)
    if is_squashed:  # Squashing shrinks the disc too.
        view = view._replace(widefield_score=0)
    kind = quality.kind(measured.red, measured.green, measured.blue, measured.chroma)
    defect = quality.find(measured, view, cropped.diameter, kind == quality.COLOUR)
    if defect == quality.Defect(quality.WIDEFIELD, is_ungradable=True):
        view = fields.View()
    seen = _Seen(defect, view, duplicates.fingerprint(cropped.pixels).tobytes().hex())
    if defect.is_ungradable and defect.name in (quality.DARK, quality.BRIGHT):
        return seen  # Either hides the colours.
    if not is_cropped and frame.has_several_fields():
        defect = quality.Defect(quality.FIELDS, is_ungradable=True)
    elif kinds is None and kind != quality.COLOUR and not defect.is_ungradable:
        defect = quality.Defect(kind)
    elif kinds is not None and kind not in kinds:
        defect = quality.Defect(
            quality.DISCOLOURED if kind == quality.COLOUR else kind, is_ungradable=True
        )
    return seen._replace(defect=defect)
