"""Ways to degrade a photograph. Each takes RGB pixels [H, W, 3] and a random generator.

The thresholds in `drjax/screening/quality.py` were set with all of them in view, but for `UNSEEN`,
of which only `smudge` was. Lengths are shares of the picture's height.
"""

import cv2
import numpy as np
from PIL import Image

from drjax.data.images import crop
from drjax.screening import fields


def _field(pixels: np.ndarray) -> np.ndarray:
    return (cv2.blur(pixels.max(-1), (5, 5)) > 12)[..., None]


def _places(pixels: np.ndarray) -> np.ndarray:
    """Returns each pixel's y and x from the centre."""
    height, width = pixels.shape[:2]
    return (np.indices((height, width)) - np.array([height, width])[:, None, None] / 2) / height


def dark(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return pixels * random.uniform(0.06, 0.2) + random.normal(0, 1, pixels.shape)


def bright(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return pixels * random.uniform(3, 5)


def defocus(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.006, 0.02) * len(pixels))


def motion(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    reach, angle = round(random.uniform(0.02, 0.04) * len(pixels)), random.uniform(0, np.pi)
    step = np.round(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    cv2.line(kernel, (reach - step).tolist(), (reach + step).tolist(), 1)
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


def haze(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    share = random.uniform(0.65, 0.85) * _field(pixels)
    return (1 - share) * pixels + share * np.array([190, 150, 120])


def lid(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    y, x = _places(pixels)
    edge = random.uniform(-0.1, 0.1) + 0.3 * x**2
    return pixels * np.clip((y - edge) / 0.08, 0.02, 1)[..., None]


def small(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    scale = random.uniform(40, 100) / len(pixels)
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def grey(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return pixels[..., [random.integers(2)] * 3]


def lashes(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    height, width = pixels.shape[:2]
    cover = np.zeros((height, width), np.float32)
    for root in random.uniform(0, width, 25):
        tip = round(root + random.normal(0, 0.1) * height), round(random.uniform(0.5, 0.9) * height)
        cv2.line(cover, (round(root), 0), tip, 1, round(0.035 * height))
    return pixels * (1 - 0.9 * cv2.GaussianBlur(cover, (0, 0), 0.012 * height))[..., None]


def flare(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    distance = np.hypot(*(_places(pixels) - random.uniform(-0.15, 0.15, (2, 1, 1))))
    return pixels + 350 * np.exp(-((distance / 0.28) ** 2))[..., None] * _field(pixels)


def grain(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return pixels + random.normal(0, random.uniform(25, 45), pixels.shape) * _field(pixels)


def swapped_channels(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return pixels[..., [[2, 1, 0], [1, 0, 2]][random.integers(2)]]


def compression(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    jpeg_quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(3, 8))]
    _, encoded = cv2.imencode(".jpg", pixels.astype(np.uint8), jpeg_quality)
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def smudge(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Imitates a smear on the lens, which blurs the middle and spares the rim."""
    share = np.clip((0.42 - np.hypot(*_places(pixels))) / 0.08, 0, 1)[..., None]
    blurred = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.015, 0.03) * len(pixels))
    return (1 - share) * pixels + share * blurred


def grey_shadow(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Covers the middle with a dim grey or grey-green veil, 2 to 3.5 disc diameters wide."""
    field = _field(pixels)
    y, x = _places(pixels)
    lit_x = x[field[..., 0]]
    distance = np.hypot(y, x - lit_x.mean()) / (np.ptp(lit_x) / 2)
    edge = (distance - random.uniform(0.25, 0.45)) / random.uniform(0.02, 0.06)
    share = random.uniform(0.75, 1) / (1 + np.exp(edge.clip(max=30)))[..., None]
    tint = random.choice([(1, 1, 1), (1, 1.05, 0.85), (0.85, 1.05, 0.85), (0.9, 1, 1.15)])
    light = random.uniform(0.3, 0.7) * np.median(pixels[field[..., 0]][:, :2], 0).mean()
    return (1 - share) * pixels + share * light * tint


def olive(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Tints the picture as some cameras show a dark fundus. This is no defect."""
    field = _field(pixels)
    red, green, blue = np.median(pixels[field[..., 0]], 0)
    light = random.uniform(95, 120)
    tinted = pixels * [light / red, 0.98 * light / green, 0.5 * light / green]
    return tinted + field * [0, 0, 0.65 * light - 0.5 * light * blue / green]


def widefield(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shrinks the retina to about half, within a round field that it fills.

    The periphery is either a smooth continuation, or the retina's own rim, stretched. The middle
    lies between the fovea and the disc.
    """
    side = 512
    frame = crop.Frame(Image.fromarray(pixels.astype(np.uint8)))
    cropped, standard = frame.square(side), frame.square(256)
    assert cropped and standard, "the picture is blank"
    retina, inside = cropped.pixels, fields.eroded(cropped.field, 15)[..., None]
    small = cv2.resize(np.dstack([retina * inside, inside]), (32, 32), interpolation=cv2.INTER_AREA)
    smooth = cv2.resize(fields.blur(small, 4), (side, side))
    share = (2 * fields.blur(inside, 4) - 1).clip(0)[..., None]
    filled = share * retina + (1 - share) * smooth[..., :3] / smooth[..., 3:]
    places = 2 * _places(filled)
    distance, scale = np.hypot(*places), random.uniform(0.45, 0.55)
    source, shift = distance / scale, random.uniform(0, 0.3)
    if random.integers(2):
        source = np.minimum(source, np.interp(distance, [0.35, 1], [0.35 / scale, 1.1]))
        shift = random.uniform(0.15, 0.3)  # The disc must stay out of the stretched part.
    y, x = (side / 2 * (1 + places * source / np.maximum(distance, 1e-6))).astype(np.float32)
    x += shift * side * fields.find(standard.pixels, standard.field).disc_side
    wide = cv2.remap(fields.blur(filled, 0.7), x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    light = (1 - random.uniform(0, 0.4) * distance**2) * (distance < 1)
    return wide * light[..., None]


KNOWN = dark, bright, defocus, motion, haze, lid, small, grey
UNSEEN = lashes, flare, grain, swapped_channels, compression, smudge
