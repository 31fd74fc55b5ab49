"""Draws a sweep's figures from its finished runs."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from drjax.report import curves, domain_figures, figures, leaderboard, page, sweep_figures
from drjax.runtime import run_folder
from drjax.tasks import workdir
from drjax.tasks.sweep import design


def save(
    board: leaderboard.Board, graders: Sequence[design.Cell], folder: Path
) -> tuple[dict[str, page.Shown], list[page.Shown]]:
    """Returns the curves of each row's first run, and the figures that compare the rows."""
    first = {cell.row.name: cell for cell in reversed(graders)}
    shown = figures.save((_curves(cell) for cell in first.values()), folder)
    compared = _features(board, graders), sweep_figures.over_synthetic_images(board)
    return dict(zip(first, shown, strict=True)), figures.save(filter(None, compared), folder)


def _curves(cell: design.Cell) -> figures.Figure:
    figure = curves.of_grader(workdir.read_history(cell.run.folder))
    caption = f"{cell.case.title}, seed {cell.seed}. {figure.caption}"
    return figure._replace(name=f"training-{cell.row.name}", caption=caption)


def _features(board: leaderboard.Board, graders: Sequence[design.Cell]) -> figures.Figure | None:
    """Compares the runs of the first target and seed, as far as they have drawn their t-SNE."""
    by_method = {}
    for cell in graders:
        path = cell.run.folder / run_folder.FIGURES / f"{domain_figures.TSNE}.csv"
        if (cell.case, cell.seed) == (graders[0].case, graders[0].seed) and path.exists():
            points = pd.read_csv(path, dtype={"domain": str}, keep_default_na=False)
            by_method[board.title_of(cell.row.name)] = points
    if len(by_method) < 2:
        return None
    return domain_figures.tsne_by_method(by_method, graders[0].case.title)
