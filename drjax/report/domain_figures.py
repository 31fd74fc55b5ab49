"""How the domains differ, in a grader's features and in their colours.

These are figures 3, 4 and 8 of the DG-ADR paper, and figure 2 of the GUES supplement.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn import decomposition, manifold

from drjax import records
from drjax.report import figures

TSNE = "tsne"  # A sweep reads this figure's numbers from its runs.
_DARK = 12  # Outside the field of view, no channel is brighter.
_BIN = 8  # Intensities
_DISTANCES = "Distances between clusters mean little."


def embed(features: np.ndarray) -> np.ndarray:
    """Returns the t-SNE [N, 2] of the first principal components."""
    if not np.ptp(features, axis=0).any():
        return np.zeros((len(features), 2))
    reduced = decomposition.PCA(min(30, *features.shape), random_state=0).fit_transform(features)
    perplexity = min(30, (len(features) - 1) / 3)
    return manifold.TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(reduced)


@figures.style()
def tsne(points: pd.DataFrame) -> figures.Figure:
    """`points` has each photograph's `domain`, `grade`, `x` and `y`. A grade of -1 is unknown."""
    drawing, ((by_domain, by_grade),) = figures.new(figures.PAGE, 3.4, 1, 2)
    colours = _domain_colours(points)
    _scatter(by_domain, points, "domain", colours, "By domain")
    _legend(by_domain, colours)
    of_grades = dict(enumerate(figures.GRADE_COLOURS))
    _scatter(by_grade, points, "grade", {**of_grades, -1: "#cccccc"}, "By grade")
    _legend(by_grade, {_grade_title(grade): colour for grade, colour in of_grades.items()})
    caption = (
        "t-SNE of the backbone's features. A grader that generalizes mixes the domains and orders "
        f"the grades. {_DISTANCES}"
    )
    return figures.Figure(TSNE, caption, drawing, points)


@figures.style()
def tsne_by_grade(points: pd.DataFrame) -> figures.Figure:
    drawing, grid = figures.new(figures.PAGE, 4.6, 2, 3, sharex=True, sharey=True)
    colours = _domain_colours(points)
    for axes, (title, own) in zip(grid.flat, _by_grade(points).items(), strict=True):
        _scatter(axes, own, "domain", colours, title)
    _legend_below(drawing, colours)
    caption = "The same points, grade by grade. Domains that lie apart within a grade are shifted."
    return figures.Figure("tsne-by-grade", caption, drawing, points)


@figures.style()
def tsne_by_method(by_method: Mapping[str, pd.DataFrame], case: str) -> figures.Figure:
    """Each method has the numbers of its run's `tsne`."""
    points = pd.concat(by_method, names=["method"]).reset_index("method")
    size = figures.PAGE, 1.15 * len(by_method) + 0.5
    drawing, grid = figures.new(
        *size, len(by_method), records.NUM_GRADES + 1, sharex="row", sharey="row"
    )
    colours = _domain_colours(points)
    for number, (row, (method, own)) in enumerate(zip(grid, by_method.items(), strict=True)):
        for axes, (title, part) in zip(row, _by_grade(own).items(), strict=True):
            _scatter(axes, part, "domain", colours, "" if number else title, area=3)
        row[0].set_ylabel(method.replace(" (", "\n("))
    _legend_below(drawing, colours)
    caption = f"t-SNE of each method's features, in its run for {case}. {_DISTANCES}"
    return figures.Figure("tsne-by-method", caption, drawing, points)


@figures.style()
def divergences(values: np.ndarray, domains: Sequence[str]) -> figures.Figure:
    drawing, ((axes,),) = figures.new(figures.COLUMN, 2.9)
    edges = np.arange(len(domains) + 1) - 0.5
    mesh = axes.pcolormesh(edges, edges, values, cmap="viridis", vmin=0)
    for (row, column), value in np.ndenumerate(values):
        ink = "black" if value > 0.6 * values.max() else "white"
        text = f"{value:.{int(value < 10)}f}"
        axes.text(column, row, text, color=ink, ha="center", va="center", size=7)
    axes.set_xticks(range(len(domains)), domains, rotation=35, ha="right")
    axes.set_yticks(range(len(domains)), domains)
    axes.invert_yaxis()
    drawing.colorbar(mesh, label="KL(row ‖ column), nats")
    caption = (
        "KL divergences between Gaussians fitted to the features' first principal components. A "
        "different mix of grades raises them too, and sampling alone adds up to about 0.6."
    )
    numbers = pd.DataFrame(values, domains, domains).stack()
    numbers = numbers.rename_axis(["row", "column"]).reset_index(name="nats")
    return figures.Figure("divergence", caption, drawing, numbers)


