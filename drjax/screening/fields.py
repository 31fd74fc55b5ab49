"""Which part of the retina a crop shows, from where its optic disc lies. It needs no model.

The disc is the bright spot from which the vessels fan out. The fovea lies two and a half disc
diameters from it, on the side round which they curve. Places and lengths are in radii of the
field, from its centre; a disc's diameter is about a quarter of one.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

MACULA, DISC, OTHER = "macula", "disc", "other"
_SIDE = 64  # Of the maps. The widths of blurs are in its pixels.
_FOVEA_ACROSS, _FOVEA_DOWN, _FOVEA_WITHIN = 0.68, 0.06, 0.25  # From the disc

_LEAST_STRENGTH = 0.12  # Under one in a hundred macular fields of IDRiD has a weaker disc.
_LEAST_ACROSS = 0.31  # DeepDRiD's disc-centred fields end here, and its macular ones begin.
_MOST_UP_OR_DOWN = 0.45  # Of the disc. Beyond it, the fovea is within two diameters of the edge.
_MOST_SPREAD, _LEAST_PIT = 0.25, 0.1  # Vessels that spread, and no dark spot, mean the nasal side.
# A widefield picture has the disc near its centre, and a third of the usual size.
_WIDE_WITHIN = 0.45
_TINY = (0.14, 1.1), (0.06, 2)  # Its contrast at that size, and that over the one at the usual size
_LASER_GREEN, _LASER_BLUE = 0.8, 0.2  # Over red, and over green. Two lasers give no blue.


class View(NamedTuple):
    field: str = OTHER
    macular_light: float = 1  # In a macular field, the darkest level near the fovea over the usual
    is_wide: bool = False
    disc_side: int = 0  # In a macular field, -1 if the disc is on the left and 1 if on the right


class _Maps(NamedTuple):
    """Each is float32 [_SIDE, _SIDE]. Levels are logarithms, so that exposure does not count."""

    inside: np.ndarray  # 1 in the field of view, and else 0
    light: np.ndarray
    green: np.ndarray
    cos: np.ndarray  # The vessels' strength, times the cosine of twice their direction
    sin: np.ndarray

    def mean(self, values: np.ndarray, sigma: float) -> np.ndarray:
        return _local_mean(values, self.inside, sigma)


def find(pixels: np.ndarray, field: np.ndarray) -> View:
    """For a crop of 256 px and its field of view."""
    maps = _maps(pixels, field)
    if maps is None:
        return View()
    x, y, strength = _disc(maps)
    red, green, blue = np.median(pixels[::4, ::4][field[::4, ::4]], 0)
    if green > _LASER_GREEN * red and blue < _LASER_BLUE * green:
        return View(is_wide=True)
    if strength < _LEAST_STRENGTH:
        return View()
    if np.hypot(x, y) < _WIDE_WITHIN and _is_tiny(pixels, x, y):
        return View(is_wide=True)
    if abs(y) > _MOST_UP_OR_DOWN:
        return View()
    return View(DISC) if abs(x) < _LEAST_ACROSS else _towards_the_centre(maps, x, y)


def _maps(pixels: np.ndarray, field: np.ndarray) -> _Maps | None:
    """Vessels are found at twice the maps' size."""
    levels = _halved(pixels).astype(np.float32)
    inside = _eroded(_halved(field.astype(np.float32)) > 0.99, 3)
    coarse_inside = (_halved(inside) > 0.9).astype(np.float32)
    if not coarse_inside.any():
        return None

    def logarithm(values: np.ndarray) -> np.ndarray:
        """Carried on past the edge, which would otherwise pass for a vessel."""
        values = np.log(values + 10)
        return np.where(inside > 0, values, _local_mean(values, inside, 3))

    green, light = logarithm(levels[..., 1]), logarithm((levels[..., 0] + levels[..., 1]) / 2)
    cos, sin = _vessels(green, _eroded(inside, 5))
    strength = np.hypot(cos, sin)
    scale = float(np.percentile(strength[coarse_inside > 0], 95)) + 0.35 * strength + 1e-6
    light, green = (_without_vessels(_halved(x)) for x in (light, green))
    return _Maps(coarse_inside, light, green, cos / scale, sin / scale)


