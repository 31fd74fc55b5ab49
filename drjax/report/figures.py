"""A figure for a paper: its style, and its PDF, PNG and numbers in a run's `figures/`."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import matplotlib.figure
import numpy as np
import pandas as pd
from PIL import Image

from drjax.data.labels import tables
from drjax.report import page
from drjax.runtime import files, run_folder

COLUMN, PAGE = 3.3, 6.9  # The widths of one column and of two, in inches
GRADE_COLOURS = "#2b6cb0", "#38b2ac", "#e2b714", "#dd6b20", "#9b1c4b"
CHANNEL_COLOURS = {"Red": "#d62728", "Green": "#2ca02c", "Blue": "#1f77b4"}
_COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #444444 #8c6d31 #7b4fc9 #a6c84c"
_DOTS_PER_INCH = 200
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "text.parse_math": False,  # A domain's name may have dollar signs.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}


class Figure(NamedTuple):
    name: str  # Of its files
    caption: str
    drawing: matplotlib.figure.Figure
    numbers: pd.DataFrame


@contextlib.contextmanager
def style() -> Iterator[None]:
    """It decorates each function that draws."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The CSV file has the whole name.
        yield


def colour(number: int) -> str:
    colours = _COLOURS.split()
    return colours[number % len(colours)]


def new(
    width: float, height: float, num_rows: int = 1, num_columns: int = 1, **options: Any
) -> tuple[matplotlib.figure.Figure, np.ndarray]:
    """Returns a drawing and its axes [rows, columns]."""
    drawing = matplotlib.figure.Figure((width, height), _DOTS_PER_INCH, layout="constrained")
    return drawing, drawing.subplots(num_rows, num_columns, squeeze=False, **options)


def show(axes: Any, pixels: np.ndarray, title: str = "") -> None:
    """Draws a photograph. The PDF keeps its own pixels, and the PNG has at least as many."""
    axes.imshow(pixels, interpolation="none")
    axes.set_title(title)
    axes.set_axis_off()


def photographs(
    rows: Sequence[Sequence[tuple[np.ndarray, str]]], width: float = PAGE
) -> matplotlib.figure.Figure:
    """Draws rows of photographs of one shape, each under its title."""
    num_columns, (height, side, *_) = max(map(len, rows)), rows[0][0][0].shape
    pitch = width / num_columns * height / side + 0.2
    drawing, grid = new(width, len(rows) * pitch, len(rows), num_columns)
    for row, line in zip(rows, grid, strict=True):
        for axes in line:
            axes.set_axis_off()
        for (pixels, title), axes in zip(row, line, strict=False):
            show(axes, pixels, title)
    return drawing


@style()
def save(made: Iterable[Figure], run: Path | None) -> list[page.Shown]:
    """Writes each figure's files, if there is a run, and returns the same pictures for its page."""
    shown = []
    for name, caption, drawing, numbers in made:
        png, has_photographs = as_png(drawing), any(axes.images for axes in drawing.axes)
        if run:
            stem = run / run_folder.FIGURES / _file_name(name)
            with files.atomic(stem.with_suffix(".png")) as partial:
                partial.write_bytes(png)
            with files.atomic(stem.with_suffix(".pdf")) as partial:
                drawing.savefig(partial, format="pdf", metadata={"CreationDate": None})
            tables.write(stem.with_suffix(".csv"), numbers)
        if has_photographs:
            url = page.picture(Image.open(io.BytesIO(png)).convert("RGB"), quality=92)
        else:
            url = page.data_url(png, "png")
        shown.append(page.Shown(name, url, caption, drawing.get_figwidth() > COLUMN))
    return shown


@style()
def as_png(drawing: matplotlib.figure.Figure) -> bytes:
    """It also fixes the layout, so that a PDF has the same."""
    drawing.draw_without_rendering()
    drawing.set_layout_engine("none")
    drawing.savefig(png := io.BytesIO(), format="png", dpi=_resolution(drawing))
    return png.getvalue()


def _resolution(drawing: matplotlib.figure.Figure) -> float:
    needed = [
        image.get_size()[1] / (axes.get_position().width * drawing.get_figwidth())
        for axes in drawing.axes
        for image in axes.images
    ]
    return np.ceil(max([_DOTS_PER_INCH, *needed]))


def _file_name(name: str) -> str:
    """A name that is not plain gets a digest, so that no two share a file."""
    plain = re.sub(r"[^\w+-]+", "_", name)
    return name if plain == name else f"{plain}-{files.digest_of(name)[:8]}"
