"""Which patches of a photograph are shown as lesions, and their outlines."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ImageColor

from drjax import records

_COLOURS = {"MA": "#00e5ff", "HE": "#2962ff", "EX": "#00e676", "SE": "#ffffff"}


def choose(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Turns one eye's probabilities [H, W, kinds] into uint8 [H, W], with a bit for each kind.

    In a severe eye most patches pass the threshold, which would hide the plain ones.
    """
    is_lesion = probabilities > max(threshold, probabilities.max() / 2)
    return np.packbits(is_lesion, -1, bitorder="little")[..., 0]


def legend(kinds: Sequence[str]) -> dict[str, str]:
    """Returns the colour of each lesion's name."""
    return {records.LESIONS[kind]: _COLOURS[kind] for kind in kinds}


def outlined(crop: np.ndarray, overlay: np.ndarray, kinds: Sequence[str]) -> np.ndarray:
    """Outlines the overlay's patches, each kind a little inside the one before."""
    picture = np.array(crop)
    for number, kind in enumerate(kinds):
        area = cv2.resize(overlay >> number & 1, crop.shape[:2], interpolation=cv2.INTER_NEAREST)
        inset = cv2.erode(area, np.ones((2 * number + 1,) * 2, np.uint8))
        outlines, _ = cv2.findContours(inset, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, ImageColor.getrgb(_COLOURS[kind]))
    return picture
