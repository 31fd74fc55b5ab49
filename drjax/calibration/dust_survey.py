"""Looks for dust in a batch of photographs: which of them are evidence, and what to tell a user."""

import collections
import random
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from drjax.calibration import dust_mapping
from drjax.data.images import crop, duplicates, photographs
from drjax.runtime import console, files
from drjax.screening import dust
from drjax.screening.engine import ModelMetadata
from drjax.screening.intake import Photograph
from drjax.screening.result_cache import ResultCache
from drjax.screening.results import Result

MIN_PHOTOGRAPHS = 30  # Of one frame size
_MIN_RETINAS, _MAX_OF_A_PATIENT = 20, 2
MAX_FOR_A_MAP, _MAX_FOR_A_WARNING = 600, 32


class Evidence(NamedTuple):
    source: photographs.Source
    patient: Hashable  # False if it is not known


def evidence(these: Sequence[Photograph]) -> list[Evidence]:
    readable = [own for own in these if not own.status]
    return [Evidence(own.source, own.who.patient and own.who.patient_key) for own in readable]


def maps(offered: Sequence[Evidence]) -> dust.Maps:
    """Returns a map for each frame size that has dust, and enough different eyes to show it."""
    found = []
    for size, own in _by_frame_size(offered).items():
        found.append(_map(_sampled(own, MAX_FOR_A_MAP), size, None, "Mapping dust"))
    return list(filter(None, found))


def warning(
    metadata: ModelMetadata,
    taken: Sequence[Photograph],
    screened: Sequence[Result],
    known: ResultCache,
) -> str:
    """Returns one line if a sample of the graded photographs has dust that the model leaves in."""
    graded = [place for place, result in enumerate(screened) if result.answer]
    new = [place for place in graded if screened[place].is_new]
    places = new if len(new) >= MIN_PHOTOGRAPHS else graded  # Old ones would hide a change.
    if len(places) < MIN_PHOTOGRAPHS:
        return ""
    these = [(screened[place].file_hash, screened[place].who.patient_key) for place in places]
    key = these[0][0], f"specks {files.digest_of([metadata.digest, these])}"
    if (count := known.get(*key)) is None:
        count = _count_left(evidence([taken[place] for place in places]), metadata.dust)
        known.put(*key, count)
    if not count:
        return ""
    return (
        f"Dust: these photographs share at least {count} dark speck{'s' if count > 1 else ''}, "
        "which a grader may take for lesions. Clean the camera. To remove the dust from these "
        "photographs, run drjax calibrate PHOTOS --out site/, which needs no labels."
    )


def _count_left(offered: Sequence[Evidence], known: dust.Maps) -> int:
    """Counts the dark specks that the known maps leave, in frames of the commonest size."""
    by_size = _by_frame_size(offered)
    if not by_size:
        return 0
    size = max(by_size, key=lambda size: len(by_size[size]))
    sample = _sampled(by_size[size], _MAX_FOR_A_WARNING)
    found = _map(sample, size, dust.of_size(known, size), "Looking for dust")
    return int(np.sum(found.depths.max(0) >= dust.DARK_DEPTH)) if found else 0


def _by_frame_size(offered: Sequence[Evidence]) -> dict[dust.FrameSize, list[Evidence]]:
    by_size = collections.defaultdict(list)
    for own in offered:
        try:
            with photographs.open_source(own.source) as file:
                by_size[photographs.frame_size(file)].append(own)
        except OSError:  # Screening gives the reason.
            continue
    return {size: own for size, own in by_size.items() if size and len(own) >= MIN_PHOTOGRAPHS}


def _sampled(offered: Sequence[Evidence], most: int) -> list[photographs.Source]:
    """Draws at random, as dust comes and goes, and takes few photographs of any patient."""
    counts: collections.Counter[Hashable] = collections.Counter()
    chosen = []
    for source, patient in random.Random(0).sample(offered, len(offered)):
        counts[patient] += 1
        if not patient or counts[patient] <= _MAX_OF_A_PATIENT:
            chosen.append(source)
    return chosen[:most]


def _map(
    sources: list[photographs.Source], size: dust.FrameSize, known: dust.DustMap | None, title: str
) -> dust.DustMap | None:
    """A retina counts once, whatever its files are called, or its lesions would pass for dust."""

    def look(picture: Image.Image, _: bool) -> tuple[np.ndarray, np.ndarray] | str:
        cropped, darkness = crop.square(picture, duplicates.MIN_SIDE), dust.detail(picture, size)
        if cropped is None:
            return photographs.BLANK
        if known:
            darkness -= dust.shadow(known, dust.depths_in(known, darkness))
        return duplicates.fingerprint(cropped), dust_mapping.packed(darkness)

    def read(source: photographs.Source) -> tuple[np.ndarray, np.ndarray] | str:
        return photographs.apply_to(look, source, dust.MIN_CROP_SIZE)

    retinas, details = np.empty((0, duplicates.NUM_BYTES), np.uint8), []
    each = photographs.in_parallel(read, sources)
    for found in console.progress(each, title, len(sources), "photograph"):
        if isinstance(found, str):
            continue
        fingerprint, detail = found
        is_same_retina, _ = duplicates.compare(fingerprint[None], retinas)
        if not is_same_retina.any():
            retinas = np.vstack([retinas, fingerprint])
            details.append(detail)
    return dust_mapping.build(details, size) if len(details) >= _MIN_RETINAS else None