def _vessels(green: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    round_brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    thin_and_dark = _blur(cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, round_brush), 0.8)
    xx, yy = (cv2.Sobel(thin_and_dark, -1, dx, 2 - dx, ksize=1) for dx in (2, 0))
    xy = cv2.Sobel(thin_and_dark, -1, 1, 1, scale=1 / 4)
    on_a_ridge = (xx + yy < 0) * inside
    return _blur(_halved((xx - yy) * on_a_ridge), 0.7), _blur(_halved(2 * xy * on_a_ridge), 0.7)


def _disc(maps: _Maps) -> tuple[float, float, float]:
    """Its place and strength. Exudates and reflections are bright too, but draw no vessels."""

    def gather(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return cv2.filter2D(values, -1, kernel, borderType=cv2.BORDER_CONSTANT)

    weights, cos, sin = _rays()
    seen = np.maximum(gather(maps.inside, weights), 0.2)
    converging = (gather(maps.cos, cos) + gather(maps.sin, sin)) / np.sqrt(seen)
    upright = maps.mean(np.maximum(-maps.cos, 0), 2.5)
    bright = maps.mean(maps.light, 2) - maps.mean(maps.light, 6)
    vessels = 3 * np.maximum(converging, 0) + 0.6 * upright
    strength = np.sqrt(np.maximum(bright + 0.015, 0)) * vessels * maps.inside
    row, column = np.unravel_index(strength.argmax(), strength.shape)
    return float(_place(column)), float(_place(row)), float(strength[row, column])


def _towards_the_centre(maps: _Maps, x: float, y: float) -> View:
    """What lies between a disc at one side and the other side: the macula, or the nasal retina."""
    rows, columns = _place(np.mgrid[:_SIDE, :_SIDE])
    onwards = -np.sign(x)
    across, down, inside = (columns - x) * onwards, rows - y, maps.inside > 0
    near = inside & (np.hypot(across - _FOVEA_ACROSS, down - _FOVEA_DOWN) < _FOVEA_WITHIN)
    arcades = inside & (abs(across - 0.75) < 0.35) & (abs(down) > 0.1) & (abs(down) < 0.65)
    if not near.any():
        return View()
    outwards = (maps.sin * np.sign(down) * onwards)[arcades].sum()
    spread = outwards / (np.hypot(maps.cos, maps.sin)[arcades].sum() + 1e-6)
    pit = (maps.mean(maps.green, 5) - maps.mean(maps.green, 1.5))[near].max()
    if spread > _MOST_SPREAD and pit < _LEAST_PIT:
        return View()
    levels = np.exp(maps.mean(maps.light, 2.5)) - 10
    macular_light = levels[near].min() / max(np.percentile(levels[inside], 60), 1)
    return View(MACULA, float(macular_light), disc_side=int(np.sign(x)))


def _is_tiny(pixels: np.ndarray, x: float, y: float) -> bool:
    """Whether the bright spot there stands out more at a third of a disc's size than at its own."""
    centre = [float((place + 1) * len(pixels) / 2) for place in (x, y)]
    around = cv2.getRectSubPix(pixels, (96, 96), centre)[..., :2].mean(-1, dtype=np.float32)
    light = _without_vessels(np.log(around + 10))
    small, usual = ((_blur(light, s) - _blur(light, 1.6 * s))[36:60, 36:60].max() for s in (3, 8))
    return any(small > max(contrast, ratio * usual) for contrast, ratio in _TINY)


@functools.cache
def _rays() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A ring of weights, heavier above and below; and those for vessels that point inwards."""
    y, x = np.mgrid[-24:25, -24:25].astype(np.float32)
    distance, angle = np.hypot(x, y), np.arctan2(y, x)
    ring = np.exp(-((distance / 14) ** 2)) * (1 - np.exp(-((distance / 3) ** 2)))
    weights = ring * (0.4 + np.sin(angle) ** 2)
    weights /= weights.sum()
    return weights, weights * np.cos(2 * angle), weights * np.sin(2 * angle)


def _place(index: np.ndarray | np.integer) -> np.ndarray:
    return (index + 0.5) * 2 / _SIDE - 1


def _local_mean(values: np.ndarray, inside: np.ndarray, sigma: float) -> np.ndarray:
    return _blur(values * inside, sigma) / np.maximum(_blur(inside, sigma), 1e-3)


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _halved(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _eroded(mask: np.ndarray, width: int) -> np.ndarray:
    brush = np.ones((width, width), np.uint8)
    return cv2.erode(mask.astype(np.uint8), brush, borderValue=0).astype(np.float32)


def _without_vessels(levels: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(levels, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
