"""Pictures of a camera's dust: its map, and a photograph before and after."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from drjax.calibration import dust_survey
from drjax.data.images import photographs
from drjax.report import plots
from drjax.screening import dust

_NUM_TRIED = 20  # Photographs, of which the dustiest is shown
_BLACK_DEPTH = 0.1


def summary(maps: dust.Maps) -> str:
    if not maps:
        return (
            f"No dust was found. Finding any takes {dust_survey.MIN_PHOTOGRAPHS} photographs of "
            "one size, and of different eyes"
        )
    each = [f"{_count(own)} specks in frames of {_size(own)} pixels" for own in maps]
    return f"Dust is removed before grading: {', and '.join(each)}"


def figures(maps: dust.Maps, sources: Sequence[photographs.Source]) -> dict[str, str]:
    """Returns data URLs by heading. The example is one of the sources."""
    found = {}
    for own in maps:
        darkest = dust.shadow(own, own.depths.max(0)) / _BLACK_DEPTH
        picture = Image.fromarray(np.uint8(240 * (1 - darkest.clip(0, 1))))
        found[f"The dust map for {_size(own)} pixels, with its contrast raised"] = plots.picture(
            picture
        )
    spread = sources[:: max(1, len(sources) // _NUM_TRIED)]
    examples = filter(None, (_example(source, maps) for source in spread))
    if dustiest := max(examples, key=lambda example: example[0], default=None):
        heading = (
            "A photograph as it came, with rings around its darkest specks, and without its dust"
        )
        found[heading] = plots.picture(dustiest[1], quality=95)
    return found


def _example(source: photographs.Source, maps: dust.Maps) -> tuple[float, Image.Image] | None:
    """Returns the total depth of a photograph's specks, and the picture before and after."""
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
    pen = ImageDraw.Draw(before)
    for x, y, radius, depth in dust.visible(own, depths):
        if depth >= dust.DARK_DEPTH:
            pen.circle(
                (x * before.width, y * before.width), radius * before.width + 5, outline="cyan"
            )
    return float(depths.sum()), Image.fromarray(np.vstack([np.asarray(before), after]))


def _count(own: dust.DustMap) -> int:
    return own.depths.shape[1]


def _size(own: dust.DustMap) -> str:
    return f"{own.size[0]} by {own.size[1]}"
