"""The scores of a sweep's cells with their resamples, which are computed once and kept.

A file in `resamples/` is named for all that it follows from: predictions, labels and seed.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from drjax.data import manifest
from drjax.data.labels import columns
from drjax.evaluation import bootstrap, metrics, scoring
from drjax.report import leaderboard
from drjax.runtime import files, run_folder, tensor_files
from drjax.tasks.sweep import grid, standings

FORMAT_VERSION = 1


class Scorer:
    def __init__(
        self, domains: Mapping[str, manifest.Domain], user_headings: columns.Headings, folder: Path
    ) -> None:
        self._folder = folder / run_folder.RESAMPLES
        self._seeds = {name: number for number, name in enumerate(domains)}
        self._labels = functools.cache(
            lambda name: scoring.read_labels(domains[name], user_headings)
        )

    def __call__(self, cell: grid.Cell) -> standings.Score:
        """Of a finished run, from its predictions and the labels as they are now."""
        predictions = cell.run.folder / run_folder.PREDICTIONS
        labels, seed = self._labels(cell.target), self._seeds[cell.target]
        inputs = FORMAT_VERSION, files.digest(predictions), cell.target, labels.digest, seed
        path = self._folder / f"{files.digest_of(inputs)[:32]}.safetensors"
        if not path.exists():
            tensor_files.write(path, _compute(scoring.join(predictions, labels)[1], seed))
        stored = tensor_files.read(path)
        return standings.Score(
            cell,
            num_photographs=int(stored["count"].item()),
            samples={name: stored[name] for name in leaderboard.TITLES},
            majority={name: stored[f"majority/{name}"] for name in leaderboard.TITLES},
        )


def _compute(graded: bootstrap.Graded, seed: int) -> dict[str, np.ndarray]:
    observed = metrics.score(*graded.scored())
    majority = {
        f"majority/{name}": np.array([observed["majority"][name]], float)
        for name in leaderboard.TITLES
    }
    return {**bootstrap.scores(graded, seed), **majority, "count": np.array([observed["count"]])}
