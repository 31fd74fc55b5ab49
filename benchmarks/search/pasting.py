"""Makes an eye of grade 1 or 2 from a healthy one, with lesions from a photograph with masks."""

import cv2
import numpy as np

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def paste(
    eye: np.ndarray, donor: np.ndarray, grade: int, random: np.random.Generator
) -> np.ndarray:
    """The eye with some of the donor's microaneurysms, and for grade 2 other lesions too.

    A lesion is carried as its ratio to the retina around it, so it takes on the eye's colours.
    """
    bits, sick = donor[..., 3], donor[..., :3].astype(np.float32)
    chosen = _some(bits == 1, int(random.integers(2, 9)), random)
    if grade > 1:
        chosen |= _some(bits > 1, int(random.integers(2, 12)), random)
    is_retina = cv2.dilate((bits > 0).astype(np.uint8), _NEIGHBOURS) == 0
    weights = (is_retina & (sick.max(-1) > 10))[..., None].repeat(3, -1).astype(np.float32)
    around = _blurred(sick * weights, 6) / (_blurred(weights, 6) + 1e-6)
    share = _blurred(cv2.dilate(chosen.astype(np.float32), _NEIGHBOURS), 0.7)[..., None]
    ratio = np.clip((sick + 8) / (around + 8), 0.4, 1.8)
    gain = np.rot90(1 + share * (ratio - 1), int(random.integers(4)))
    return np.clip(eye * gain, 0, 255).round().astype(np.uint8)


def _some(mask: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` of a mask's separate spots, each as likely to be drawn as it is large."""
    _, spots = cv2.connectedComponents(mask.astype(np.uint8))
    return np.isin(spots, random.permutation(spots[mask])[:count])


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)
