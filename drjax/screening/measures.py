"""Numbers that say how much of the retina a crop shows. They need no model."""

from typing import NamedTuple

import cv2
import numpy as np

from drjax.data.images import crop
from drjax.screening import fields

SIDE = 256  # The side of the crop that is measured. Every length below is in its pixels.
_RIM = 15  # The edge of the field would pass for a vessel.
_STEP = 3  # Every third pixel is enough for a quantile.
_MIDDLE = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2)) < SIDE / 4
_DIRECTIONS = np.linspace(0, np.pi, 8, endpoint=False)
_NOISE_RATIO = 3.45  # The 99th percentile of normal noise, over the median of its magnitude


class Measures(NamedTuple):
    red: float  # The median intensities in the field of view
    green: float
    blue: float
    chroma: float  # How far the channels lie apart, in all but a tenth of the field
    hue_range: float  # The highest ratio of red to green over the lowest, without outliers
    detail: float  # The contrast of thin dark lines, in percent
    coarse_detail: float  # That of lines three times as wide
    evenness: float  # The detail across the weakest direction, over that across the strongest
    graininess: float  # The noise, over the detail
    glare: float  # The share of the field that is burnt out
    shadow: float  # The share that is too dark to show anything
    empty: float  # The share without a vessel nearby
    empty_middle: float  # That of the middle, where a faint line does not count as one
    width: float  # The field's narrowest extent, over its length


def take(pixels: np.ndarray, field: np.ndarray) -> Measures | None:
    """Measures a crop of `SIDE` within its field of view. A sliver of a field gives None."""
    inner = fields.eroded(field, _RIM) > 0
    if inner.mean() < 0.05:
        return None
    sampled = np.flatnonzero(inner)[::_STEP]
    sample = pixels.reshape(-1, 3)[sampled]
    red, green, blue, chroma = colours(sample)
    hues = (sample[:, 0] + 5.0) / (sample[:, 1] + 5.0)
    intensities = pixels[..., 1].astype(np.float32)  # Blood is darkest in green.
    around = fields.local_mean(intensities, field, 6)
    contrast = 100 * np.where(field, intensities - around, 0) / (around + 12)
    fine = _lines(_curvature(contrast, 1))
    details, noise = _above_noise(fine.take(sampled, 1))
    coarse_details, _ = _above_noise(_lines(_curvature(contrast, 2.5).take(sampled, 1)))
    strongest = fine.max(0).reshape(inner.shape)
    nearby = cv2.dilate(strongest * inner, np.ones((25, 25), np.uint8))
    _, _, *extent = cv2.boundingRect(field.astype(np.uint8))
    return Measures(
        red=red,
        green=green,
        blue=blue,
        chroma=chroma,
        hue_range=float(crop.quantile(hues, 0.95) / crop.quantile(hues, 0.05)),
        detail=details.mean(),
        coarse_detail=coarse_details.mean(),
        evenness=details.min() / max(details.max(), 1e-6),
        graininess=noise / max(details.mean(), 1e-6),
        glare=float(np.mean(around[inner] > min(235, 2 * green + 40))),
        shadow=float(np.mean(around[inner] < max(8, 0.3 * green))),
        empty=float(np.mean(nearby[inner] < 0.6)),
        empty_middle=float(np.mean(nearby[_MIDDLE] < 1.2)),
        width=min(extent) / max(extent),
    )


def colours(pixels: np.ndarray) -> tuple[float, float, float, float]:
    """Returns the red, green, blue and chroma of pixels [N, 3], as in `Measures`."""
    channels = np.ascontiguousarray(pixels.T, np.float32)
    red, green, blue = crop.quantile(channels, 0.5).tolist()
    return red, green, blue, float(crop.quantile(np.ptp(channels, axis=0), 0.9))


def _curvature(contrast: np.ndarray, sigma: float) -> np.ndarray:
    """Returns the second derivatives xx, xy and yy, as [3, pixels]."""
    return np.reshape(fields.second_derivatives(fields.blur(contrast, sigma) * sigma**2), (3, -1))


def _lines(curvature: np.ndarray) -> np.ndarray:
    """Returns the second derivative [directions, pixels], which is positive across a dark line."""
    cos, sin = np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)
    weights = np.array([cos**2, 2 * cos * sin, sin**2], np.float32)
    return np.einsum("td,tp->dp", weights, curvature)  # A matrix product would wake more threads.


def _above_noise(lines: np.ndarray) -> tuple[np.ndarray, float]:
    """Vessels are few and strong, and noise is everywhere, so grain does not pass for detail."""
    peaks, noise = crop.quantile(lines, 0.99), _NOISE_RATIO * crop.quantile(abs(lines), 0.5)
    return np.sqrt(np.maximum(peaks**2 - noise**2, 0)), noise.mean()
