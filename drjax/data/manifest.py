"""What every reader gives: a domain's photographs, and an account of its other files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax.data.labels import grades, panels

LABELS = "labels.csv"
UNLISTED = "not in the labels"
LABEL_FILE, TFDS_FILE = READ = "label file", "part of the TFDS data set"
_DEFAULTS = {"grade": grades.BLANK, "patient": "", "eye": "", "published": "", "status": ""}


class Domain(NamedTuple):
    name: str
    folder: Path
    lists: Sequence[Path] = ()  # Label files outside the folder, as GDRBench has them


class Listing(NamedTuple):
    """`rows` has one row per photograph, whether it is on disk, in the labels, or both:

    - `image`, its name: a path from the domain's folder;
    - `source`, for `photographs.read`;
    - `grade`, 0 to 4 or one of `grades.REASONS`;
    - `patient`, `eye` and `published` (the split that the data came with), each maybe empty;
    - `status`, the reason not to read it, if there is one. It never depends on a grade.
    """

    layout: str
    rows: pd.DataFrame
    others: Mapping[str, str]  # Each file that is not a photograph, with what it is
    notes: Sequence[str] = ()
    headings: frozenset[str] = frozenset()  # Of all its label tables
    is_labelled: bool = True
    side: int | None = None  # Of photographs that are stored as crops
    cells: pd.DataFrame | None = None  # Of its label tables, by image
    agreement: panels.Agreement | None = None  # Of a table's several readers
    wrong_scale: str = ""  # Why its grades cannot be trained on or scored as they are


def of_labels(labels: Path) -> Domain:
    """Takes a label file or a folder. As in a run, a domain is named for its folder."""
    name = labels.parent.resolve().name if labels.stem.lower() == "labels" else labels.stem
    return Domain(labels.resolve().name if labels.is_dir() else name, labels)


def rows(table: pd.DataFrame) -> pd.DataFrame:
    """Completes a table that has `image`, `source` and any other columns of a listing."""
    table = table.reindex(columns=["image", "source", *_DEFAULTS]).astype(object)
    table = table.where(table.notna(), pd.Series(_DEFAULTS), axis=1)
    return table.astype({"grade": int}).reset_index(drop=True)
