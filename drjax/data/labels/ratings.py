"""Tables that say one more thing of the source photographs: their quality, or macular oedema."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors
from drjax.data.labels import columns, grades, label_tables, matching, tables


class _Kind(NamedTuple):
    name: str
    headings: Sequence[str]
    values: Mapping[str, float]
    hint: str


_QUALITY = _Kind(
    "quality",
    columns.QUALITY,
    dict.fromkeys(["0", "poor", "bad"], 1.0) | dict.fromkeys(["1", "good"], 0.0),
    "1 or good, 0 or poor",
)
_OEDEMA = _Kind(
    "oedema",
    columns.OEDEMA,
    {"0": 0.0, "no": 0.0, "false": 0.0, "1": 1.0, "2": 2.0, "yes": 2.0, "true": 2.0},
    "0 or no and 1 or yes, or else IDRiD's grades 0 to 2",
)


def is_poor(paths: Sequence[Path], images: Sequence[str]) -> np.ndarray:
    """Returns 1 for an image that the tables rate poor, 0 for a good one, and otherwise NaN."""
    return _match({path: _read(path, _QUALITY) for path in paths}, images)


def has_oedema(paths: Sequence[Path], images: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Returns 1, 0 or NaN for each image, and a sentence on how each table was read.

    On the scale of 0 to 2, a 1 stands for exudates far from the macula, which are no oedema.
    """
    rated, notes = {}, []
    for path in paths:
        table = _read(path, _OEDEMA)
        positive = max(table["rating"].max(), 1)
        rated[path] = table.assign(rating=(table["rating"] == positive).astype(float))
        meaning = "2 or yes, and not 1," if positive == 2 else "1"
        notes.append(f"In {path.name}, {meaning} is read as macular oedema.")
    return _match(rated, images), notes


def _match(rated: Mapping[Path, pd.DataFrame], images: Sequence[str]) -> np.ndarray:
    ratings = np.full(len(images), np.nan)
    for path, table in rated.items():
        fits = matching.candidates(list(table["image"]), images)
        errors.require(any(fits), f"{path} rates no source photograph; give the sources' tables")
        for (place, image, rating), rows in zip(table.itertuples(), fits, strict=True):
            errors.require(
                len(rows) < 2,
                f"{path}, {place}: {image} matches {len(rows)} source photographs; start it with "
                "its domain's folder",
            )
            for row in rows:
                errors.require(
                    ratings[row] != 1 - rating,
                    f"{path}, {place}: {image} has two ratings; keep one",
                )
                ratings[row] = rating
    return ratings


def _read(path: Path, kind: _Kind) -> pd.DataFrame:
    def is_header(header: list[str]) -> bool:
        return bool(columns.matches(header, "image", {}) and set(header) & set(kind.headings))

    sheets = tables.read(path, is_header)
    errors.require(
        sheets, f"{path} has no header row with image and {kind.name}; name the columns so"
    )
    return pd.concat([_ratings(sheet, path, kind) for sheet in sheets])


def _ratings(sheet: pd.DataFrame, path: Path, kind: _Kind) -> pd.DataFrame:
    is_deepdrid = label_tables.is_deepdrid(sheet)
    image = "imageid" if is_deepdrid else columns.of_sheet(sheet, {}, path)["image"]
    heading, *others = (name for name in sheet if name in kind.headings)
    errors.require(not others, f"{path} has two {kind.name} columns; remove one")
    sheet = sheet[~sheet[heading].str.lower().isin(grades.MISSING)]
    ratings = sheet[heading].str.lower().str.replace(r"[.,]0*$", "", regex=True).map(kind.values)
    if ratings.isna().any():
        place = ratings.isna().idxmax()
        cell = sheet[heading][place]
        raise errors.DrjaxError(
            f"{path}, {place}: the {kind.name} {cell!r} is not understood; use {kind.hint}"
        )
    return pd.DataFrame({"image": label_tables.image_names(sheet[image], path), "rating": ratings})
