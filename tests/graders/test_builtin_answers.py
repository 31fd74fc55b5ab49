"""Pins what the shipped grader answers. After training it anew, write the pins again:

DRJAX_TEST_FUNDUS=DATA python -m tests.graders.test_builtin_answers

The pins are log-odds, so that a small probability is held as tightly as a large one.
"""

import os
from importlib import resources
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from scipy import special

import drjax

PINS = Path(__file__).with_name("builtin_answers.csv")
WORDS = ["status", "outcome", "urgency"]
NUMBERS = ["any", "referable", "severe", "oedema"]
EXUDATE, BLOOD = (250, 215, 110), (120, 25, 15)
NEEDS_FUNDUS = [
    pytest.mark.fundus,
    pytest.mark.skipif("DRJAX_TEST_FUNDUS" not in os.environ, reason="needs DRJAX_TEST_FUNDUS"),
]


def painted(eye, num_exudates, num_bleeds):
    """Returns the eye with ragged lesions of several sizes."""
    pixels, random = np.float32(eye), np.random.default_rng(0)
    for colour, count, largest in (EXUDATE, num_exudates, 5), (BLOOD, num_bleeds, 12):
        cover = np.zeros(pixels.shape[:2], np.float32)
        for centre in random.integers(150, 550, (count, 2)):
            corners = centre + random.normal(0, random.uniform(1, largest), (6, 2))
            cv2.fillPoly(cover, [corners.astype(np.int32)], 0.8)
        share = cv2.GaussianBlur(cover, (0, 0), 1.2)[..., None]
        pixels = (1 - share) * pixels + share * colour
    return np.uint8(pixels.round())


def drawn_eyes():
    """Returns a real healthy eye, and copies of it with and without painted lesions."""
    eye = ImageOps.contain(Image.open(resources.files("skimage") / "data/retina.jpg"), (700, 700))
    return {
        "healthy": eye,
        "mirrored": ImageOps.mirror(eye),
        "small": eye.reduce(2),
        "bleeds": painted(eye, 0, 25),
        "exudates": painted(eye, 60, 10),
        "many lesions": painted(eye, 80, 120),
    }


def real_eyes():
    """Returns IDRiD's first eye of each referable grade."""
    folder = Path(os.environ["DRJAX_TEST_FUNDUS"], "idrid")
    firsts = pd.read_csv(folder / "labels.csv").query("grade >= 2").groupby("grade").head(1)
    return {Path(image).stem: Image.open(folder / image) for image in firsts["image"]}


def answers(eyes):
    table = drjax.load().predict(list(eyes.values())).set_axis(list(eyes))
    probabilities = table[["p0", "p1", "p2", "p3", "p4"]].to_numpy(float)
    found = table[WORDS].fillna("")
    for grade, name in enumerate(NUMBERS[:3], start=1):
        found[name] = np.log(probabilities[:, grade:].sum(1) / probabilities[:, :grade].sum(1))
    return found.assign(oedema=special.logit(table["oedema"].to_numpy(float)))


@pytest.mark.hub
@pytest.mark.parametrize("eyes", [drawn_eyes, pytest.param(real_eyes, marks=NEEDS_FUNDUS)])
@pytest.mark.parametrize(
    ("engine", "tolerance"),
    [
        ("jax", 0.02),  # Only the order of float32 sums differs between machines.
        ("onnx", 0.02),
        ("openvino", 0.3),  # The pins lack its rounding to bfloat16.
    ],
)
def test_the_shipped_grader_gives_its_pinned_answers(monkeypatch, eyes, engine, tolerance):
    monkeypatch.setenv("DRJAX_ENGINE", engine)
    found = answers(eyes())
    pinned = pd.read_csv(PINS, index_col="eye", keep_default_na=False).loc[found.index]
    assert found[WORDS].to_numpy().tolist() == pinned[WORDS].to_numpy().tolist()
    np.testing.assert_allclose(found[NUMBERS], pinned[NUMBERS], atol=tolerance, rtol=0)


def test_the_pins_hold_healthy_and_plainly_referable_eyes():
    pinned = pd.read_csv(PINS, index_col="eye").loc[list(drawn_eyes())]
    assert pinned["referable"].min() < -3 and pinned["referable"].max() > 1.5


if __name__ == "__main__":
    os.environ["DRJAX_ENGINE"] = "jax"
    answers(drawn_eyes() | real_eyes()).to_csv(PINS, index_label="eye", float_format="%.3f")
