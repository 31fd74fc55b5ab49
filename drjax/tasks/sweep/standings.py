"""Averages a sweep's scores over targets and seeds, and pairs each row with its baseline."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from drjax.data import protocols
from drjax.evaluation import bootstrap
from drjax.report import leaderboard
from drjax.tasks.sweep import design

Samples = Mapping[str, np.ndarray]  # From `bootstrap.scores`
ENDS = "value", "low", "high"
_CONSTANT = "Commonest grade"
_Columns = list[Samples | None]  # None where a run is missing


class Score(NamedTuple):
    cell: design.Cell | design.OutsideCell
    num_photographs: int
    samples: Samples
    majority: Samples
    differences: Mapping[str, np.ndarray] = {}  # The `ENDS` in an adapter's own report


def board(
    cells: Sequence[design.Cell],
    scores: Sequence[Score],
    titles: Mapping[design.Row, str],
    is_demo: bool,
    baseline_name: str = "",
) -> leaderboard.Board:
    """`titles` has every row in order, with those that come from outside."""
    rows = list(titles)
    cases = list(dict.fromkeys(cell.case for cell in cells))
    seeds = list(dict.fromkeys(cell.seed for cell in cells))
    by_run: dict[tuple[design.Row, int], dict[tuple[protocols.Case, str], Samples]] = {
        (row, seed): {} for row in rows for seed in seeds
    }
    reported: dict[design.Row, list[Score]] = {row: [] for row in rows}
    for score in scores:
        cell = score.cell
        by_run[cell.row, cell.seed][cell.case, cell.target] = score.samples
        if len(seeds) == len(cell.case.targets) == 1:
            reported[cell.row].append(score)
    table = {row: [_columns(cases, by_run[row, seed]) for seed in seeds] for row in rows}

    trained = {row.method: row for row in rows if not row.adapter}
    baseline = trained.get(baseline_name or "erm", rows[0])
    lines = []
    for row in rows:
        against = trained[row.method] if row.adapter else baseline
        entries = _line(table[row], None if row == against else table[against])
        for score in reported[row]:  # One comparison has one interval, in the sweep and in its run.
            column = entries[cases.index(score.cell.case)]
            for key, ends in score.differences.items():
                known = [float(end) if np.isfinite(end) else None for end in ends]
                column[key] = column[key]._replace(difference=dict(zip(ENDS, known, strict=True)))
        if row.is_one_table:
            entries = [
                {key: entry._replace(deviation=None) for key, entry in column.items()}
                for column in entries
            ]
        lines.append(leaderboard.Line(row.name, titles[row], entries))
    majorities = {(own.cell.case, own.cell.target): own.majority for own in reversed(scores)}
    constant = _columns(cases, majorities)
    lines.append(leaderboard.Line(_CONSTANT, _CONSTANT, _line([constant], None), is_measured=False))
    columns = [case.title for case in cases]
    if len(cases) > 1:
        columns.append("Average")
    return leaderboard.Board(columns, lines, baseline.name, len(seeds), is_demo)


def _columns(
    cases: Sequence[protocols.Case], by_target: Mapping[tuple[protocols.Case, str], Samples]
) -> _Columns:
    means = [_mean([by_target.get((case, target)) for target in case.targets]) for case in cases]
    return [*means, _mean(means)] if len(cases) > 1 else means


def _mean(parts: _Columns) -> Samples | None:
    present = [part for part in parts if part]
    if len(present) < len(parts):
        return None
    return {key: np.mean([part[key] for part in present], 0) for key in leaderboard.TITLES}


def _line(
    of_row: list[_Columns], of_baseline: list[_Columns] | None
) -> list[dict[str, leaderboard.Entry]]:
    """Returns a row's entries from each seed's columns. A difference is over the shared seeds."""
    entries = []
    for column in range(len(of_row[0])):
        finished = [samples for seed in of_row if (samples := seed[column])]
        pairs = [(a[column], b[column]) for a, b in zip(of_row, of_baseline or [], strict=False)]
        entries.append(
            {
                key: _entry(
                    [samples[key][0] for samples in finished],
                    [a[key] - b[key] for a, b in pairs if a and b],
                    len(of_row),
                )
                for key in (leaderboard.TITLES if finished else ())
            }
        )
    return entries


def _entry(
    observed: list[float], differences: list[np.ndarray], num_seeds: int
) -> leaderboard.Entry:
    is_defined = np.isfinite(observed).all()
    return leaderboard.Entry(
        mean=float(np.mean(observed)) if is_defined else None,
        deviation=float(np.std(observed, ddof=1)) if is_defined and len(observed) > 1 else None,
        num_seeds=len(observed),
        difference=_difference(differences, num_seeds) if differences else None,
    )


def _difference(by_seed: list[np.ndarray], num_seeds: int) -> dict[str, float | None]:
    """An interval that is said to cover the seeds cannot rest on one."""
    if len(by_seed) == 1 < num_seeds:
        return bootstrap.interval(by_seed[0][:1])
    return bootstrap.interval(bootstrap.over_seeds(np.array(by_seed)))
