"""DR-Aug's images: which to make, their folder, and which of them a grading run may use."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import provenance, splits
from drjax.data.images import cache
from drjax.data.labels import tables
from drjax.runtime import run_folder

TABLE, ORIGIN = "images.csv", "origin.safetensors"
COLUMNS = ["image", "domain", "parent", "parent_sha256", "grade", "seed"]
NOT_A_SOURCE = "parent is not in a source"
NOT_IN_TRAINING = "parent is not in the training split"
REGRADED = "parent has another grade now"


class Images(NamedTuple):
    folder: Path
    table: pd.DataFrame
    seen: provenance.Seen  # By the diffusion models


def shuffled(rows: pd.DataFrame, seed: int, purpose: str) -> pd.DataFrame:
    """Returns an order that depends on nothing but the photographs, the seed and the purpose."""
    ordered = rows.sort_values(["sha256", "domain", "image"])
    return ordered.sample(frac=1, random_state=_random(seed, purpose))


def seeds(count: int, seed: int, purpose: str) -> np.ndarray:
    return _random(seed, purpose).integers(2**31, size=count)


def plan(training: pd.DataFrame, per_grade: int, seed: int) -> pd.DataFrame:
    """`per_grade` images for each domain and grade. No parent has two until all have one."""
    parts = []
    for (domain, grade), rows in training.groupby(["domain", "grade"]):
        purpose = f"{domain}/{grade}"
        parents = shuffled(rows, seed, purpose).iloc[np.arange(per_grade) % len(rows)]
        parts.append(
            parents.rename(columns={"image": "parent", "sha256": "parent_sha256"}).assign(
                image=[f"{purpose}/{number:05}.png" for number in range(per_grade)],
                seed=seeds(per_grade, seed, f"noise for {purpose}"),
            )
        )
    return pd.concat(parts, ignore_index=True)[COLUMNS]


def load(path: Path) -> Images:
    """Opens a DR-Aug run's folder, a pipeline's, or the `synthetic` folder within."""
    folder = run_folder.find(path, run_folder.SYNTHETIC)
    is_whole = (folder / TABLE).is_file() and (folder / ORIGIN).is_file()
    record = provenance.read(folder / ORIGIN) if is_whole else None
    if not record:
        raise errors.DrjaxError(
            f"there are no synthetic images in {path}; set data.synthetic to the folder of a "
            "finished run of configs/draug.py"
        )
    headings = {tables.heading(name): name for name in COLUMNS}
    sheets = tables.read(folder / TABLE, lambda header: set(headings) <= set(header))
    errors.require(sheets, f"{folder / TABLE} needs the columns {', '.join(COLUMNS)}")
    return Images(folder, sheets[0].rename(columns=headings)[COLUMNS], record[0])


def join(images: Images, sources: pd.DataFrame, size: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Gives each image a `status`, and if that is OK its parent's domain and a `row` of the cache.

    A parent is known by its content, and must be in this run's training split.
    """
    table = images.table.reset_index(drop=True).assign(status=NOT_A_SOURCE, row=-1)
    training = sources[sources["split"] == splits.TRAIN].drop_duplicates("sha256")
    parents = training.set_index("sha256").reindex(table["parent_sha256"]).reset_index()
    table.loc[table["parent_sha256"].isin(sources["sha256"]), "status"] = NOT_IN_TRAINING
    table.loc[parents["grade"].notna(), "status"] = REGRADED
    wanted = parents["grade"] == pd.to_numeric(table["grade"], errors="coerce")
    prepared = cache.prepare([images.folder / name for name in table["image"][wanted]], size)
    table.loc[wanted, "domain"] = parents["domain"][wanted]
    table.loc[wanted, "status"] = prepared.statuses
    table.loc[wanted, "row"] = prepared.rows
    table["grade"] = parents["grade"].where(table["status"] == records.OK, -1).astype(int)
    return table, prepared.pixels


def _random(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode(errors="replace"))])
