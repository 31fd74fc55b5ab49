"""Pins what the shipped grader answers. After training it anew, write the pins again:

python -m tests.graders.test_builtin_answers
"""

import os
from importlib import resources
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import drjax

PINS = Path(__file__).with_name("builtin_answers.csv")
NUMBERS = ["p0", "p1", "p2", "p3", "p4", "oedema"]


def answers():
    """For a real healthy eye, its mirror image, a copy with lesions painted on, and a small one."""
    eye = ImageOps.contain(Image.open(resources.files("skimage") / "data/retina.jpg"), (700, 700))
    spotted = np.array(eye)
    places = np.random.default_rng(0).integers(150, 550, (80, 2)).tolist()
    for number, (row, column) in enumerate(places):
        colour = (250, 215, 110) if number % 2 else (120, 25, 15)
        cv2.circle(spotted, (column, row), 2 + number % 5, colour, cv2.FILLED, cv2.LINE_AA)
    table = drjax.load().predict([eye, ImageOps.mirror(eye), spotted, eye.reduce(2)])
    return table[["status", "outcome", *NUMBERS]]


@pytest.mark.hub
@pytest.mark.parametrize(
    ("engine", "tolerance"),
    [
        ("jax", 2e-3),  # Only the order of float32 sums differs between machines.
        ("onnx", 0.1),  # The pins are JAX's, which does not round to 8 bits.
    ],
)
def test_the_shipped_grader_gives_its_pinned_answers(monkeypatch, engine, tolerance):
    monkeypatch.setenv("DRJAX_ENGINE", engine)
    found, pinned = answers(), pd.read_csv(PINS)
    assert list(found["status"]) == list(pinned["status"])
    assert list(found["outcome"]) == list(pinned["outcome"])
    np.testing.assert_allclose(found[NUMBERS], pinned[NUMBERS], atol=tolerance)


if __name__ == "__main__":
    os.environ["DRJAX_ENGINE"] = "jax"
    answers().to_csv(PINS, index=False, float_format="%.5f")
