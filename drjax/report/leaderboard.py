"""A sweep's scores: the text of each cell, and the whole as plain text and JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from drjax import records
from drjax.evaluation import comparison, metrics

RATES = comparison.REFERRAL
TITLES = {**metrics.TITLES, "mean": "Mean of accuracy and QWK", **RATES}

TIMES = "Milliseconds to adapt and grade a photograph: the median batch, as a mean over the runs"


class Entry(NamedTuple):
    mean: float | None  # Over seeds; None if the score is undefined
    deviation: float | None
    num_seeds: int
    difference: Mapping[str, float | None] | None = None  # From `bootstrap.interval`


class Line(NamedTuple):
    name: str  # For programs
    title: str
    entries: Sequence[Mapping[str, Entry]]  # For each column, by score; empty if it is missing
    is_measured: bool = True  # By this sweep, on its photographs


class Search(NamedTuple):
    caption: str
    chosen: Mapping[str, Sequence[str]]  # For each method, the values in each column


class Board(NamedTuple):
    columns: Sequence[str]
    lines: Sequence[Line]
    baseline: str
    num_seeds: int
    is_demo: bool
    overlaps: Sequence[str] = ()  # Statements of the published overlap of domains
    search: Search | None = None
    notes: Sequence[str] = ()  # On particular lines
    components: Mapping[str, Mapping[str, bool]] = {}  # Of an ablation's lines
    milliseconds: Mapping[str, float] = {}  # Of the adapters' lines

    @property
    def statements(self) -> list[str]:
        """What every table must say."""
        return [*self.notes, *self.overlaps]

    def title_of(self, name: str) -> str:
        return next(line.title for line in self.lines if line.name == name)


def score(board: Board, line: Line, column: int, key: str) -> str:
    entry = line.entries[column].get(key)
    if entry is None:
        return "missing" if line.is_measured else ""
    deviation = "" if entry.deviation is None else f" ± {metrics.percent(entry.deviation)}"
    is_partial = line.is_measured and entry.num_seeds < board.num_seeds
    count = f" ({entry.num_seeds} of {board.num_seeds} seeds)" if is_partial else ""
    return metrics.percent(entry.mean) + deviation + count


def difference(line: Line, column: int, key: str) -> str:
    entry = line.entries[column].get(key)
    ends = (entry and entry.difference) or {}
    numbers = [f"{100 * end:+.1f}" for end in ends.values() if end is not None]
    return "{} [{}, {}]".format(*numbers) if len(numbers) == 3 else "".join(numbers[:1])


def is_best(board: Board, line: Line, column: int, key: str) -> bool:
    """Returns whether it is the best measured line, as far as the printed figures tell.

    No rate is best by itself, as referring everyone has a perfect sensitivity.
    """
    means = {
        other.name: float(metrics.percent(entry.mean))
        for other in board.lines
        if other.is_measured
        and (entry := other.entries[column].get(key))
        and entry.mean is not None
    }
    return key not in RATES and len(means) > 1 and means.get(line.name) == max(means.values())


def caption_of_scores(board: Board, key: str) -> str:
    if key in RATES:
        return f"{_unit(board)}, at each grader's own threshold; an adapter's are its own answers"
    return f"{_unit(board)}; the best measured is in bold"


def caption_of_differences(board: Board) -> str:
    covered = "patients and seeds"
    if board.num_seeds == 1:
        covered = "patients. It does not cover the variation between seeds"
    return (
        f"points above {board.title_of(board.baseline)}, or for an adapter above its own grader, "
        f"with a paired 95% interval over {covered}"
    )


def _unit(board: Board) -> str:
    seeds = f"mean ± standard deviation over {board.num_seeds} seeds"
    return f"percent, {seeds if board.num_seeds > 1 else 'one seed'}"


def text(board: Board) -> str:
    """Returns the last column, which is the average if there are several."""
    cells = [[score(board, line, -1, key) for key in metrics.TITLES] for line in board.lines]
    table = pd.DataFrame(cells, [line.title for line in board.lines], list(metrics.TITLES.values()))
    title = f"{board.columns[-1]}: {_unit(board)}"
    lines = [title, table.to_string(), *board.statements]
    if board.search:
        lines.append(f"{board.search.caption}:")
        for method, values in board.search.chosen.items():
            for column, chosen in zip(board.columns, values, strict=True):
                if chosen:
                    lines.append(f"  {board.title_of(method)}, {column}: {chosen}")
    return "\n".join([*lines, records.DISCLAIMER])


def as_json(board: Board) -> dict[str, Any]:
    rows = {}
    for line in board.lines:
        rows[line.name] = [{key: own[key]._asdict() for key in own} for own in line.entries]
    return {
        "columns": board.columns,
        "baseline": board.baseline,
        "rows": rows,
        "titles": {line.name: line.title for line in board.lines},
        "notes": board.notes,
        "overlaps": board.overlaps,
        "milliseconds": board.milliseconds,
        "chosen": board.search.chosen if board.search else {},
    }
