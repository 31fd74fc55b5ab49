"""Shows on a photograph what a grader saw: its named lesions if it has them, or else a heat map."""

from collections.abc import Sequence

import matplotlib
import numpy as np

from drjax.graders import inspection, model
from drjax.screening import engine, lesion_overlays

_DARK = 12  # Outside the field of view, no channel is brighter.


def draw(
    grader: model.Grader, crops: Sequence[np.ndarray], of_referral: bool = False
) -> list[np.ndarray]:
    kinds, threshold = grader.spec.findings.lesions, grader.decision.lesion_level
    if not kinds:
        return list(map(heated, crops, inspection.heat_maps(grader, crops, of_referral)))
    return [
        lesion_overlays.outlined(crop, lesion_overlays.choose(found, threshold), kinds)
        for crop, found in zip(crops, grader.outputs(crops)[engine.LESIONS], strict=True)
    ]


def heated(crop: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Returns the photograph in grey, under its heat map."""
    strength = 0.7 * heat[..., None] * (crop.max(-1, keepdims=True) > _DARK)
    colours = 255 * matplotlib.colormaps["inferno"](0.25 + 0.75 * heat)[..., :3]
    return ((1 - strength) * crop.mean(-1, keepdims=True) + strength * colours).astype(np.uint8)
