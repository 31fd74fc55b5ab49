"""Figures, as data URLs that a page can hold."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd
from PIL import Image

if TYPE_CHECKING:
    from matplotlib import figure

_PANELS = {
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


def curves(history: Sequence[Mapping[str, float]], kept_step: int | None = None) -> str:
    """Losses and validation scores by step, with any step whose weights were kept."""
    return panels(history, _PANELS, kept_step)


def panels(
    history: Sequence[Mapping[str, float]],
    wanted: Mapping[str, Mapping[str, str]],
    kept_step: int | None = None,
) -> str:
    """`wanted` has, for each panel's title, the labels of its lines by column."""
    from matplotlib import figure, ticker  # The worklist has no plot, and need not wait for it.

    table = pd.DataFrame(history).set_index("step")
    shown = {title: lines for title, lines in wanted.items() if set(lines) & set(table)}
    drawing = figure.Figure(figsize=(9, 3), layout="constrained")
    row = drawing.subplots(1, len(shown), squeeze=False, sharex=kept_step is not None)[0]
    for axes, (title, lines) in zip(row, shown.items(), strict=True):
        for column, label in lines.items():
            if column in table:
                points = table[column].dropna()
                axes.plot(points, marker="o" if len(points) < 20 else None, ms=4, label=label)
        if kept_step is not None:
            axes.axvline(kept_step, color="0.5", linestyle=":", label="Last step kept")
        axes.set(title=title, xlabel="Step")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
    return to_url(drawing)


def to_url(drawing: "figure.Figure") -> str:
    buffer = io.BytesIO()
    drawing.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def picture(image: Image.Image, quality: int = 88) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
