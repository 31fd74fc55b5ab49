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
_RADIUS = 32  # The field's radius in the maps. The widths of blurs are in their pixels too.
_FOVEA_ACROSS, _FOVEA_DOWN, _FOVEA_WITHIN = 0.68, 0.06, 0.25  # From the disc

_MIN_STRENGTH = 0.12  # Under one in a hundred macular fields of IDRiD has a weaker disc.
_MIN_ACROSS = 0.31  # DeepDRiD's disc-centred fields end here, and its macular ones begin.
_MAX_UP_OR_DOWN = 0.45  # With the disc beyond it, the fovea is within two diameters of the edge.
_MAX_SPREAD, _MIN_PIT = 0.25, 0.1  # Vessels that spread, and no dark spot, mean the nasal side.

_MIDDLE = np.s_[56:200, 56:200]  # The part of a crop in which a widefield picture has its disc
_MIN_ENLARGED_STRENGTH, _MAX_ENLARGED_ACROSS = 0.14, 0.95
_STANDARD_ACROSS = 0.53  # A disc that is found so far out rules a widefield picture out.
_DOUBTFUL_ACROSS, _MIN_DOUBTFUL_GAIN = 0.41, 0.33  # One this far out needs stronger evidence.


class View(NamedTuple):
    """The last three fields are measured only in a macular field."""

    field: str = OTHER
    widefield_score: float = 0  # It is about 1.2 where the disc has half the usual size.
    macular_light: float = 1  # The least light near the fovea, over the field's usual light
    macular_red: float = 1  # The same for the retina's red, which a grey shadow takes away too
    disc_side: int = 0  # It is -1 if the disc is on the left, and 1 if it is on the right.


class _Disc(NamedTuple):
    x: float
    y: float
    strength: float


class _Maps(NamedTuple):
    """Square float32 arrays. Intensities are logarithms, so that exposure does not count."""

    inside: np.ndarray  # 1 in the field of view, and else 0
    light: np.ndarray
    red: np.ndarray
    green: np.ndarray
    cos: np.ndarray  # The vessels' strength, times the cosine of twice their direction
    sin: np.ndarray

    def mean(self, values: np.ndarray, sigma: float) -> np.ndarray:
        return local_mean(values, self.inside, sigma)

    def places(self) -> np.ndarray:
        """Returns the y and the x of each pixel."""
        return (np.indices(self.inside.shape) + 0.5 - len(self.inside) / 2) / _RADIUS


def find(pixels: np.ndarray, field: np.ndarray) -> View:
    """Returns the view of a crop of 256 px, whose field of view is `field`."""
    maps = _maps(_halved(pixels), _halved(field.astype(np.float32)) > 0.99)
    if maps is None:
        return View()
    disc = _disc(maps)
    if disc.strength < _MIN_STRENGTH or abs(disc.y) > _MAX_UP_OR_DOWN:
        view = View(OTHER)
    elif abs(disc.x) < _MIN_ACROSS:
        view = View(DISC)
    else:
        view = _towards_the_centre(maps, disc)
    return view._replace(widefield_score=_widefield_score(pixels, field, disc))


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(np.asarray(values, np.float32), (0, 0), sigma)


def local_mean(values: np.ndarray, inside: np.ndarray, sigma: float) -> np.ndarray:
    """Returns a blur of the retina alone, so that the black around it leaves no trace."""
    return blur(values * inside, sigma) / np.maximum(blur(inside, sigma), 1e-3)


