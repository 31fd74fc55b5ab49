"""What an adapter learned and did to the photographs, as in the figures of the GUES supplement."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from drjax import records
from drjax.adapters import blend, gues
from drjax.models import imagenet
from drjax.report import curves, figures

_NUM_BINS = 64
_PANELS = {
    "Reconstruction loss, % above a flat output": {"excess": "Generator"},
    "Entropy of the grades": {"train/entropy": "Mean"},
    "Estimated prevalence": {
        f"train/prevalence_{grade}": name for grade, name in enumerate(records.GRADE_NAMES)
    },
}


def of_stream(
    history: curves.History, images: np.ndarray | None = None, overlays: np.ndarray | None = None
) -> list[figures.Figure]:
    """`overlays` are what was blended into the few `images`."""
    made = []
    if history:
        rows = [_with_excess(row) for row in history]
        made.append(curves.draw("stream", "The adapter, by batch.", rows, _panels(rows[-1])))
    if images is not None and overlays is not None:
        kinds = {
            "Photograph": images / 255,
            "Saliency": np.asarray(gues.saliency_maps(images / 255)).repeat(3, -1),
            "Perturbation": np.asarray(imagenet.normalize(jnp.asarray(overlays))).clip(0, 1),
            "Adapted": np.asarray(blend.mix(images, overlays)) / 255,
        }
        made += [_each_photograph(kinds), _spectra(kinds)]
    return made


def spectrum(images: np.ndarray) -> np.ndarray:
    """Returns the mean amplitude of grey images [B, S, S] by whole cycles per side."""
    side = images.shape[1]
    amplitudes = np.abs(np.fft.fft2(images)).mean(0) / side**2
    cycles = np.fft.fftfreq(side, 1 / side)
    rings = np.hypot(*np.meshgrid(cycles, cycles)).round().astype(int).ravel()
    return (np.bincount(rings, amplitudes.ravel()) / np.bincount(rings))[: side // 2]


def _panels(row: Mapping[str, float]) -> dict[str, dict[str, str]]:
    """Returns our panels or, for a user's adapter, one for each scalar that it reports."""
    if any(name in row for curves in _PANELS.values() for name in curves):
        return _PANELS
    return {name.removeprefix("train/"): {name: "Mean"} for name in row if name != "step"}


def _with_excess(row: Mapping[str, float]) -> Mapping[str, float]:
    if "train/constant" not in row:
        return row
    return {**row, "excess": 100 * (row["train/reconstruction"] / row["train/constant"] - 1)}


@figures.style()
def _each_photograph(kinds: Mapping[str, np.ndarray]) -> figures.Figure:
    count, tables = len(kinds["Photograph"]), []
    own_parts = kinds["Perturbation"] - kinds["Perturbation"].mean(0)
    reach = max(float(np.abs(own_parts).max()), 1e-9)
    *first, last = kinds.items()
    kinds = dict([*first, ("Its own part", 0.5 + own_parts / (2 * reach)), last])
    drawing, grid = figures.new(
        figures.PAGE,
        1.0 * count + 0.5,
        count,
        len(kinds) + 1,
        width_ratios=[1] * len(kinds) + [1.2],
    )
    for number, (*tiles, histogram) in enumerate(grid):
        for axes, (title, own) in zip(tiles, kinds.items(), strict=True):
            figures.show(axes, own[number].clip(0, 1), "" if number else title)
        for channel, (name, colour) in enumerate(figures.CHANNEL_COLOURS.items()):
            values = 255 * kinds["Perturbation"][number, ..., channel]
            counts, edges = np.histogram(values, _NUM_BINS, (-0.5, 255.5))
            shares = counts / counts.sum()
            histogram.stairs(shares, edges, color=colour, label=name)
            bins = {"intensity": (edges[1:] + edges[:-1]) / 2, "share": shares}
            tables.append(pd.DataFrame({"photograph": number + 1, "channel": name, **bins}))
        _log_scale(histogram, "Share of pixels")
    grid[0, -1].set_title("Perturbation")
    grid[0, -1].legend(handlelength=1, labelspacing=0.2)
    grid[-1, -1].set_xlabel("Intensity")
    caption = (
        "The stream's latest photographs, each with its perturbation and that one's colours. Its "
        "own part is what is left without the mean of these perturbations. That is stretched to "
        f"full contrast, from at most {255 * reach:.2g} of 255."
    )
    return figures.Figure("perturbations", caption, drawing, pd.concat(tables))


@figures.style()
def _spectra(kinds: Mapping[str, np.ndarray]) -> figures.Figure:
    titles = "Photograph", "Saliency", "Adapted"
    table = pd.DataFrame({title: spectrum(kinds[title].mean(-1)) for title in titles})
    drawing, ((axes,),) = figures.new(figures.COLUMN, 2.3)
    axes.plot(table, label=titles)
    axes.set_xlabel("Cycles per side")
    _log_scale(axes, "Amplitude")
    axes.legend()
    caption = "The mean amplitude spectra of those photographs."
    return figures.Figure("spectra", caption, drawing, table.reset_index(names="cycles"))


def _log_scale(axes: Any, label: str) -> None:
    axes.set(yscale="log", ylabel=label)
    axes.yaxis.set_major_formatter("{x:g}")  # The usual labels are formulas, which the style bans.
    axes.yaxis.set_minor_formatter("")
