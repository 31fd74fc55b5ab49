"""The scores of a sweep's cells with their resamples, which are computed once and kept.

A file in `resamples/` is named for all that it follows from: predictions, labels and seed.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import manifest
from drjax.data.labels import columns
from drjax.evaluation import bootstrap, grade_tables, metrics, scoring
from drjax.report import leaderboard
from drjax.runtime import files, run_folder, tensor_files
from drjax.tasks.sweep import grid, standings

FORMAT_VERSION = 2


class Scorer:
    def __init__(
        self, domains: Mapping[str, manifest.Domain], user_headings: columns.Headings, folder: Path
    ) -> None:
        self._folder = folder / run_folder.RESAMPLES
        self._seeds = {name: number for number, name in enumerate(domains)}
        self._labels = functools.cache(
            lambda name: scoring.read_labels(domains[name], user_headings)
        )

    def __call__(self, cell: grid.Cell | grid.OutsideCell) -> standings.Score:
        """From the cell's predictions, and the labels as they are now."""
        predictions = cell.predictions
        labels, seed = self._labels(cell.target), self._seeds[cell.target]
        inputs = FORMAT_VERSION, files.digest(predictions), cell.target, labels.digest, seed
        path = self._folder / f"{files.digest_of(inputs)[:32]}.safetensors"
        if not path.exists():
            tensor_files.write(path, _compute(predictions, labels, seed))
        stored = tensor_files.read(path)
        return standings.Score(
            cell,
            num_photographs=int(stored["count"].item()),
            samples={name: stored[name] for name in leaderboard.TITLES},
            majority={name: stored[f"majority/{name}"] for name in leaderboard.TITLES},
        )


def _compute(predictions: Path, labels: scoring.LabelledTarget, seed: int) -> dict[str, np.ndarray]:
    images, graded = scoring.join(predictions, labels)
    is_graded = graded.grades >= 0
    errors.require(
        is_graded.any(), f"{predictions} grades no photograph of {labels.domain}; check its names"
    )
    if graded.probabilities is not None and np.isnan(graded.probabilities).any():
        graded = graded._replace(probabilities=None)  # The table has grades alone.
    table = grade_tables.read(predictions, labels.domain)
    referred = table["image"][grade_tables.referrals(table, predictions)]
    refers = pd.Series(images).isin(referred).to_numpy()
    observed = metrics.score(*graded.scored())
    refers_all = float(observed["majority"]["grade"] >= records.REFERABLE_GRADE)
    majority = observed["majority"] | {"sensitivity": refers_all, "specificity": 1 - refers_all}
    return {
        **bootstrap.scores(graded, seed),
        **_rates(graded, refers, seed),
        **{f"majority/{name}": np.array([majority[name]], float) for name in leaderboard.TITLES},
        "count": np.array([observed["count"]]),
    }


def _rates(graded: bootstrap.Graded, refers: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Among the photographs that have a grade, in the same resamples as the other scores."""
    is_graded, is_referable = graded.grades >= 0, graded.truth >= records.REFERABLE_GRADE
    sick, well = is_graded & is_referable, is_graded & ~is_referable

    @np.errstate(divide="ignore", invalid="ignore")
    def rates(times: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "sensitivity": times @ (sick & refers) / (times @ sick),
            "specificity": times @ (well & ~refers) / (times @ well),
        }

    return bootstrap.resample(graded.patients, rates, seed)
