"""The groups of photographs from which the search draws its batches."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.search import pasting
from drjax.data import lesion_masks
from drjax.data.images import photographs

HOSPITALS = "idrid", "deepdrid"
_NUM_PASTED, _NUM_COPIES, _NUM_FURTHER = 250, 500, 120  # Of a hospital, or of a finding
# The lowest and highest grade that a publisher's finding allows
_FINDINGS = {"WNL": (0, 0), "healthy": (0, 0), "DR": (1, 4)}


class Group(NamedTuple):
    name: str
    table: pd.DataFrame  # The `low` and `high` grade that each photograph may have
    crop: Callable[[int, int], np.ndarray]  # From a row and a side
    view: int = 0  # 1 for a view through an imitated camera


@dataclasses.dataclass(frozen=True)
class Folders:
    data: Path  # With a folder for each hospital
    lesions: Path
    others: tuple[Path, ...]  # Each with a findings.csv

    def hospital(self, name: str) -> Group:
        """Its table also has each eye's other field as `partner`, and `is_scored`."""
        labels = pd.read_csv(self.data / name / "labels.csv", dtype={"patient": str, "eye": str})
        paths = [self.data / name / x for x in labels["image"]]
        eyes = (labels["patient"] + labels["eye"]).fillna(labels["image"])
        # Masks must not teach the very photographs on which IDRiD is scored.
        with_masks = set(pd.read_csv(self.lesions / "photographs.csv")["same_as"])
        table = _graded(labels["grade"], labels["grade"]).assign(
            partner=labels.index.to_series().groupby(eyes).transform(np.roll, 1),
            is_scored=[path.stem not in with_masks for path in paths],
        )
        return Group(name, table, lambda row, side: _crop(paths[row], side))

    def copies(self, name: str) -> Group:
        """A hospital's photographs, as other cameras might have taken them."""
        hospital = self.hospital(name)
        sample = hospital.table.sample(_NUM_COPIES, random_state=0)
        table, rows = _graded(sample["low"], sample["high"]), sample.index
        return Group(f"{name}-copies", table, lambda row, side: hospital.crop(rows[row], side), 1)

    def pasted(self, name: str) -> Group:
        """A hospital's healthy eyes, with lesions from the masks."""
        hospital, grades = self.hospital(name), 1 + np.arange(_NUM_PASTED) % 2
        healthy = np.flatnonzero(hospital.table["high"] == 0)

        def crop(row: int, side: int) -> np.ndarray:
            random = np.random.default_rng(row)
            eye = hospital.crop(random.choice(healthy), side)
            return pasting.paste(eye, random.choice(self.masks(side)), grades[row], random)

        return Group(f"{name}-pasted", _graded(grades, grades), crop)

    def further(self) -> Group:
        """Other cameras' healthy eyes, and their eyes with retinopathy of no known grade."""
        tables = [pd.read_csv(x / "findings.csv").assign(folder=x) for x in self.others]
        rows = pd.concat(tables).query("findings in @_FINDINGS").sample(frac=1, random_state=0)
        rows = rows.groupby("findings").head(_NUM_FURTHER)
        paths = list(rows["folder"] / rows["image"])
        low, high = np.array([_FINDINGS[x] for x in rows["findings"]]).T
        return Group("further", _graded(low, high), lambda row, side: _crop(paths[row], side))

    def masked(self) -> Group:
        count = len(self.masks(64))
        table = _graded(np.ones(count), np.full(count, 4))
        return Group("masked", table, lambda row, side: self.masks(side)[row, ..., :3])

    @functools.cache  # noqa: B019, as one instance lives as long as the process
    def masks(self, side: int) -> np.ndarray:
        """The training part, as `Batch.masked`."""
        found = lesion_masks.read(self.lesions, side)
        return found.pixels[~found.is_test]


def _graded(low: pd.Series | np.ndarray, high: pd.Series | np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"low": np.asarray(low, int), "high": np.asarray(high, int)})


def _crop(path: Path, side: int) -> np.ndarray:
    status, pixels = photographs.read(path, side)
    assert pixels is not None, f"{path}: {status}"
    return pixels
