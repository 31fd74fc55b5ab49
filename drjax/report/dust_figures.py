"""Pictures of a camera's dust: its map, and a photograph before and after."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from drjax.calibration import dust_survey
from drjax.data.images import photographs
from drjax.report import figures
from drjax.screening import dust

_NUM_TRIED = 20  # Photographs, of which the dustiest is shown
_BLACK_DEPTH = 0.1


class _Example(NamedTuple):
    specks: list[dust.Speck]
    before: np.ndarray
    after: np.ndarray


def summary(maps: dust.Maps) -> str:
    if not maps:
        return (
            f"No dust was found. Finding any takes {dust_survey.MIN_PHOTOGRAPHS} photographs of "
            "one size, and of different eyes"
        )
    each = [f"{_count(own)} specks in frames of {_size(own)} pixels" for own in maps]
    return f"Dust is removed before grading: {', and '.join(each)}"


@figures.style()
def draw(maps: dust.Maps, sources: Sequence[photographs.Source]) -> list[figures.Figure]:
    """The example is the dustiest of a few of the sources."""
    made = []
    for own in maps:
        depths = own.depths.max(0)
        grey = np.uint8(240 * (1 - (dust.shadow(own, depths) / _BLACK_DEPTH).clip(0, 1)))
        drawing = figures.photographs([[(np.dstack([grey] * 3), "")]])
        caption = f"The dust map for {_size(own)} pixels, with its contrast raised."
        name, specks = "dust-map-{}x{}".format(*own.size), dust.visible(own, depths)
        made.append(figures.Figure(name, caption, drawing, _table(specks)))
    spread = sources[:: max(1, len(sources) // _NUM_TRIED)]
    if examples := list(filter(None, (_example(source, maps) for source in spread))):
        specks, before, after = max(examples, key=lambda own: _table(own.specks)["depth"].sum())
        drawing = figures.photographs([[(before, "As it came")], [(after, "Without its dust")]])
        caption = "A photograph as it came, with rings around its darkest specks, and without them."
        made.append(figures.Figure("dust-example", caption, drawing, _table(specks)))
    return made


def _table(specks: Sequence[dust.Speck]) -> pd.DataFrame:
    return pd.DataFrame(specks, columns=dust.Speck._fields)


def _example(source: photographs.Source, maps: dust.Maps) -> _Example | None:
    try:
        with photographs.open_source(source) as file:
            own, size = dust.of_file(maps, file, 0)
            picture = photographs.apply(lambda rgb, _: rgb, file, size) if own else None
    except OSError:  # A stream's earlier files may be gone.
        return None
    if not own or not isinstance(picture, Image.Image):
        return None
    depths = dust.depths_in(own, dust.detail(picture, own.size))
    before = picture.resize(dust.reduced_size(own.size))
    after = dust.brightened(np.asarray(before), dust.shadow(own, depths))
    pen, specks = ImageDraw.Draw(before), dust.visible(own, depths)
    for x, y, radius, depth in specks:
        if depth >= dust.DARK_DEPTH:
            pen.circle(
                (x * before.width, y * before.width), radius * before.width + 5, outline="cyan"
            )
    return _Example(specks, np.asarray(before), after)


def _count(own: dust.DustMap) -> int:
    return own.depths.shape[1]


def _size(own: dust.DustMap) -> str:
    return f"{own.size[0]} by {own.size[1]}"
