"""Phantom eyes: drawn photographs for the demo and the tests.

The lesions follow the grading scale in kind, but are far larger than real ones so that a
small network sees them. Scores on phantoms prove the plumbing, never accuracy.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import filelock
import numpy as np
import pandas as pd
from PIL import Image

from drjax import records
from drjax.data import manifest
from drjax.data.labels import tables
from drjax.runtime import files

FORMAT_VERSION = 1  # Raise it whenever the drawings change.
_SIDE = 192


class Camera(NamedTuple):
    gain: tuple[float, float, float]  # Of red, green and blue
    gamma: float
    vignette: float  # The share of light lost at the rim
    blur: float  # In pixels
    noise: float
    frame: tuple[int, int]  # Height and width; a frame lower than the eye cuts it


CAMERAS = {
    "amber": Camera((1.0, 1.0, 0.7), 1.0, 0.35, 0.5, 0.010, (204, 272)),
    "dusk": Camera((0.7, 0.7, 0.8), 1.2, 0.55, 0.9, 0.020, (196, 196)),
    "pale": Camera((1.0, 1.2, 1.6), 0.8, 0.20, 0.6, 0.008, (172, 256)),
    "rose": Camera((0.95, 0.85, 1.3), 0.95, 0.45, 0.8, 0.015, (184, 240)),
}


class _Lesion(NamedTuple):
    color: tuple[float, float, float]
    radius: int
    counts: tuple[int, ...]  # The typical number at each grade
    tangled: bool = False


_LESIONS = (
    _Lesion((0.35, 0.04, 0.03), 3, (0, 9, 9, 10, 10)),  # Microaneurysms
    _Lesion((1.0, 0.92, 0.35), 4, (0, 0, 9, 9, 9)),  # Hard exudates
    _Lesion((0.28, 0.02, 0.02), 8, (0, 0, 0, 9, 7)),  # Haemorrhages
    _Lesion((0.95, 0.88, 0.80), 16, (0, 0, 0, 0, 4), tangled=True),  # Fibrovascular growth
)


def draw(random: np.random.Generator, grade: int, camera: Camera, right: bool) -> np.ndarray:
    """Returns one photograph, uint8 [height, width, 3]."""
    y, x = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j]
    texture = cv2.resize(random.normal(1, 0.05, (6, 6)), x.shape, interpolation=cv2.INTER_CUBIC)
    macula = 1 - 0.3 * np.exp(-((x - 0.1) ** 2 + y**2) / 0.03)
    pigment = np.array([0.78, 0.38, 0.18]) * random.uniform(0.88, 1.12, 3)
    eye = (texture * macula)[..., None] * pigment
    _draw_disc_and_vessels(eye, random)
    for lesion in _LESIONS:
        for _ in range(round(lesion.counts[grade] * random.uniform(0.7, 1.3))):
            _draw_lesion(eye, random, lesion)
    return _photograph(eye[:, ::-1] if right else eye, np.hypot(x, y), random, camera)


def write(root: Path, num_patients: int) -> None:
    """Writes one domain per camera, with both eyes of each patient and grades in equal shares."""
    rows = [
        (f"images/{patient:04}_{eye}.jpg", patient % records.NUM_GRADES, patient, eye)
        for patient in range(num_patients)
        for eye in ("left", "right")
    ]
    table = pd.DataFrame(rows, columns=["image", "grade", "patient", "eye"])
    for seed, (name, camera) in enumerate(CAMERAS.items()):
        (root / name / "images").mkdir(parents=True)
        random = np.random.default_rng(seed)
        for image, grade, _, eye in rows:
            pixels = draw(random, grade, camera, right=eye == "right")
            Image.fromarray(pixels).save(root / name / image, quality=92)
        tables.write(root / name / manifest.LABELS, table)


def demo_root() -> Path:
    """Returns the folder of the demo's domains, which are drawn into the cache on first use."""
    root = files.cache_folder() / f"phantoms-v{FORMAT_VERSION}"
    root.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(root.with_suffix(".lock")):
        if not root.exists():
            with files.atomic(root) as partial:
                write(partial, num_patients=100)
    return root


def _draw_disc_and_vessels(eye: np.ndarray, random: np.random.Generator) -> None:
    disc = _SIDE * (np.array([0.24, 0.5]) + random.normal(0, 0.015, 2))
    cv2.circle(eye, disc.astype(int).tolist(), 13, (0.98, 0.72, 0.42), cv2.FILLED)
    for side in (-1, 1):
        for heading, bend in ((1.0, -0.06), (1.5, -0.08), (2.0, -0.04), (2.6, 0.0)):
            angles = side * (heading + np.cumsum(random.normal(bend, 0.1, 24)))
            path = disc + np.cumsum(6 * np.stack([np.cos(angles), np.sin(angles)], 1), 0)
            for points, width in (path[:10], 2), (path[9:], 1):
                cv2.polylines(eye, [points.astype(np.int32)], False, (0.58, 0.17, 0.1), width)


def _draw_lesion(eye: np.ndarray, random: np.random.Generator, lesion: _Lesion) -> None:
    angle, distance = random.uniform(0, 2 * np.pi), 0.38 * np.sqrt(random.uniform())
    centre = _SIDE * (0.5 + distance * np.array([np.cos(angle), np.sin(angle)]))
    if lesion.tangled:
        points = centre + random.uniform(-lesion.radius, lesion.radius, (9, 2))
        cv2.polylines(eye, [points.astype(np.int32)], False, lesion.color, 2)
    else:
        axes = np.round(lesion.radius * random.uniform(0.75, 1.25, 2)).astype(int).tolist()
        tilt = random.uniform(0, 180)
        cv2.ellipse(eye, centre.astype(int).tolist(), axes, tilt, 0, 360, lesion.color, cv2.FILLED)


def _photograph(
    eye: np.ndarray, radius: np.ndarray, random: np.random.Generator, camera: Camera
) -> np.ndarray:
    light = (1 - camera.vignette * np.minimum(radius, 1) ** 2) * random.uniform(0.85, 1.1)
    image = cv2.GaussianBlur(eye * camera.gain * light[..., None], (0, 0), camera.blur)
    image = image**camera.gamma + random.normal(0, camera.noise, eye.shape)
    pixels = (255 * np.clip(image, 0, 1) * (radius < 1)[..., None]).astype(np.uint8)
    height, width = camera.frame
    left, top = (_SIDE - width) // 2, (_SIDE - height) // 2
    return np.asarray(Image.fromarray(pixels).crop((left, top, left + width, top + height)))
