"""The figures that explain a grader. Names stay in the page, so that none passes through here."""

from collections.abc import Sequence

import numpy as np
from matplotlib import axes as plt_axes
from matplotlib import figure
from PIL import Image
from sklearn import decomposition, manifold, metrics

from drjax import records
from drjax.evaluation import bootstrap
from drjax.report import plots

GRADE_COLOURS = "#2b6cb0", "#38b2ac", "#e2b714", "#dd6b20", "#9b1c4b"
_DOMAIN_COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #444444 #8c6d31 #7b4fc9 #a6c84c"
_DARK = 12  # Outside the field of view, no channel is brighter.


def domain_colour(number: int) -> str:
    colours = _DOMAIN_COLOURS.split()
    return colours[number % len(colours)]


def roc(graded: bootstrap.Graded) -> str | None:
    """Draws each grade or worse against the milder ones, with the grader's own decision."""
    truth, grades, probabilities = graded.scored()
    assert probabilities is not None
    drawing, axes = _square()
    for grade in range(1, records.NUM_GRADES):
        is_worse, risk = truth >= grade, probabilities[:, grade:].sum(1)
        if is_worse.all() or not is_worse.any():
            continue
        false, true, _ = metrics.roc_curve(is_worse, risk)
        colour, width = GRADE_COLOURS[grade], 2.4 if grade == records.REFERABLE_GRADE else 1
        label = f"{grade} or more: {100 * metrics.auc(false, true):.1f}"
        axes.plot(false, true, label=label, color=colour, lw=width)
        flagged = grades >= grade
        axes.plot(flagged[~is_worse].mean(), flagged[is_worse].mean(), "o", color=colour)
    if not axes.lines:
        return None
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
    axes.legend(frameon=False, title="Grade: AUC", loc="lower right")
    return plots.to_url(drawing)


def embed(features: np.ndarray) -> np.ndarray:
    """Returns the t-SNE [N, 2] of the first principal components."""
    if not np.ptp(features, axis=0).any():
        return np.zeros((len(features), 2))
    reduced = decomposition.PCA(min(30, *features.shape), random_state=0).fit_transform(features)
    perplexity = min(30, (len(features) - 1) / 3)
    return manifold.TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(reduced)


def scatter(points: np.ndarray, colours: Sequence[str]) -> str:
    drawing, axes = _square()
    order = np.random.default_rng(0).permutation(len(points))  # So that no colour lies on top
    x, y = points[order].T
    axes.scatter(x, y, c=np.array(colours)[order], s=13, alpha=0.8, linewidths=0)
    axes.set_axis_off()
    return plots.to_url(drawing)


def intensities(crops: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the share [3, 256] of the field of view's pixels at each channel's intensities."""
    counts = np.zeros((3, 256), int)
    for crop in crops:
        pixels = crop[::2, ::2][crop[::2, ::2].max(-1) > _DARK]
        counts += [np.bincount(channel, minlength=256) for channel in pixels.T]
    return counts / np.maximum(counts.sum(1, keepdims=True), 1)


def histograms(domains: Sequence[np.ndarray]) -> dict[str, str]:
    """Draws one figure per channel, with a line for the `levels` of each domain."""
    pictures = {}
    for channel, title in enumerate(("Red", "Green", "Blue")):
        drawing = figure.Figure(figsize=(3.2, 2.3), layout="constrained")
        axes = drawing.subplots()
        for number, shares in enumerate(domains):
            binned = 100 * shares[channel].reshape(-1, 8).sum(1)
            axes.plot(np.arange(3.5, 256, 8), binned, color=domain_colour(number))
        axes.set(xlabel=f"{title} intensity", ylabel="% of pixels", xlim=(0, 255), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        pictures[title] = plots.to_url(drawing)
    return pictures


def beside(crop: np.ndarray, overlaid: np.ndarray) -> str:
    return plots.picture(Image.fromarray(np.hstack([crop, overlaid])).resize((448, 224)))


def _square() -> tuple[figure.Figure, plt_axes.Axes]:
    drawing = figure.Figure(figsize=(4.2, 3.9), layout="constrained")
    axes = drawing.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return drawing, axes
