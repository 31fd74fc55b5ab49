"""Finds a photograph's field of view, and makes it a square on black."""

import cv2
import numpy as np
from PIL import Image

_SEARCH_SIDE = 256


def side(image_size: int) -> int:
    """The stored side, which leaves random crops some detail to zoom into: 256 px for 224."""
    return round(image_size * 8 / 7)


def square(photograph: Image.Image, size: int) -> np.ndarray | None:
    """The field of view of an RGB photograph as uint8 [size, size, 3], or None if it is blank."""
    field_and_boxes = _find(photograph)
    if field_and_boxes is None:
        return None
    field, box, full_box = field_and_boxes
    width, height = box[2:] - box[:2]
    scale = size / max(width, height)
    shape = max(1, round(width * scale)), max(1, round(height * scale))
    pixels = photograph.resize(shape, Image.Resampling.BICUBIC, tuple(full_box))
    mask = Image.fromarray(field).resize(shape, Image.Resampling.BILINEAR, tuple(box))
    canvas = Image.new("RGB", (size, size))
    canvas.paste(pixels, ((size - shape[0]) // 2, (size - shape[1]) // 2), mask)
    return np.asarray(canvas)


def place(photograph: Image.Image) -> tuple[float, float, float]:
    """The left, top and side of the square that `square` takes. It may overhang the frame."""
    field_and_boxes = _find(photograph)
    box = field_and_boxes[2] if field_and_boxes else np.array([0, 0, *photograph.size])
    side = max(box[2:] - box[:2])
    left, top = (box[:2] + box[2:] - side) / 2
    return left, top, side


def _find(photograph: Image.Image) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """A small mask of the field of view, and its corners in that mask and in the photograph."""
    small = photograph.reduce(max(1, max(photograph.size) // _SEARCH_SIDE))
    field = _field_of_view(np.asarray(small))
    if field is None:
        return None
    left, top, width, height = cv2.boundingRect(field)
    box = np.array([left, top, left + width, top + height])
    return field, box, box * np.tile(photograph.size, 2) / np.tile(small.size, 2)


def _field_of_view(pixels: np.ndarray) -> np.ndarray | None:
    """A mask [H, W] that is 255 on the retina."""
    pixels = cv2.medianBlur(pixels, 5)
    if np.ptp(pixels.reshape(-1, 3), axis=0).max() < 4:
        return None
    # The median of the corners survives text burnt into one of them.
    rim = max(1, min(pixels.shape[:2]) // 40)
    ends = np.r_[:rim, -rim:0]
    background = np.median(pixels[np.ix_(ends, ends)], axis=(0, 1))
    is_white = background.min() > 200
    if not is_white and (background.max() > 40 or np.ptp(background) > 12):
        return np.full(pixels.shape[:2], 255, np.uint8)  # The retina fills the frame.

    difference = np.abs(pixels - background).max(-1)
    # A relative threshold keeps a dim retina whole and a bright one's glow out.
    threshold = max(3, 0.08 * np.percentile(difference, 90))
    lit = (difference > threshold).astype(np.uint8)
    # Opening removes text, and the notch by which cameras mark the orientation.
    width = min(lit.shape) // 16 | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    lit = np.asarray(cv2.morphologyEx(lit, cv2.MORPH_OPEN, disc))
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return None
    hull = cv2.convexHull(max(outlines, key=cv2.contourArea))
    field = np.zeros_like(lit)
    cv2.fillConvexPoly(field, hull, 255)
    if is_white:
        return np.asarray(cv2.erode(field, np.ones((3, 3), np.uint8)))
    # Where one side is in shadow, the circle around the lit part still takes it in.
    (x, y), radius = cv2.minEnclosingCircle(hull)
    cv2.circle(field, (round(x), round(y)), round(radius), 255, cv2.FILLED)
    return field
