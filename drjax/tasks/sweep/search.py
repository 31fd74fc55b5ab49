"""A search for hyperparameters: the values that it tries, and its choice by the sources' grades."""

import collections
import itertools
import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors
from drjax.config import keys, loading
from drjax.evaluation import scoring
from drjax.runtime import files, run_folder
from drjax.tasks.sweep import design, resamples

MAX_TRIALS = 1000
Values = dict[str, str]  # Of one trial, by key
_RANGE = re.compile(r"(log|uniform)\((.*),(.*)\)")


class Choice(NamedTuple):
    cells: list[design.Cell]  # Those of the table
    trials: pd.DataFrame  # As in search.csv


def choose(cells: Sequence[design.Cell], config: ConfigDict, scorer: resamples.Scorer) -> Choice:
    """Each method, split and seed keeps its best trial, once all are done; of equals, the first.

    A trial that failed, as by diverging, loses.
    """
    contests: dict[design.Contest, dict[str, design.Cell]] = collections.defaultdict(dict)
    for cell in cells:
        if cell.evidence:
            contests[cell.contest].setdefault(cell.values, cell)
    winners: dict[design.Contest, str] = {}
    rows = []
    for contest, trials in contests.items():
        scores = pd.Series(
            {values: _score(cell, config, scorer) for values, cell in trials.items()}
        )
        runs = [other.run for cell in trials.values() for other in cell.evidence]
        is_over = all(run.is_finished or run.failure for run in runs)
        if is_over and scores.notna().any():
            winners[contest] = scores.idxmax()
        for values, score in scores.items():
            is_chosen = int(values == winners.get(contest))
            each = _by_source(trials[str(values)], config, scorer)
            by_source = ", ".join(f"{name} {value:.4f}" for name, value in each.items())
            rule = config.choose_on, config.choose_by
            rows.append([*contest, values, *rule, score, is_chosen, by_source])
    kept = []
    for cell in cells:
        if not cell.evidence or cell.values == winners.get(cell.contest):
            kept.append(cell)
        elif cell.contest not in winners and cell.values == next(iter(contests[cell.contest])):
            kept.append(cell._replace(values="", is_undecided=True))
    headings = [*design.Contest._fields, "values", "on", "by", "score", "chosen", "by_source"]
    return Choice(kept, pd.DataFrame(rows, columns=headings))


def _by_source(
    trial: design.Cell, config: ConfigDict, scorer: resamples.Scorer
) -> dict[str, float]:
    """Returns the trial's score on each source that a finished run has left out."""
    if config.choose_on != "left_out_source":
        return {}
    finished = (cell for cell in trial.evidence if cell.run.is_finished)
    return {cell.target: scorer(cell).samples[config.choose_by][0] for cell in finished}


def _score(trial: design.Cell, config: ConfigDict, scorer: resamples.Scorer) -> float:
    """Returns the trial's score, which is NaN if a run is missing or the score is undefined."""
    if not all(cell.run.is_finished for cell in trial.evidence):
        return np.nan
    if config.choose_on == "left_out_source":
        return float(np.mean(list(_by_source(trial, config, scorer).values())))
    path = trial.evidence[0].run.folder / run_folder.METRICS
    validation = files.read_json(path, scoring.FORMAT_VERSION).get("validation") or {}
    score = validation.get(config.choose_by)
    return np.nan if score is None else score


def trials_by_method(
    given: keys.Overlay, settings: Mapping[str, keys.Overlay], num_trials: int
) -> dict[str, list[Values]]:
    """`given` is the `search` group, and `settings` has the values that each method may vary.

    A method with nothing to search has one trial, without values.
    """
    errors.require(given or not num_trials, "num_trials needs a search; set a key under search")
    errors.require(num_trials <= MAX_TRIALS, f"num_trials is over {MAX_TRIALS}; lower it")
    spaces: dict[str, dict[str, Any]] = {name: {} for name in settings}
    # What is given for one method comes last, and replaces what is given for all.
    for entry in sorted(given, key=lambda name: name.partition(".")[0] in settings):
        method, _, rest = entry.partition(".")
        key, methods = (rest, [method]) if method in settings else (entry, list(settings))
        takers = [name for name in methods if key in settings[name]]
        errors.require(
            not key.startswith("data.") and key != "seed",
            f"search.{entry} would change the photographs or seeds on which trials are compared; "
            "make a sweep for each value",
        )
        if not takers:
            offered = {f"search.{option}": None for name in methods for option in settings[name]}
            raise loading.unknown_key(f"search.{key}", offered)
        for name in takers:
            spaces[name][key] = given[entry]
    trials = {name: _trials(name, spaces[name], settings[name], num_trials) for name in settings}
    counts = {name: len(trials[name]) for name in settings if spaces[name]}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} {count}" for name, count in counts.items())
        raise errors.DrjaxError(
            f"the search gives the methods unequal numbers of trials ({listed}); even the grids "
            f"out, or add --config.num_trials={min(counts.values())}"
        )
    return trials


def describe(values: Values) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def _trials(
    method: str, space: Mapping[str, Any], current: keys.Overlay, num_trials: int
) -> list[Values]:
    """The draws follow from the keys alone, so methods share them, and more keep the first."""
    ranges, axes = {}, {}
    for key in sorted(space):
        text = _as_text(space[key])
        if _RANGE.fullmatch(text):
            ranges[key] = _range(key, text, current[key])
        else:
            axes[key] = list(dict.fromkeys(keys.between_commas(text)))
    size = math.prod(map(len, axes.values()))
    errors.require(
        0 < size <= MAX_TRIALS, f"the grid of {method} has {size} points; use 1 to {MAX_TRIALS}"
    )
    points = [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]
    errors.require(
        num_trials or not ranges, "a search with a range draws from it; say how often in num_trials"
    )
    if not num_trials:
        return points
    random.Random(0).shuffle(points)
    if not ranges:
        return points[:num_trials]
    drawn = (
        points[number % size]
        | {key: draw(random.Random(f"{key} {number}").random()) for key, draw in ranges.items()}
        for number in range(num_trials)
    )
    return [dict(sorted(values.items())) for values in drawn]


def _as_text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip("[] ")


def _range(key: str, text: str, current: Any) -> Callable[[float], str]:
    """Returns the function that turns a share from 0 to 1 into a value of the range."""
    kind, *ends = _RANGE.findall(text)[0]
    fault = f"search.{key} is {text}; give a numeric key a lower and a higher end, above 0 for log"
    try:
        low, high = map(float, ends)
    except ValueError:
        raise errors.DrjaxError(fault) from None
    lowest = 0 if kind == "log" else -math.inf
    errors.require(type(current) in (int, float) and lowest < low < high < math.inf, fault)

    def draw(share: float) -> str:
        value = low * (high / low) ** share if kind == "log" else low + share * (high - low)
        return str(round(value)) if isinstance(current, int) else f"{value:.3g}"

    return draw