def histograms(crops: Sequence[np.ndarray]) -> pd.DataFrame:
    """Returns the percent of the field of view's pixels in each bin, with a column per channel."""
    counts = np.zeros((3, 256 // _BIN), int)
    for crop in crops:
        pixels = crop[::2, ::2][crop[::2, ::2].max(-1) > _DARK]
        counts += [np.bincount(channel // _BIN, minlength=len(counts[0])) for channel in pixels.T]
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    middles = pd.Index(np.arange((_BIN - 1) / 2, 256, _BIN), name="intensity")
    return pd.DataFrame(shares.T, middles, list(figures.CHANNEL_COLOURS))


@figures.style()
def colours_by_grade(sample: pd.DataFrame, crops: Sequence[np.ndarray]) -> figures.Figure:
    """`sample` has each crop's `domain` and `grade`."""
    colours, parts = _domain_colours(sample), _by_grade(sample.reset_index(drop=True))
    drawing, grid = figures.new(figures.PAGE, 3.9, 3, len(parts), sharex=True, sharey="row")
    tables = []
    for column, (title, own) in zip(grid.T, parts.items(), strict=True):
        column[0].set_title(title)
        for domain, rows in own.groupby("domain"):
            shares = histograms([crops[row] for row in rows.index])
            for axes, channel in zip(column, shares, strict=True):
                axes.plot(shares[channel], color=colours[domain], lw=0.9)
            tables.append(shares.reset_index().assign(grade=title, domain=domain, count=len(rows)))
    for axes, channel in zip(grid[:, 0], figures.CHANNEL_COLOURS, strict=True):
        axes.set(ylabel=f"{channel}, % of pixels", xticks=[0, 100, 200], ylim=(0, None))
    for axes in grid[-1]:
        axes.set_xlabel("Intensity")
    _legend_below(drawing, colours)
    caption = "The colours inside the field of view, for each grade and domain."
    return figures.Figure("rgb-by-grade", caption, drawing, pd.concat(tables))


def _grade_title(grade: int) -> str:
    return f"{grade} {records.GRADE_NAMES[grade]}"


def _by_grade(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    grades = range(records.NUM_GRADES)
    return {**{_grade_title(n): table[table["grade"] == n] for n in grades}, "All grades": table}


def _domain_colours(table: pd.DataFrame) -> dict[Any, str]:
    return {name: figures.colour(n) for n, name in enumerate(sorted(set(table["domain"])))}


def _scatter(
    axes: Any, points: pd.DataFrame, by: str, colours: dict[Any, str], title: str, area: int = 8
) -> None:
    mixed = points.sample(frac=1, random_state=0)  # So that no colour lies on top
    axes.scatter(mixed["x"], mixed["y"], area, list(mixed[by].map(colours)) or None, linewidths=0)
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="0.8")


def _dots(axes: Any, colours: Mapping[str, str]) -> list[Any]:
    return [axes.plot([], [], "o", color=colour, ms=4)[0] for colour in colours.values()]


def _legend(axes: Any, colours: Mapping[str, str]) -> None:
    """It gets a strip of its own under the points."""
    low, high = axes.get_ylim()
    axes.set_ylim(low - 0.07 * np.ceil(len(colours) / 3) * (high - low), high)
    options = {"ncols": 3, "columnspacing": 0.8, "handletextpad": 0}
    axes.legend(_dots(axes, colours), list(colours), loc="lower center", **options)


def _legend_below(drawing: Any, colours: Mapping[str, str]) -> None:
    dots = _dots(drawing.axes[0], colours)
    drawing.legend(dots, list(colours), loc="outside lower center", ncols=min(len(colours), 5))
