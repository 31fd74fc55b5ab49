"""The figures of a grader at one target: its ROC curves, and what it saw in single cases."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn import metrics

from drjax import records
from drjax.evaluation import bootstrap
from drjax.report import figures

_CASES_IN_A_ROW = 3
_GRAD_CAM = (
    "Grad-CAM lights up the places that speak for the predicted grade rather than grade 0, or for "
    "grade 0 rather than the others. It is coarse, each map is scaled to its own maximum, and it "
    "is no outline of lesions."
)


@figures.style()
def roc(target: str, graded: bootstrap.Graded) -> figures.Figure | None:
    """Draws each grade or worse against the milder ones, with the grader's own decision."""
    truth, grades, probabilities = graded.scored()
    assert probabilities is not None
    drawing, ((axes,),) = figures.new(figures.COLUMN, 3.1)
    curves = []
    for grade in range(1, records.NUM_GRADES):
        is_worse, risk = truth >= grade, probabilities[:, grade:].sum(1)
        if is_worse.all() or not is_worse.any():
            continue
        false, true, _ = metrics.roc_curve(is_worse, risk)
        colour = figures.GRADE_COLOURS[grade]
        label = f"{grade} or more: {100 * metrics.auc(false, true):.1f}"
        width = 2.2 if grade == records.REFERABLE_GRADE else 1
        axes.plot(false, true, label=label, color=colour, lw=width)
        flagged = grades >= grade
        axes.plot(flagged[~is_worse].mean(), flagged[is_worse].mean(), "o", color=colour, ms=5)
        points = {"from_grade": grade, "specificity": 1 - false, "sensitivity": true}
        curves.append(pd.DataFrame(points))
    if not curves:
        return None
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
    axes.legend(title="Grade: AUC", loc="lower right")
    caption = (
        "ROC of each grade or worse. The bold curve is referral, and a dot marks the predicted "
        "grades."
    )
    return figures.Figure(f"roc-{target}", caption, drawing, pd.concat(curves))


@figures.style()
def cases(
    name: str,
    table: pd.DataFrame,
    crops: Sequence[np.ndarray],
    explanations: Sequence[np.ndarray],
    lesion_colours: Mapping[str, str],
) -> figures.Figure:
    """`table` has each crop's `image`, `label`, `grade` and `confidence`."""
    tiles = [
        (np.hstack(pair), f"Label {row.label}, graded {row.grade} at {row.confidence:.0%}")
        for row, *pair in zip(table.itertuples(), crops, explanations, strict=True)
    ]
    starts = range(0, len(tiles), _CASES_IN_A_ROW)
    width = figures.PAGE * min(len(tiles) / _CASES_IN_A_ROW, 1)
    drawing = figures.photographs([tiles[at : at + _CASES_IN_A_ROW] for at in starts], width)
    meaning = _GRAD_CAM
    if lesion_colours:
        meaning = "An outline marks a patch in which the model sees a lesion, and is no evidence."
        axes = drawing.axes[0]
        handles = [axes.plot([], [], color=colour)[0] for colour in lesion_colours.values()]
        drawing.legend(handles, list(lesion_colours), loc="outside lower center", ncols=4)
    caption = (
        f"Cases are drawn at random within each label. {meaning} Row by row, they are "
        f"{', '.join(table['image'])}."
    )
    return figures.Figure(name, caption, drawing, table)
