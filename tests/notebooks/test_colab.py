"""The notebooks as on Colab, and what their demos have learned."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from drjax.data import phantom
from drjax.data.images import crop
from drjax.diffusion import img2img, loading, text
from drjax.tasks.draug import finetune

pytestmark = pytest.mark.full


def lesion_area(image):
    """The share of the central retina that is a fifth brighter or darker than its surround."""
    green = image[..., 1].copy()
    surround = cv2.medianBlur(green, 11).astype(float)
    central = np.hypot(*(np.mgrid[:64, :64] - 31.5)) < 25
    return np.mean((np.abs(green - surround) > 0.2 * surround)[central])


def test_the_prompted_grade_steers_the_lesions(run_as_on_colab):
    runs, printed = run_as_on_colab("draug")
    assert "Demo:" in printed and "Demo:" in (runs / "draug/report.html").read_text()
    random, grades = np.random.default_rng(7), np.arange(50) % 5

    def eye(grade):
        drawn = phantom.draw(random, grade, phantom.CAMERAS["amber"], False)
        return crop.square(Image.fromarray(drawn), 64)

    def correlation(images):
        return stats.spearmanr(grades, [lesion_area(image) for image in images]).statistic

    assert correlation(map(eye, grades)) > 0.85, "the measure must follow real lesions"

    # One model, ten healthy eyes, and the same noise for each grade: only the prompt varies.
    model, tuned = loading.load("random:tiny"), finetune.load(runs / "draug")
    weights = tuned.weights("all-grades", model.weights)
    generate = img2img.make(model.networks, img2img.Sampling(0.5, 7.5, 20, "pndm"))
    parents = np.stack([eye(0) for _ in range(10)]).repeat(5, 0)
    for kind, prompts in {
        "words": model.tokenizer([text.prompt(grade) for grade in range(5)]),
        "learned tokens": tuned.prompts("all-grades", model.tokenizer),
    }.items():
        tokens = np.stack([model.tokenizer([text.CLASS_PROMPT] * 50), prompts[grades]], 1)
        images = np.uint8(255 * generate(weights, parents, tokens, np.arange(50) // 5))
        print(f"Rank correlation with {kind}: {correlation(images):.2f}")
        assert correlation(images) >= 0.5


def test_dgadr_learns(run_as_on_colab):
    runs, printed = run_as_on_colab("dgadr")
    print(printed)
    assert json.loads((runs / "dgadr/metrics.json").read_text())["targets"]["rose"]["qwk"] >= 0.6


def test_the_sweep_shows_its_table_and_figures(run_as_on_colab):
    runs, _ = run_as_on_colab("sweep")
    assert "DG-ADR (loss only)" in (runs / "sweep/table.md").read_text()
    assert list(runs.glob("sweep/figures/*.png"))


def test_the_generator_of_gues_beats_a_flat_output(run_as_on_colab):
    runs, printed = run_as_on_colab("gues")
    assert "Demo:" in printed and "Demo:" in (runs / "gues/report.html").read_text()
    entries = [json.loads(path.read_text()) for path in sorted(runs.glob("gues/journal/*.json"))]
    last = pd.DataFrame([row for entry in entries for row in entry["history"]])[-4:].mean()
    assert last["train/reconstruction"] < last["train/constant"]
