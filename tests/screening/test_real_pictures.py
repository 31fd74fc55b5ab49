"""What the pixels say of real photographs, and of faults that are drawn on them."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from drjax.data.images import crop
from tests.data.images import test_truncation

pytestmark = [
    pytest.mark.fundus,
    pytest.mark.skipif("DRJAX_TEST_FUNDUS" not in os.environ, reason="needs DRJAX_TEST_FUNDUS"),
]
DOMAINS = ["idrid", "deepdrid", "rahim"]


def labels(domain):
    folder = Path(os.environ["DRJAX_TEST_FUNDUS"], domain)
    table = pd.read_csv(folder / "labels.csv")
    return table.assign(path=[folder / image for image in table["image"]])


def eyes(table, count):
    paths = table["path"].iloc[:: len(table) // count]
    return [np.asarray(Image.open(path).convert("RGB")) for path in paths]


@pytest.mark.parametrize("writer", ["bmp", "ppm", "tiff", "dicom", "planar dicom"])
@pytest.mark.parametrize("domain", DOMAINS)
def test_a_last_quarter_of_zeros_is_damage_and_a_black_border_is_not(domain, writer):
    for eye in eyes(labels(domain), 8):
        on_black = eye * (eye.max(-1, keepdims=True) > 12)
        for pixels in (eye, on_black, crop.square(Image.fromarray(eye), 400)):
            content = test_truncation.WRITERS[writer](pixels)
            unfinished = test_truncation.unfinished(content, 0.25)
            assert test_truncation.status(content) == "ok"
            assert test_truncation.status(unfinished) == "damaged file"
