"""Losses and scores by step."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib import ticker

from drjax.report import figures

History = Sequence[Mapping[str, float]]
Panels = Mapping[str, Mapping[str, str]]  # For each panel's title, its lines' labels by column
_OF_A_GRADER = {
    "Training loss": {
        "train/loss": "Total",
        "train/grade_loss": "Grade loss",
        "train/penalty": "Penalty",
    },
    "Source validation": {
        "validation/auc": "AUC",
        "validation/qwk": "QWK",
        "validation/accuracy": "Accuracy",
    },
}


def of_grader(history: History, kept_step: int | None = None) -> figures.Figure:
    caption = "Training loss and source validation scores by step."
    return draw("training", caption, history, _OF_A_GRADER, kept_step)


@figures.style()
def draw(
    name: str, caption: str, history: History, panels: Panels, kept_step: int | None = None
) -> figures.Figure:
    table = pd.DataFrame(history).set_index("step")
    shown = {title: lines for title, lines in panels.items() if set(lines) & set(table)}
    width = figures.PAGE if len(shown) > 1 else figures.COLUMN
    drawing, (row,) = figures.new(width, 2.3, 1, len(shown), sharex=kept_step is not None)
    for axes, (title, lines) in zip(row, shown.items(), strict=True):
        for column, label in lines.items():
            if column in table:
                points = table[column].dropna()
                axes.plot(points, marker="o" if len(points) < 20 else None, label=label)
        if kept_step is not None:
            axes.axvline(kept_step, color="0.5", linestyle=":", label="Last step kept")
        axes.set(title=title, xlabel="Step")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
        axes.legend()
    drawn = [column for lines in shown.values() for column in lines if column in table]
    return figures.Figure(name, caption, drawing, table[drawn].reset_index())
