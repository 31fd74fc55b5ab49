"""Ways to spoil a photograph. Each takes RGB levels [H, W, 3] and a random generator.

The limits in `drjax/screening/quality.py` were set with `KNOWN` and `smudge` in view, and without
the rest of `UNSEEN`. Lengths are shares of the picture's height.
"""

import cv2
import numpy as np


def _field(levels: np.ndarray) -> np.ndarray:
    return (cv2.blur(levels.max(-1), (5, 5)) > 12)[..., None]


def _places(levels: np.ndarray) -> np.ndarray:
    """Each pixel's y and x from the centre."""
    height, width = levels.shape[:2]
    return (np.indices((height, width)) - np.array([height, width])[:, None, None] / 2) / height


def dark(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return levels * random.uniform(0.06, 0.2) + random.normal(0, 1, levels.shape)


def bright(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return levels * random.uniform(3, 5)


def defocus(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(levels, (0, 0), random.uniform(0.006, 0.02) * len(levels))


def motion(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    reach, angle = round(random.uniform(0.02, 0.04) * len(levels)), random.uniform(0, np.pi)
    step = np.round(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    cv2.line(kernel, (reach - step).tolist(), (reach + step).tolist(), 1)
    return cv2.filter2D(levels, -1, kernel / kernel.sum())


def haze(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    share = random.uniform(0.65, 0.85) * _field(levels)
    return (1 - share) * levels + share * np.array([190, 150, 120])


def lid(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    y, x = _places(levels)
    edge = random.uniform(-0.1, 0.1) + 0.3 * x**2
    return levels * np.clip((y - edge) / 0.08, 0.02, 1)[..., None]


def small(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    scale = random.uniform(40, 100) / len(levels)
    return cv2.resize(levels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def grey(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return levels[..., [random.integers(2)] * 3]


def lashes(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    height, width = levels.shape[:2]
    cover = np.zeros((height, width), np.float32)
    for x in random.uniform(0, width, 25):
        tip = round(x + random.normal(0, 0.1) * height), round(random.uniform(0.5, 0.9) * height)
        cv2.line(cover, (round(x), 0), tip, 1, round(0.035 * height))
    return levels * (1 - 0.9 * cv2.GaussianBlur(cover, (0, 0), 0.012 * height))[..., None]


def flare(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    distance = np.hypot(*(_places(levels) - random.uniform(-0.15, 0.15, (2, 1, 1))))
    return levels + 350 * np.exp(-((distance / 0.28) ** 2))[..., None] * _field(levels)


def grain(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return levels + random.normal(0, random.uniform(25, 45), levels.shape) * _field(levels)


def swapped_channels(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return levels[..., [[2, 1, 0], [1, 0, 2]][random.integers(2)]]


def compression(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    jpeg_quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(3, 8))]
    _, encoded = cv2.imencode(".jpg", levels.astype(np.uint8), jpeg_quality)
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def smudge(levels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A smear on the lens, which blurs the middle and spares the rim."""
    share = np.clip((0.42 - np.hypot(*_places(levels))) / 0.08, 0, 1)[..., None]
    blurred = cv2.GaussianBlur(levels, (0, 0), random.uniform(0.015, 0.03) * len(levels))
    return (1 - share) * levels + share * blurred


KNOWN = dark, bright, defocus, motion, haze, lid, small, grey
UNSEEN = lashes, flare, grain, swapped_channels, compression, smudge
