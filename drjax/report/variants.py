"""A sheet of originals beside their synthetic variants, with a row for each grade."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from drjax import records
from drjax.data.images import photographs
from drjax.report import contact_sheet

_TILE, _GAP, _HEADING, _CAPTION, _PAIRS = 192, 16, 24, 18, 3


def draw(table: pd.DataFrame, pixels: np.ndarray, folder: Path) -> Image.Image:
    """`table` lists the images in `folder`, each with its parent's `row` of `pixels`."""
    pitch, step = _HEADING + _TILE + _CAPTION, 2 * _TILE + _GAP
    sheet = Image.new("RGB", (_PAIRS * step - _GAP, records.NUM_GRADES * pitch), "white")
    pen = ImageDraw.Draw(sheet)
    in_turn = table.iloc[np.argsort(table.groupby(["domain", "grade"]).cumcount(), kind="stable")]
    for grade, name in enumerate(records.GRADE_NAMES):
        top = grade * pitch + _HEADING
        pen.text((2, top - 19), f"Grade {grade}: {name}", "black", font_size=15)
        rows = in_turn[in_turn["grade"] == grade].head(_PAIRS).to_dict("records")
        for column, row in enumerate(rows):
            made = photographs.read(folder / row["image"], _TILE)
            parent = f"{row['domain']}: {row['parent'].rpartition('/')[2]}"
            halves = (pixels[row["row"]], parent), (made.pixels, "synthetic")
            for half, (image, caption) in enumerate(halves):
                left = column * step + half * _TILE
                if image is not None:
                    sheet.paste(Image.fromarray(image).resize((_TILE, _TILE)), (left, top))
                label = contact_sheet.printable(caption)[:32]
                pen.text((left + 2, top + _TILE + 2), label, "#444", font_size=11)
    return sheet
