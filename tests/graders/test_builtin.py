"""The grader that ships with drjax, on pictures that it has never seen."""

import io
import json
import os
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import drjax
from drjax import main
from drjax.graders import model_folder
from drjax.runtime import tensor_files

SAMPLES = resources.files("skimage") / "data"
EVERYDAY = (
    "astronaut.png brick.png camera.png cell.png chelsea.png clock_motion.png coffee.png coins.png "
    "color.png grass.png gravel.png horse.png hubble_deep_field.jpg ihc.png logo.png moon.png "
    "motorcycle_left.png phantom.png rocket.jpg page.png text.png"
)


def everyday():
    yield from (Image.open(SAMPLES / name).convert("RGB") for name in EVERYDAY.split())
    yield from (
        Image.open(path) for path in resources.files("sklearn.datasets.images").glob("*.jpg")
    )
    yield Image.open(resources.files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg")


def through_a_lens(picture):
    """Round, on black and reddish, as a fundus is."""
    disc = Image.new("L", (400, 400))
    ImageDraw.Draw(disc).ellipse((5, 5, 395, 395), 255)
    red = ImageOps.colorize(picture.convert("L").resize(disc.size), "#300800", "#ff9040")
    return Image.composite(red, Image.new("RGB", disc.size), disc)


def document(random):
    page = Image.new("RGB", (600, 800), tuple(random.integers(215, 256, 3)))
    size = int(random.integers(10, 30))
    for top in range(40, int(random.integers(300, 760)), 2 * size):
        line = "".join(random.choice(list("etaoinshrdlu   "), 90))
        ImageDraw.Draw(page).text((40, top), line, "black", font_size=size)
    return page


def statuses(pictures, folder):
    for number, picture in enumerate(pictures):
        picture.save(folder / f"{number:03}.png")
    return drjax.load().predict(folder)


def test_it_holds_no_third_partys_weights_and_has_seen_only_the_two_open_domains():
    stored = tensor_files.read(model_folder.BUILT_IN / model_folder.WEIGHTS)
    assert not any(name.startswith("params/backbone/") for name in stored)
    # The backbone takes 70 MB, so no part worth the name hides under another key.
    assert sum(path.stat().st_size for path in model_folder.BUILT_IN.iterdir()) < 1e7
    text = (model_folder.BUILT_IN / "model.json").read_text()
    assert json.loads(text)["origin"]["domains"] == ["deepdrid", "idrid"] and '"/' not in text


@pytest.mark.hub
def test_pictures_that_are_no_fundus_get_no_grade(tmp_path):
    random, things = np.random.default_rng(0), list(everyday())
    pictures = [*things, *map(through_a_lens, things[:8]), *(document(random) for _ in range(10))]
    pictures += [
        Image.new("RGB", (300, 200), colour) for colour in ("black", "white", "grey", "#b04010")
    ]
    pictures += [
        Image.fromarray(random.integers(side, size=(300, 300, 3), dtype="B"))
        for side in (8, 30, 90, 256)
    ]
    table = statuses(pictures, tmp_path)
    assert len(table) == 50 and table["grade"].isna().all()


def altered(eye):
    width, height = eye.size
    jpeg = io.BytesIO()
    eye.save(jpeg, "JPEG", quality=20)
    yield eye.resize((224, 224))
    yield ImageOps.contain(eye, (160, 160))
    yield eye.resize((width * 2 // 3, height))
    yield ImageOps.fit(eye, (height, height * 2 // 3))
    yield Image.open(jpeg)
    yield ImageEnhance.Brightness(eye).enhance(0.4)
    yield Image.fromarray(np.uint8(np.clip(np.asarray(eye) * [0.8, 1.2, 1.7], 0, 255)))


@pytest.mark.hub
def test_an_eye_from_another_camera_is_graded_in_any_shape(tmp_path):
    eye = ImageOps.contain(Image.open(SAMPLES / "retina.jpg"), (700, 700))
    table = statuses([eye, *altered(eye)], tmp_path)
    assert set(table["status"]) == {"ok"} and table["refer"][0] == 0


@pytest.mark.full
@pytest.mark.hub
def test_it_exports_with_all_its_outputs(tmp_path):
    import onnxruntime

    assert main.main(["export", "--out", str(tmp_path / "model.onnx")]) == 0
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()
    assert {output.name for output in outputs} == {
        "probabilities",
        "fundus",
        "quality",
        "unusual",
        "oedema",
        "lesions",
        "embedding",
        "sketch",
    }


@pytest.mark.full
@pytest.mark.fundus
@pytest.mark.skipif("DRJAX_TEST_FUNDUS" not in os.environ, reason="DRJAX_TEST_FUNDUS is not set")
def test_small_and_squashed_copies_of_an_unseen_domain_are_graded(tmp_path):
    paths = sorted(Path(os.environ["DRJAX_TEST_FUNDUS"]).glob("rahim/images/*"))[::60]
    table = statuses((picture for path in paths for picture in altered(Image.open(path))), tmp_path)
    print(table["status"].value_counts())
    assert len(table) == 70 and np.mean(table["status"] == "ok") >= 0.95
