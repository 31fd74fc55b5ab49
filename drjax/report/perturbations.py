"""What an adapter learned and did to the photographs, as in the figures of the GUES supplement."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from matplotlib import figure

from drjax import records
from drjax.adapters import blend, gues
from drjax.models import imagenet
from drjax.report import contact_sheet, plots

_TILE = 224
_PANELS = {
    "Reconstruction loss, % above a flat output": {"excess": "Generator"},
    "Entropy of the grades": {"train/entropy": "Mean"},
    "Estimated prevalence": {
        f"train/prevalence_{grade}": name for grade, name in enumerate(records.GRADE_NAMES)
    },
}


def figures(
    history: Sequence[Mapping[str, float]],
    images: np.ndarray | None = None,
    overlays: np.ndarray | None = None,
) -> dict[str, str]:
    """Returns data URLs by heading. `overlays` are what was blended into the few `images`."""
    pictures = {}
    if history:
        rows = [_with_excess(row) for row in history]
        pictures["Over the stream"] = plots.panels(rows, _panels(rows[-1]))
    if images is not None and overlays is not None:
        kinds = {
            "Photograph": images / 255,
            "Saliency": np.asarray(gues.saliency_maps(images / 255)).repeat(3, -1),
            "Perturbation": np.asarray(imagenet.normalize(jnp.asarray(overlays))).clip(0, 1),
            "Adapted": np.asarray(blend.mix(images, overlays)) / 255,
        }
        strips = [
            {title: [((255 * own[row]).astype(np.uint8), "")] for title, own in kinds.items()}
            for row in range(len(images))
        ]
        sheet = contact_sheet.of_strips(strips, _TILE, len(kinds))
        pictures["The latest photographs"] = plots.picture(sheet)
        pictures["Their RGB statistics and amplitude spectra"] = _statistics(kinds)
    return pictures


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


def _statistics(kinds: Mapping[str, np.ndarray]) -> str:
    drawing = figure.Figure(figsize=(9, 5), layout="constrained")
    *histograms, spectra = drawing.subplots(2, 2).flat
    for axes, title in zip(histograms, ("Photograph", "Adapted", "Perturbation"), strict=True):
        for channel, colour in enumerate(("tab:red", "tab:green", "tab:blue")):
            counts, edges = np.histogram(255 * kinds[title][..., channel], 64, (-0.5, 255.5))
            axes.stairs(counts / counts.sum(), edges, color=colour)
        axes.set(title=title, xlabel="Intensity", ylabel="Share of pixels", yscale="log")
    for title in "Photograph", "Saliency", "Adapted":
        spectra.semilogy(spectrum(kinds[title].mean(-1)), label=title)
    spectra.set(title="Amplitude spectra", xlabel="Cycles per side", ylabel="Amplitude")
    spectra.legend(frameon=False, fontsize="small")
    for axes in drawing.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return plots.to_url(drawing)
