"""Preparing large JPEGs with drjax, beside a full Pillow decode, crop and resize.

Both are timed in CPU seconds, summed over threads, which gives rates per core. The drjax figure
also covers hashing, the audit's fingerprint and writing the cache.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from drjax import records
from drjax.data import folders, phantom
from drjax.data.images import cache

_SIDE = 256
_COUNT = 12  # Photographs per round


def measure(folder: Path | None, rounds: int) -> dict[str, Any]:
    """Photographs per CPU second. Without a folder, they are 12-megapixel phantoms."""
    rates: dict[str, list[float]] = {"drjax": [], "pillow": []}
    with tempfile.TemporaryDirectory() as scratch:
        if folder:
            originals = [folder / name for name in folders.scan(folder).photographs]
        else:
            originals = [Path(scratch, "phantom.jpg")]
            eye = phantom.draw(np.random.default_rng(0), 2, phantom.CAMERAS["pale"], right=False)
            Image.fromarray(eye).resize((4288, 2848)).save(originals[0], quality=90)
        paths = [Path(scratch, f"{number}.jpg") for number in range(_COUNT)]
        for number, path in enumerate(paths):  # A trailing byte makes each new to the cache.
            path.write_bytes(originals[number % len(originals)].read_bytes() + bytes([number]))
        for number in range(rounds):
            os.environ["DRJAX_CACHE"] = f"{scratch}/cache{number}"
            started = time.process_time()
            statuses = cache.prepare(paths, _SIDE).statuses
            between = time.process_time()
            for path in paths:
                with_pillow(path)
            rates["pillow"].append(_COUNT / (time.process_time() - between))
            rates["drjax"].append(statuses.count(records.OK) / (between - started))
    return {style: statistics.median(values) for style, values in rates.items()}


def with_pillow(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        box = image.getchannel(0).point(lambda value: 255 * (value > 20)).getbbox()
        return np.asarray(ImageOps.pad(image.crop(box), (_SIDE, _SIDE)))
