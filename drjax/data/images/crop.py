"""Finds a photograph's field of view, and makes it a square on black."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

_SEARCH_SIDE = 256


class Cropped(NamedTuple):
    pixels: np.ndarray  # uint8 [size, size, 3]
    field: np.ndarray  # bool [size, size]; true inside the field of view
    diameter: float  # In the photograph's own pixels


class _Lit(NamedTuple):
    mask: np.ndarray  # uint8; 1 where the picture differs from its background
    is_on_white: bool = False


class _Field(NamedTuple):
    mask: np.ndarray  # uint8 and small; 255 on the retina
    box: np.ndarray  # Its left, top, right and bottom in the mask
    full_box: np.ndarray  # The same in the photograph


def side(image_size: int) -> int:
    """Returns the stored side, which leaves random crops detail to zoom into: 256 px for 224."""
    return round(image_size * 8 / 7)


def square(photograph: Image.Image, size: int) -> np.ndarray | None:
    """Returns an RGB photograph's field of view as uint8 [size, size, 3], or None if blank."""
    cropped = Frame(photograph).square(size)
    return None if cropped is None else cropped.pixels


def place(photograph: Image.Image) -> tuple[float, float, float]:
    """Returns the left, top and side of what `square` takes, which may overhang the frame."""
    field = Frame(photograph).field
    box = field.full_box if field else np.array([0, 0, *photograph.size])
    side = max(box[2:] - box[:2])
    left, top = (box[:2] + box[2:] - side) / 2
    return left, top, side


class Frame:
    """An RGB photograph, with its field of view found once for all that is asked of it."""

    def __init__(self, photograph: Image.Image) -> None:
        small = photograph.reduce(max(1, max(photograph.size) // _SEARCH_SIDE))
        self.photograph, self._lit = photograph, _lit(np.asarray(small))
        self.field: _Field | None = None
        if self._lit and (mask := _field_of_view(self._lit)) is not None:
            left, top, width, height = cv2.boundingRect(mask)
            box = np.array([left, top, left + width, top + height])
            self.field = _Field(
                mask, box, box * np.tile(photograph.size, 2) / np.tile(small.size, 2)
            )

    def square(self, size: int) -> Cropped | None:
        """Returns the crop, or None if the photograph is blank."""
        if self.field is None:
            return None
        field, box, full_box = self.field
        shape, corner = _fitted(box, size)
        pixels = self.photograph.resize(shape, Image.Resampling.BICUBIC, tuple(full_box))
        mask = Image.fromarray(field).resize(shape, Image.Resampling.BILINEAR, tuple(box))
        canvas, inside = Image.new("RGB", (size, size)), Image.new("L", (size, size))
        canvas.paste(pixels, corner, mask)
        inside.paste(mask, corner)
        return Cropped(
            np.asarray(canvas), np.asarray(inside) == 255, max(full_box[2:] - full_box[:2])
        )

    def square_of(self, values: np.ndarray, size: int) -> np.ndarray:
        """Crops as `square` does a float32 image of any size that covers the whole frame."""
        assert self.field
        shape, corner = _fitted(self.field.box, size)
        box = self.field.full_box * np.tile(np.divide(values.shape[::-1], self.photograph.size), 2)
        box = np.minimum(box, np.tile(values.shape[::-1], 2))  # It may be rounded past the edge.
        canvas = Image.new("F", (size, size))
        canvas.paste(
            Image.fromarray(values).resize(shape, Image.Resampling.BICUBIC, tuple(box)), corner
        )
        return np.asarray(canvas)

    def has_several_fields(self) -> bool:
        """Returns whether the lit area is no single disc, but two alike with a neck between."""
        found = self._lit
        if found is None or found.mask.all() or not found.mask.any():
            return False
        lit = np.pad(found.mask, 1)
        outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(lit, outlines, -1, 1, cv2.FILLED)
        _, enclosing_radius = cv2.minEnclosingCircle(np.concatenate(outlines))
        room = cv2.distanceTransform(lit, cv2.DIST_L2, 5)
        _, radius, _, centre = cv2.minMaxLoc(room)
        elsewhere = cv2.circle(room.copy(), centre, round(1.6 * radius), 0, cv2.FILLED)
        _, other_radius, _, other_centre = cv2.minMaxLoc(elsewhere)
        x, y = np.linspace(centre, other_centre, 50).astype(int).T
        return bool(
            lit.sum() < 0.72 * np.pi * enclosing_radius**2
            and other_radius > 0.55 * radius
            and room[y, x].min() < 0.7 * other_radius
        )

    def roundness(self) -> float:
        """Returns the field's width over its height, had the frame not cut it, or 1 if unknown."""
        found = self._lit
        if found is None or not found.mask.any():
            return 1.0
        outlines, _ = cv2.findContours(found.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        points = max(outlines, key=cv2.contourArea)[:, 0].astype(float)
        # A frame cuts the disc along the sides of its box, so only the rest is an arc.
        is_arc = np.all((points > points.min(0) + 1) & (points < points.max(0) - 1), axis=1)
        if is_arc.mean() < 0.25:
            return 1.0
        x, y = (points[is_arc] - points.mean(0)).T
        terms = np.stack([x * x, y * y, x, y], 1)
        ellipse, *_ = np.linalg.lstsq(terms, np.ones(len(x)))
        across, down = ellipse[:2]
        is_ellipse = min(across, down) > 0 and np.std(terms @ ellipse) < 0.03
        return float(np.sqrt(down / across)) if is_ellipse else 1.0


def quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Returns `np.quantile` along the last axis, but sooner: sorting is vectorized."""
    ordered, place = np.sort(values), share * (values.shape[-1] - 1)
    below = ordered[..., math.floor(place)].astype(float)
    return below + (place % 1) * (ordered[..., math.ceil(place)] - below)


def _fitted(box: np.ndarray, size: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Returns the box's width and height once it fits a square, and its corner when centred."""
    scale = size / max(box[2:] - box[:2])
    width, height = (max(1, round(length * scale)) for length in box[2:] - box[:2])
    return (width, height), ((size - width) // 2, (size - height) // 2)


def _lit(pixels: np.ndarray) -> _Lit | None:
    pixels = cv2.medianBlur(pixels, 5)
    channels = np.array(cv2.split(pixels))  # NumPy is ten times as slow along a short last axis.
    if np.ptp(channels, axis=(1, 2)).max() < 4:
        return None
    # The median of the corners survives text burnt into one of them.
    rim = max(1, min(pixels.shape[:2]) // 40)
    ends = np.r_[:rim, -rim:0]
    background = np.median(pixels[np.ix_(ends, ends)], axis=(0, 1))
    is_white = background.min() > 200
    if not is_white and (background.max() > 40 or np.ptp(background) > 12):
        return _Lit(np.ones(pixels.shape[:2], np.uint8))  # The retina fills the frame.

    difference = np.abs(channels - background.astype(np.float32)[:, None, None]).max(0)
    # A relative threshold keeps a dim retina whole and a bright one's glow out.
    threshold = max(3, 0.08 * float(quantile(difference.ravel(), 0.9)))
    lit = (difference > threshold).astype(np.uint8)
    # Opening removes text, and the notch by which cameras mark the orientation.
    width = min(lit.shape) // 16 | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    return _Lit(np.asarray(cv2.morphologyEx(lit, cv2.MORPH_OPEN, disc)), is_white)


def _field_of_view(found: _Lit) -> np.ndarray | None:
    """Returns a mask [H, W] that is 255 on the retina."""
    lit, is_white = found
    if lit.all():
        return 255 * lit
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
