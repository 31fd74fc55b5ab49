"""Phantom eyes from a camera with dust, and a grader that takes every dark spot for a lesion."""

import functools
import io

import cv2
import numpy as np
from PIL import Image

from drjax.data import phantom

SIZE = 272, 204
SPECKS = (120, 70), (150, 150), (170, 75), (110, 130), (140, 45), (165, 125)  # Columns and rows
DEPTH = 0.25
_RING = np.pad(np.zeros((7, 7), np.uint8), 1, constant_values=1)
_MIDDLE = np.hypot(*np.indices((192, 192)) - 96) < 80


def shadow(specks=SPECKS):
    rows, columns = np.indices(SIZE[::-1])
    squares = [(columns - x) ** 2 + (rows - y) ** 2 for x, y in specks]
    return sum((DEPTH * np.exp(-square / 4.5) for square in squares), np.zeros(SIZE[::-1]))


@functools.cache
def _clean(seed, grade):
    random = np.random.default_rng([seed, 31])
    return phantom.draw(random, grade, phantom.CAMERAS["amber"], right=seed % 2 == 1)


def eye(seed, specks=SPECKS, grade=0):
    return np.uint8(np.round(_clean(seed, grade) * np.exp(-shadow(specks))[..., None]))


def as_file(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write(folder, seeds, specks=SPECKS):
    """Two seeds make a patient."""
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        name = f"{seed // 2 + 100}_{('left', 'right')[seed % 2]}.png"
        (folder / name).write_bytes(as_file(eye(seed, specks)))
    return folder


def grade(crops):
    """Refers an eye with two round dark spots or more."""
    counts = []
    for crop in np.asarray(crops):
        logs = np.log(cv2.resize(crop[..., 0], (192, 192)) + np.float32(1))
        smooth = cv2.GaussianBlur(logs, (0, 0), 1)
        is_spot = (cv2.erode(smooth, _RING) - smooth > 0.08) & _MIDDLE
        counts.append(cv2.connectedComponents(np.uint8(is_spot))[0] - 1)
    healthy, moderate = [0.9, 0.06, 0.02, 0.01, 0.01], [0.04, 0.04, 0.9, 0.01, 0.01]
    return np.where(np.array(counts)[:, None] < 2, healthy, moderate)
