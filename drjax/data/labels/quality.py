"""Tables that rate the quality of photographs, as DeepDRiD's label files do."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors
from drjax.data.labels import columns, grades, label_tables, names, tables

_HEADINGS = "overallquality", "quality", "imagequality"
_IS_POOR = dict.fromkeys(["0", "poor", "bad"], 1.0) | dict.fromkeys(["1", "good"], 0.0)


def is_poor(paths: Sequence[Path], images: Sequence[str]) -> np.ndarray:
    """For each image, 1 if the tables rate it poor, 0 if good, and NaN if they do not rate it."""
    ratings = np.full(len(images), np.nan)
    for path in paths:
        rated = _read(path)
        fits = names.candidates(list(rated["image"]), images)
        errors.require(any(fits), f"{path} rates no source photograph; give the sources' tables")
        for (place, image, rating), rows in zip(rated.itertuples(), fits, strict=True):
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


def _read(path: Path) -> pd.DataFrame:
    def is_header(header: list[str]) -> bool:
        return bool(columns.matches(header, "image", {}) and set(header) & set(_HEADINGS))

    sheets = tables.read(path, is_header)
    errors.require(sheets, f"{path} has no header row with image and quality; name the columns so")
    return pd.concat([_ratings(sheet, path) for sheet in sheets])


def _ratings(sheet: pd.DataFrame, path: Path) -> pd.DataFrame:
    # DeepDRiD's paths leave out a folder.
    is_deepdrid = {"imageid", *label_tables.EYE_GRADES} <= set(sheet)
    image = "imageid" if is_deepdrid else columns.find(list(sheet), {}, path)["image"]
    heading, *others = (name for name in sheet if name in _HEADINGS)
    errors.require(not others, f"{path} has two quality columns; remove one")
    sheet = sheet[~sheet[heading].str.lower().isin(grades.MISSING)]
    ratings = sheet[heading].str.lower().str.replace(r"[.,]0*$", "", regex=True).map(_IS_POOR)
    if ratings.isna().any():
        place = ratings.isna().idxmax()
        cell = sheet[heading][place]
        raise errors.DrjaxError(
            f"{path}, {place}: the quality {cell!r} is not understood; use 1 or good, 0 or poor"
        )
    return pd.DataFrame({"image": label_tables.image_names(sheet[image], path), "poor": ratings})
