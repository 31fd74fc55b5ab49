"""What the frozen DINOv2-S gives for a group, without corners and with 8-bit products."""

import functools
from pathlib import Path

import cv2
import numpy as np

from benchmarks.search.arms import Arm
from benchmarks.search.groups import Group
from drjax.augment import views
from drjax.data.images import crop, photographs
from drjax.graders import eight_bits
from drjax.graders.stored_views import View
from drjax.models import classifier, vit, weights
from drjax.runtime import batches, console, files

_AT_ONCE = 32
_CAMERAS = views.Policy(horizontal_flip=True, camera=True)


@functools.cache
def pretrained() -> weights.Backbone:
    return weights.load("facebook/dinov2-small", 10)


def architecture(arm: Arm) -> vit.Architecture:
    return pretrained().architecture._replace(corners=False, two_depths=arm.two_depths)


def tokens(group: Group, arm: Arm) -> np.ndarray:
    """float16 [N, T, C], mapped from one file in the cache."""
    marks = ["two"] * arm.two_depths + ["even"] * arm.even_light
    name = "-".join([group.name, str(arm.size), str(arm.frozen_stages), *marks])
    path = files.cache_folder() / "search" / f"{name}.npy"
    if not path.exists():
        _write(path, group, arm)
    return np.load(path, mmap_mode="r")


def _write(path: Path, group: Group, arm: Arm) -> None:
    network = classifier.Classifier(architecture(arm), pooling="attention")
    params = pretrained().variables["params"]
    maps = eight_bits.EightBitMaps(network, params, arm.frozen_stages, arm.size)

    def cropped(row: int) -> View:
        view = View(group.crop(row, crop.side(arm.size)), group.view, _CAMERAS)
        return View(_evenly_lit(view.pixels())) if arm.even_light else view

    count = len(group.table)
    crops = console.progress(
        photographs.in_parallel(cropped, range(count)), path.stem, count, "photograph"
    )
    found = np.concatenate([maps.of(some) for some in batches.of(crops, _AT_ONCE)])
    with files.atomic(path) as partial, partial.open("wb") as file:
        np.save(file, found)


def _evenly_lit(pixels: np.ndarray) -> np.ndarray:
    """Each pixel's difference from its surroundings, relative to their brightness."""
    side, image = len(pixels), pixels.astype(np.float32) / 255
    field = np.clip(image.max(-1, keepdims=True) * 40, 0, 1).repeat(3, -1)
    lit, covered = (cv2.GaussianBlur(x, (0, 0), side / 40) for x in (image * field, field))
    around = lit / (covered + 1e-4)
    contrast = 1.5 * (image - around) / (around.mean(-1, keepdims=True) + 0.1)
    return np.round(255 * field * np.clip(0.5 + contrast, 0, 1)).astype(np.uint8)
