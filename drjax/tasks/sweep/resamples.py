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
from drjax.evaluation import bootstrap, metrics, sampling, scoring
from drjax.report import leaderboard
from drjax.runtime import files, run_folder, tensor_files
from drjax.tasks.sweep import design, standings

FORMAT_VERSION = 3


class Scorer:
    def __init__(
        self, domains: Mapping[str, manifest.Domain], user_headings: columns.Headings, folder: Path
    ) -> None:
        self._folder = folder / run_folder.RESAMPLES
        self._domains, self._headings = domains, user_headings
        self._seeds = {name: number for number, name in enumerate(domains)}
        self._labels = functools.cache(
            lambda name: scoring.read_labels(domains[name], user_headings)
        )

    def __call__(self, cell: design.Cell | design.OutsideCell) -> standings.Score:
        """Scores the cell's predictions against the labels as they are now."""
        predictions = cell.predictions
        labels, seed = self._labels(cell.target), self._seeds[cell.target]
        inputs = FORMAT_VERSION, files.digest(predictions), cell.target, labels.digest, seed
        path = self._folder / f"{files.digest_of(inputs)[:32]}.safetensors"
        if not path.exists():
            sample = scoring.as_scored(predictions, self._domains[cell.target], self._headings)
            computed = _compute(predictions, labels, sample, seed)
            if cell.row.adapter:
                computed |= self._as_in_its_report(cell)
            tensor_files.write(path, computed)
        stored = tensor_files.read(path)
        return standings.Score(
            cell,
            num_photographs=int(stored["count"].item()),
            samples={name: stored[name] for name in leaderboard.TITLES},
            majority={name: stored[f"majority/{name}"] for name in leaderboard.TITLES},
            differences={
                name: stored[f"difference/{name}"]
                for name in leaderboard.TITLES
                if f"difference/{name}" in stored
            },
        )

    def _as_in_its_report(self, cell: design.Cell | design.OutsideCell) -> dict[str, np.ndarray]:
        """Returns what an adapter changed, as the value and the ends of each interval."""
        scores = scoring.score(cell.predictions, self._domains[cell.target], self._headings)
        return {
            f"difference/{name}": np.array([change[end] for end in standings.ENDS], float)
            for name, change in scores["difference"].items()
            if name in leaderboard.TITLES
        }


def _compute(
    predictions: Path, labels: scoring.LabelledTarget, sample: sampling.Sample, seed: int
) -> dict[str, np.ndarray]:
    images, graded = scoring.join(predictions, labels)
    errors.require(
        (graded.grades >= 0).any(),
        f"{predictions} grades no photograph of {labels.domain}; check its grades",
    )
    if graded.probabilities is not None and np.isnan(graded.probabilities).any():
        graded = graded._replace(probabilities=None)  # The table has grades alone.
    rows = sample.rows.set_index("image").reindex(images)
    graded = graded._replace(weights=rows["weight"].fillna(0).to_numpy())
    outcomes = rows["outcome"].where(np.full(len(rows), not sample.is_blind))
    return {
        **bootstrap.scores(graded, seed),
        **_rates(graded, outcomes, seed),
        **{f"majority/{name}": score for name, score in _of_the_commonest_grade(graded).items()},
        "count": np.array([np.sum(graded.grades >= 0)]),
    }


def _of_the_commonest_grade(graded: bootstrap.Graded) -> dict[str, np.ndarray]:
    weights = (graded.grades >= 0) * graded.weights
    commonest = np.bincount(graded.truth, weights).argmax()
    answers = np.full_like(graded.truth, commonest)
    certain = np.eye(records.NUM_GRADES)[answers]
    refers = np.array([commonest >= records.REFERABLE_GRADE], float)
    scores = metrics.weighted(graded.truth, answers, certain, weights[None].astype(float))
    return scores | {"sensitivity": refers, "specificity": 1 - refers}


def _rates(graded: bootstrap.Graded, outcomes: pd.Series, seed: int) -> dict[str, np.ndarray]:
    """Resamples sensitivity and specificity, among the referred and the cleared photographs."""
    refer, clear = (
        (outcomes == outcome).to_numpy(bool) for outcome in (records.REFER, records.CLEAR)
    )
    weights = (refer | clear) * graded.weights
    is_referable = graded.truth >= records.REFERABLE_GRADE
    sick, well = weights * is_referable, weights * ~is_referable

    @np.errstate(divide="ignore", invalid="ignore")
    def rates(times: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "sensitivity": times @ (sick * refer) / (times @ sick),
            "specificity": times @ (well * clear) / (times @ well),
        }

    return bootstrap.resample(graded.patients, rates, seed)
