"""Crops side by side: a sample of each domain, and its extremes, where a bad crop would be."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from drjax import records
from drjax.report import figures

_TILE, _CAPTION, _HEADING, _WIDTH = 112, 16, 26, 10
Tile = tuple[np.ndarray | None, str]  # A picture and its caption
Strip = Mapping[str, Sequence[Tile]]  # One row of a sheet, as groups under their headings
_IN_A_ROW = 6  # Of a figure


def draw(table: pd.DataFrame, pixels: np.ndarray) -> Image.Image:
    """`table` is an inventory's."""

    def tiles(rows: pd.DataFrame) -> list[Tile]:
        names = (image.rpartition("/")[2][-19:] for image in rows["image"])
        return [(pixels[row], name) for row, name in zip(rows["row"], names, strict=True)]

    strips = [
        {title: tiles(rows) for title, rows in groups.items()}
        for name, own in table[table["row"] >= 0].groupby("domain")
        for groups in _strips(str(name), own, pixels)
    ]
    return of_strips(strips, _TILE, _WIDTH)


def of_strips(strips: Sequence[Strip], side: int, num_columns: int) -> Image.Image:
    pitch = _HEADING + side + _CAPTION
    sheet = Image.new("RGB", (num_columns * (side + 2), max(1, len(strips) * pitch)), "white")
    pen = ImageDraw.Draw(sheet)
    for number, groups in enumerate(strips):
        left, top = 1, number * pitch + _HEADING
        for title, tiles in groups.items():
            pen.text((left + 1, top - 19), _printable(title), "black", font_size=14)
            for picture, caption in tiles:
                if picture is not None:
                    sheet.paste(Image.fromarray(picture).resize((side, side)), (left, top))
                pen.text((left, top + side + 1), _printable(caption), "#444", font_size=10)
                left += side + 2
    return sheet


@figures.style()
def sample(table: pd.DataFrame, pixels: np.ndarray) -> figures.Figure:
    """Draws a few of an inventory's photographs, with the domains taking turns."""
    mixed = table.sample(frac=1, random_state=0)
    chosen = mixed.iloc[np.argsort(mixed.groupby("domain").cumcount(), kind="stable")]
    chosen = chosen.head(3 * _IN_A_ROW)
    tiles = [(pixels[row], name) for row, name in zip(chosen["row"], chosen["domain"], strict=True)]
    rows = [tiles[start : start + _IN_A_ROW] for start in range(0, len(tiles), _IN_A_ROW)]
    caption, numbers = "A sample of the photographs.", chosen[["domain", "image"]]
    return figures.Figure("photographs", caption, figures.photographs(rows), numbers)


@figures.style()
def variants(table: pd.DataFrame, pixels: np.ndarray, folder: Path) -> figures.Figure:
    """`table` lists the images in `folder`, each with its parent's `row` of `pixels`."""
    in_turn = table.iloc[np.argsort(table.groupby(["domain", "grade"]).cumcount(), kind="stable")]
    chosen = in_turn.groupby("grade").head(_IN_A_ROW // 2).sort_values("grade", kind="stable")
    rows: dict[int, list[tuple[np.ndarray, str]]] = {}
    for grade, image, row in chosen[["grade", "image", "row"]].itertuples(index=False):
        made = np.asarray(Image.open(folder / image))
        title = f"{grade} {records.GRADE_NAMES[grade]}"
        rows.setdefault(grade, []).extend([(pixels[row], title), (made, "Its variant")])
    caption = "Training photographs, each beside a synthetic variant."
    numbers = chosen[["grade", "domain", "parent", "image"]]
    return figures.Figure("variants", caption, figures.photographs(list(rows.values())), numbers)


def _strips(name: str, rows: pd.DataFrame, pixels: np.ndarray) -> list[dict[str, pd.DataFrame]]:
    sample = rows.sample(min(_WIDTH, len(rows)), random_state=0)
    if len(rows) <= _WIDTH:
        return [{f"{name}: all": rows}]
    step = max(1, pixels.shape[1] // 16)
    grids = np.stack(
        [pixels[row, step // 2 :: step, step // 2 :: step].max(-1) for row in rows["row"]]
    )
    brightness = grids.mean((1, 2))
    filled = (grids > np.float32(brightness[:, None, None] / 8)).mean((1, 2))
    count = _WIDTH // 2

    def ends(values: np.ndarray, least: str, most: str) -> dict[str, pd.DataFrame]:
        order = np.argsort(values, kind="stable")
        return {
            f"{name}: {least}": rows.iloc[order[:count]],
            f"{name}: {most}": rows.iloc[order[::-1][:count]],
        }

    return [
        {f"{name}: a sample": sample},
        ends(brightness, "darkest", "brightest"),
        ends(filled, "emptiest", "fullest"),
    ]


def _printable(text: str) -> str:
    """Pillow's own font has little beyond ASCII."""
    return text.encode("ascii", "replace").decode().replace("\n", " ")
