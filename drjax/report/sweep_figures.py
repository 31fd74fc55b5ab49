"""The figures that compare a sweep's rows."""

import re

import pandas as pd

from drjax.evaluation import metrics
from drjax.report import figures, leaderboard

_SCORES = "accuracy", "auc", "f1"


@figures.style()
def over_synthetic_images(board: leaderboard.Board) -> figures.Figure | None:
    """Draws figure 7 of the DG-ADR paper, if several of its rows have scores."""
    rows = [
        {"images": int(match[1]), "score": key, "mean": entry.mean, "deviation": entry.deviation}
        for line in board.lines
        if (match := re.fullmatch(r"synthetic_(\d+)", line.name))
        for key, entry in line.entries[-1].items()
        if key in _SCORES
    ]
    if len({row["images"] for row in rows}) < 2:
        return None
    table = pd.DataFrame(rows).astype({"mean": float, "deviation": float}).sort_values("images")
    drawing, (row,) = figures.new(figures.PAGE, 2.1, 1, len(_SCORES))
    for axes, key in zip(row, _SCORES, strict=True):
        own = table[table["score"] == key]
        axes.errorbar(own["images"], 100 * own["mean"], 100 * own["deviation"].fillna(0), fmt="o-")
        axes.set(xlabel="Synthetic images per domain", ylabel=f"{metrics.TITLES[key]}, %")
        axes.set_xticks(own["images"])
    caption = f"{board.columns[-1]}, by the number of synthetic images."
    if board.num_seeds > 1:
        caption += " A bar is the standard deviation over seeds."
    return figures.Figure("synthetic-images", caption, drawing, table)
