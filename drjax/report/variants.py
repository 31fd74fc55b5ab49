"""A sheet of originals beside their synthetic variants, with a row for each grade."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from drjax import records
from drjax.data.images import photographs
from drjax.report import contact_sheet

_TILE, _PAIRS = 192, 3


def draw(table: pd.DataFrame, pixels: np.ndarray, folder: Path) -> Image.Image:
    """`table` lists the images in `folder`, each with its parent's `row` of `pixels`."""
    in_turn = table.iloc[np.argsort(table.groupby(["domain", "grade"]).cumcount(), kind="stable")]
    strips = []
    for grade, name in enumerate(records.GRADE_NAMES):
        tiles: list[contact_sheet.Tile] = []
        for row in in_turn[in_turn["grade"] == grade].head(_PAIRS).to_dict("records"):
            parent = f"{row['domain']}: {row['parent'].rpartition('/')[2]}"
            made = photographs.read(folder / row["image"], _TILE)
            tiles += [(pixels[row["row"]], parent[:32]), (made.pixels, "synthetic")]
        strips.append({f"Grade {grade}: {name}": tiles})
    return contact_sheet.of_strips(strips, _TILE, 2 * _PAIRS)
