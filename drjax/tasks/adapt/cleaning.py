"""A stream's crops without their dust: that which the model knows, and that which `dust` finds."""

import itertools

import numpy as np
import pandas as pd

from drjax import errors
from drjax.calibration import dust_survey
from drjax.data.images import photographs
from drjax.screening import dust
from drjax.tasks.adapt import journal

_MAX_GAP = 480  # Photographs between two mappings. Until then the gap doubles.


def crops(rows: pd.DataFrame, pixels: np.ndarray, maps: dust.Maps) -> np.ndarray:
    """Dust has its place in the whole frame, so with a map the files are read again."""
    if not maps:
        return pixels[rows["row"].to_numpy(int)]
    side, found = pixels.shape[1], []
    read = photographs.in_parallel(lambda source: dust.read(source, side, maps), rows["source"])
    for image, (status, crop) in zip(rows["image"], read, strict=True):
        errors.require(crop is not None, f"{image} has changed ({status}); run the command again")
        found.append(crop)
    return np.array(found)


def updated_maps(
    done: journal.Journal, table: pd.DataFrame, waiting: pd.DataFrame, batch_size: int
) -> tuple[dust.Maps, int]:
    """Returns the maps for the next batch, and after how many photographs they were made.

    The first is made of the first 30 photographs, before any is graded. Later ones are made of
    the latest photographs, as far as their files are still there.
    """
    total = len(done.rows) + len(waiting)
    reached = min(max(len(done.rows) + batch_size, dust_survey.MIN_PHOTOGRAPHS), total)
    due = _last_mapping(reached)
    if due <= done.num_mapped:
        return done.maps, done.num_mapped
    digests = [*(row["sha256"] for row in done.rows), *waiting["sha256"]][:due]
    present = table.drop_duplicates("sha256").set_index("sha256")
    latest = [digest for digest in digests if digest in present.index][-dust_survey.MAX_FOR_A_MAP :]
    rows = present.loc[latest, ["source", "patient"]]
    offered = itertools.starmap(dust_survey.Evidence, rows.itertuples(index=False))
    return dust.joined(dust_survey.maps(list(offered)), done.maps), due


def _last_mapping(count: int) -> int:
    due, following = 0, dust_survey.MIN_PHOTOGRAPHS
    while following <= count:
        due, following = following, following + min(following, _MAX_GAP)
    return due
