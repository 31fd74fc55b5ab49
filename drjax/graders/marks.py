"""Shows on a photograph what a grader saw: its named lesions if it has them, or else a heat map."""

from collections.abc import Sequence

import cv2
import matplotlib
import numpy as np
from PIL import ImageColor
from scipy import special

from drjax import records
from drjax.graders import inspection, model

_COLOURS = {"MA": "#00e5ff", "HE": "#2962ff", "EX": "#00e676", "SE": "#ffffff"}
_DARK = 12  # Outside the field of view, no channel is brighter.


def draw(
    grader: model.Grader, crops: Sequence[np.ndarray], of_referral: bool = False
) -> list[np.ndarray]:
    kinds = grader.spec.findings.lesions
    if not kinds:
        return list(map(heated, crops, inspection.heat_maps(grader, crops, of_referral)))
    found, level = special.expit(grader.measure(crops).lesions), grader.decision.lesion_level
    return [outlined(crop, marked(x, level), kinds) for crop, x in zip(crops, found, strict=True)]


def marked(probabilities: np.ndarray, level: float) -> np.ndarray:
    """Of one eye. In a severe one most patches pass the level, which would hide the plain ones."""
    return probabilities > max(level, probabilities.max() / 2)


def legend(grader: model.Grader) -> dict[str, str]:
    """The colour of each lesion's name. It is empty for heat maps."""
    return {records.LESIONS[kind]: _COLOURS[kind] for kind in grader.spec.findings.lesions}


def outlined(crop: np.ndarray, cells: np.ndarray, kinds: Sequence[str]) -> np.ndarray:
    """Outlines the cells [H, W, kinds] that are set, each kind a little inside the one before."""
    picture = np.array(crop)
    for number, kind in enumerate(kinds):
        area = cv2.resize(
            cells[..., number].astype(np.uint8), crop.shape[:2], interpolation=cv2.INTER_NEAREST
        )
        inset = cv2.erode(area, np.ones((2 * number + 1,) * 2, np.uint8))
        outlines, _ = cv2.findContours(inset, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, ImageColor.getrgb(_COLOURS[kind]))
    return picture


def heated(crop: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The photograph in grey, under its heat map."""
    strength = 0.7 * heat[..., None] * (crop.max(-1, keepdims=True) > _DARK)
    colours = 255 * matplotlib.colormaps["inferno"](0.25 + 0.75 * heat)[..., :3]
    return ((1 - strength) * crop.mean(-1, keepdims=True) + strength * colours).astype(np.uint8)