def second_derivatives(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the derivatives xx, xy and yy."""
    xx, yy = (cv2.Sobel(values, -1, dx, 2 - dx, ksize=1) for dx in (2, 0))
    return xx, cv2.Sobel(values, -1, 1, 1, scale=1 / 4), yy


def eroded(mask: np.ndarray, width: int) -> np.ndarray:
    brush = np.ones((width, width), np.uint8)
    return cv2.erode(mask.astype(np.uint8), brush, borderValue=0).astype(np.float32)


def _maps(pixels: np.ndarray, field: np.ndarray) -> _Maps | None:
    """The maps have half the size of `pixels`, in which the vessels are found."""
    inside = eroded(field, 3)
    coarse_inside = (_halved(inside) > 0.9).astype(np.float32)
    if not coarse_inside.any():
        return None

    def logarithm(values: np.ndarray) -> np.ndarray:
        """The values are carried on past the edge, which would otherwise pass for a vessel."""
        values = np.log(values + 10)
        return np.where(inside > 0, values, local_mean(values, inside, 3))

    red, green, _ = cv2.split(pixels.astype(np.float32))
    log_green = logarithm(green)
    cos, sin = _vessels(log_green, eroded(inside, 5))
    strength = np.hypot(cos, sin)
    scale = float(np.percentile(strength[coarse_inside > 0], 95)) + 0.35 * strength + 1e-6
    return _Maps(
        inside=coarse_inside,
        light=_without_vessels(_halved(logarithm((red + green) / 2))),
        red=np.log(_halved(red) + 10),
        green=_without_vessels(_halved(log_green)),
        cos=cos / scale,
        sin=sin / scale,
    )


def _vessels(green: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    round_brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    thin_and_dark = blur(cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, round_brush), 0.8)
    xx, xy, yy = second_derivatives(thin_and_dark)
    on_a_ridge = (xx + yy < 0) * inside
    return blur(_halved((xx - yy) * on_a_ridge), 0.7), blur(_halved(2 * xy * on_a_ridge), 0.7)


def _disc(maps: _Maps) -> _Disc:
    """Exudates and reflections are bright too, but no vessels converge on them."""

    def gather(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return cv2.filter2D(values, -1, kernel, borderType=cv2.BORDER_CONSTANT)

    weights, cos, sin = _rays()
    seen = np.maximum(gather(maps.inside, weights), 0.2)
    converging = (gather(maps.cos, cos) + gather(maps.sin, sin)) / np.sqrt(seen)
    upright = maps.mean(np.maximum(-maps.cos, 0), 2.5)
    bright = maps.mean(maps.light, 2) - maps.mean(maps.light, 6)
    vessels = 3 * np.maximum(converging, 0) + 0.6 * upright
    strength = np.sqrt(np.maximum(bright + 0.015, 0)) * vessels * maps.inside
    y, x = maps.places().reshape(2, -1)[:, strength.argmax()].tolist()
    return _Disc(x, y, float(strength.max()))


def _towards_the_centre(maps: _Maps, disc: _Disc) -> View:
    """Returns what lies beside a disc at one side: the macula, or the nasal retina."""
    y, x = maps.places()
    onwards = -np.sign(disc.x)
    across, down, inside = (x - disc.x) * onwards, y - disc.y, maps.inside > 0
    near = inside & (np.hypot(across - _FOVEA_ACROSS, down - _FOVEA_DOWN) < _FOVEA_WITHIN)
    arcades = inside & (abs(across - 0.75) < 0.35) & (abs(down) > 0.1) & (abs(down) < 0.65)
    if not near.any():
        return View()
    outwards = (maps.sin * np.sign(down) * onwards)[arcades].sum()
    spread = outwards / (np.hypot(maps.cos, maps.sin)[arcades].sum() + 1e-6)
    pit = (maps.mean(maps.green, 5) - maps.mean(maps.green, 1.5))[near].max()
    if spread > _MAX_SPREAD and pit < _MIN_PIT:
        return View()
    light, red, green = (_relative(maps, logs)[near] for logs in (maps.light, maps.red, maps.green))
    # The macula's own pigment dims green more than red. A grey shadow does the opposite.
    red_over_green = red.min() / max(green[red.argmin()], 0.01)
    return View(
        field=MACULA,
        macular_light=float(light.min()),
        macular_red=float(red.min() * min(red_over_green, 1) ** 2),
        disc_side=int(np.sign(disc.x)),
    )


def _relative(maps: _Maps, logarithms: np.ndarray) -> np.ndarray:
    """Returns the smoothed intensities over the one that is usual in the field."""
    intensities = np.exp(maps.mean(logarithms, 2.5)) - 10
    return intensities / max(np.percentile(intensities[maps.inside > 0], 60), 1)


def _widefield_score(pixels: np.ndarray, field: np.ndarray, usual: _Disc) -> float:
    """Returns how much more the crop looks like a standard photograph when it is enlarged twice.

    In the enlarged middle of a widefield picture the disc is found more strongly than before,
    and its brightness ends where that of a disc of the usual size does.
    """
    if abs(usual.x) > _STANDARD_ACROSS and usual.strength > _MIN_STRENGTH:
        return 0
    maps = _maps(pixels[_MIDDLE], field[_MIDDLE])
    if maps is None:
        return 0
    disc = _disc(maps)
    is_central = abs(disc.x) < _MAX_ENLARGED_ACROSS and abs(disc.y) < _MAX_UP_OR_DOWN
    if disc.strength < _MIN_ENLARGED_STRENGTH or not is_central:
        return 0
    gain = np.log((disc.strength + 0.01) / (usual.strength + 0.01))
    if abs(usual.x) > _DOUBTFUL_ACROSS and gain < _MIN_DOUBTFUL_GAIN:
        return 0
    y, x = maps.places()
    rings = np.round(_RADIUS * np.hypot(x - disc.x, y - disc.y))
    within, beside, beyond = (np.median(maps.light[rings == radius]) for radius in (2, 6, 10))
    fall_at_rim = np.clip((within - beside) / max(within - beyond, 0.03), 0, 1)
    return float(gain + fall_at_rim)


@functools.cache
def _rays() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a ring of weights, heavier above and below, and those for vessels that point in."""
    y, x = np.mgrid[-24:25, -24:25].astype(np.float32)
    distance, angle = np.hypot(x, y), np.arctan2(y, x)
    ring = np.exp(-((distance / 14) ** 2)) * (1 - np.exp(-((distance / 3) ** 2)))
    weights = ring * (0.4 + np.sin(angle) ** 2)
    weights /= weights.sum()
    return weights, weights * np.cos(2 * angle), weights * np.sin(2 * angle)


def _halved(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _without_vessels(intensities: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(intensities, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
