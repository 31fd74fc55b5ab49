"""A sweep's `report.html`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from drjax import records
from drjax.evaluation import metrics
from drjax.report import leaderboard, page


def render(
    title: str,
    board: leaderboard.Board,
    results: pd.DataFrame,
    curves: Mapping[str, tuple[str, int, str]],
    settings: Mapping[str, Any],
) -> str:
    """`results` is as in results.csv. `curves` has a case, a seed and a figure for each method."""
    runs = results.astype(object).where(results.notna(), None)
    return page.template("sweep.html").render(
        title=title,
        warning=board.is_demo and records.DEMO,
        board=board,
        leaderboard=leaderboard,
        headline=metrics.TITLES | leaderboard.RATES,
        bars={key: _bars(board, key) for key in leaderboard.TITLES},
        runs={row: part.to_dict("records") for row, part in runs.groupby("row", sort=False)},
        missing=runs[runs["status"] != records.OK].to_dict("records"),
        curves=curves,
        settings=settings,
    )


def _bars(board: leaderboard.Board, key: str) -> dict[str, dict[str, float]]:
    """Returns the last column's intervals by line, in percent of a width whose middle is zero."""
    entries = {line.name: line.entries[-1].get(key) for line in board.lines}
    intervals = {
        name: {end: value for end, value in entry.difference.items() if value is not None}
        for name, entry in entries.items()
        if entry and entry.difference and None not in entry.difference.values()
    }
    reach = max((abs(end) for ends in intervals.values() for end in ends.values()), default=0) or 1
    return {
        name: {end: round(50 + 47 * value / reach, 1) for end, value in ends.items()}
        for name, ends in intervals.items()
    }
