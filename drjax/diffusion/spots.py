"""Puts a photograph's smallest lesions back into its variant, which keeps the photograph's grade.

The autoencoder fades microaneurysms, and they are all that tells a mild eye from a healthy one.
A spot is darker or brighter than its surroundings along every line through it. A vessel is not, but
its bends are. They are left out, as they would look like lesions where diffusion has moved it.
"""

import cv2
import numpy as np

_LINE_SHARE = 11 / 512  # Of the image's side. A spot is shorter than this in every direction.
_NUM_DIRECTIONS = 12
_VESSEL_CONTRAST = 8  # A line that is so much darker than the retina, in green, is a vessel.


def restore(variant: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Deepens the variant's spots to the parent's. All three images are uint8 [S, S, 3]."""
    dark = np.maximum(_depths(parent) - _depths(variant), 0) * ~_is_near_vessel(parent)
    bright = np.maximum(_depths(255 - parent) - _depths(255 - variant), 0)
    return np.clip(variant - dark + bright, 0, 255).astype(np.uint8)


def _depths(image: np.ndarray) -> np.ndarray:
    """Returns how far each pixel of a dark spot lies below its surroundings."""
    return _without_dark_spots(image).astype(np.int16) - image


def _without_dark_spots(image: np.ndarray) -> np.ndarray:
    closed = [cv2.morphologyEx(image, cv2.MORPH_CLOSE, line) for line in _lines(_radius(image))]
    return np.min(closed, 0)


def _is_near_vessel(image: np.ndarray) -> np.ndarray:
    """Returns a mask [S, S, 1]. A vessel is what is narrow and dark once the spots are gone."""
    radius = _radius(image)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    darkness = cv2.morphologyEx(_without_dark_spots(image[..., 1]), cv2.MORPH_BLACKHAT, disk)
    return cv2.dilate(darkness, np.ones((radius, radius), np.uint8))[..., None] >= _VESSEL_CONTRAST


def _radius(image: np.ndarray) -> int:
    return max(round(_LINE_SHARE * len(image)) // 2, 1)


def _lines(radius: int) -> list[np.ndarray]:
    lines = []
    for angle in np.linspace(0, np.pi, _NUM_DIRECTIONS, endpoint=False):
        along = np.linspace(-radius, radius, 4 * radius + 1)
        rows, columns = np.rint([along * np.sin(angle), along * np.cos(angle)]).astype(int)
        line = np.zeros((2 * radius + 1, 2 * radius + 1), np.uint8)
        line[radius + rows, radius + columns] = 1
        lines.append(line)
    return lines
