"""Chooses among a search's trials, from the sources' grades alone."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax.evaluation import scoring
from drjax.runtime import files, run_folder
from drjax.tasks.sweep import grid, progress, resamples


class Choice(NamedTuple):
    cells: list[grid.Cell]  # Those of the table
    trials: pd.DataFrame  # As in search.csv


def choose(cells: Sequence[grid.Cell], config: ConfigDict, scorer: resamples.Scorer) -> Choice:
    """Each method, split and seed keeps its best trial, once all are done; of equals, the first.

    A trial that failed, as by diverging, loses.
    """
    contests: dict[grid.Contest, dict[str, grid.Cell]] = collections.defaultdict(dict)
    for cell in cells:
        if cell.evidence:
            contests[cell.contest].setdefault(cell.values, cell)
    winners: dict[grid.Contest, str] = {}
    rows = []
    for contest, trials in contests.items():
        scores = pd.Series({x: _score(cell, config, scorer) for x, cell in trials.items()})
        folders = [x.run.folder for cell in trials.values() for x in cell.evidence]
        is_over = all(progress.is_finished(x) or progress.failure(x) for x in folders)
        if is_over and scores.notna().any():
            winners[contest] = scores.idxmax()
        for values, score in scores.items():
            is_chosen = int(values == winners.get(contest))
            each = _by_source(trials[str(values)], config, scorer)
            by_source = ", ".join(f"{name} {x:.4f}" for name, x in each.items())
            rule = config.choose_on, config.choose_by
            rows.append([*contest, values, *rule, score, is_chosen, by_source])
    kept = []
    for cell in cells:
        if not cell.evidence or cell.values == winners.get(cell.contest):
            kept.append(cell)
        elif cell.contest not in winners and cell.values == next(iter(contests[cell.contest])):
            kept.append(cell._replace(values="", is_undecided=True))
    headings = [*grid.Contest._fields, "values", "on", "by", "score", "chosen", "by_source"]
    return Choice(kept, pd.DataFrame(rows, columns=headings))


def _by_source(trial: grid.Cell, config: ConfigDict, scorer: resamples.Scorer) -> dict[str, float]:
    """The trial's score on each source that a finished run has left out."""
    if config.choose_on != "left_out_source":
        return {}
    finished = (x for x in trial.evidence if progress.is_finished(x.run.folder))
    return {x.target: scorer(x).samples[config.choose_by][0] for x in finished}


def _score(trial: grid.Cell, config: ConfigDict, scorer: resamples.Scorer) -> float:
    """NaN if a run is missing, or the score is undefined."""
    if not all(progress.is_finished(x.run.folder) for x in trial.evidence):
        return np.nan
    if config.choose_on == "left_out_source":
        return float(np.mean(list(_by_source(trial, config, scorer).values())))
    path = trial.evidence[0].run.folder / run_folder.METRICS
    validation = files.read_json(path, scoring.FORMAT_VERSION).get("validation") or {}
    score = validation.get(config.choose_by)
    return np.nan if score is None else score
