"""What the pixels say of real photographs, and of faults that are drawn on them.

With `-rP`, the tests print their counts.
"""

import collections
import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax
from benchmarks import degradations
from drjax.data.images import crop, photographs
from drjax.screening import examination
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


def examine(pixels):
    content = photographs.as_file(Image.fromarray(np.uint8(pixels.clip(0, 255))))
    return examination.examine(lambda: content, 256, ["colour"])[0]


@functools.cache
def examined(domain):
    table = labels(domain)
    found = examination.examine_all(list(table["path"]), 256, ["colour"])
    return table.join(pd.DataFrame(found))


@functools.cache
def macular_eyes(domain):
    """Returns the macular pictures without a defect, among about 120 of the domain."""
    seen = [(eye, examine(eye)) for eye in eyes(labels(domain), 120)]
    return [eye for eye, found in seen if found.field == "macula" and not found.defect]


def degraded(domain, degrade):
    random = np.random.default_rng(0)
    copies = (degrade(np.float32(eye), random) for eye in macular_eyes(domain))
    return pd.DataFrame([examine(copy) for copy in copies])


def share(domain, values, wanted):
    print(domain, len(values), dict(collections.Counter(values)))
    return np.mean(values == wanted)


@pytest.mark.parametrize("domain", DOMAINS)
def test_grey_shadows_are_found(domain):
    found = degraded(domain, degradations.grey_shadow)
    assert share(domain, found["defect"], "the macula is in shadow") > 0.85


@pytest.mark.parametrize("domain", DOMAINS)
def test_olive_eyes_have_no_defect(domain):
    assert share(domain, degraded(domain, degradations.olive)["defect"], "") > 0.85


@pytest.mark.parametrize("domain", DOMAINS)
def test_imitated_widefield_pictures_are_named(domain):
    found = degraded(domain, degradations.widefield)
    assert share(domain, found["defect"], "widefield picture") > 0.8
    assert share(domain, found["defect"] + found["field"], "macula") < 0.03


@pytest.mark.parametrize("domain", DOMAINS)
def test_standard_pictures_are_not_called_widefield(domain):
    table = examined(domain)
    assert share(domain, table["defect"], "widefield picture") < 0.003
    assert "widefield picture" not in set(table["status"])


@pytest.mark.parametrize(("domain", "most"), [("deepdrid", 0.025), ("rahim", 0)])
def test_a_left_and_a_right_eye_have_their_discs_on_different_sides(domain, most):
    table = examined(domain).query("defect == '' and field == 'macula'")
    pairs = table.query("eye == 'left'").merge(table.query("eye == 'right'"), on="patient")
    # DeepDRiD has a few pictures under the other eye's name, and a few that show no disc.
    assert share(domain, pairs["disc_side_x"] == pairs["disc_side_y"], True) <= most


@pytest.mark.hub
@pytest.mark.parametrize("domain", ["idrid", "rahim"])
def test_an_olive_tint_clears_hardly_any_more_referable_eyes(domain):
    table, random = labels(domain).query("grade >= 2"), np.random.default_rng(0)
    plain = eyes(table, 75)
    tinted = [np.uint8(degradations.olive(np.float32(eye), random).clip(0, 255)) for eye in plain]
    grader = drjax.load()
    before, after = (
        share(domain, grader.predict(copies)["outcome"], "clear") for copies in (plain, tinted)
    )
    assert after <= before + 0.02
