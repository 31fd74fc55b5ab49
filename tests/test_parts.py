import json

import jax
import numpy as np
import pandas as pd
import pytest

import drjax
from drjax import parts


def test_prepared_data_is_a_runs(data_root, finished_run):
    data = parts.prepare(data_root, target="rose", image_size=32)
    split = pd.read_csv(finished_run / "split.csv")
    for name in "train", "validation":
        rows = split[split["split"] == name]
        (batch,) = getattr(data, name).batch(1000)
        assert batch["grade"].tolist() == list(rows["grade"])
        assert [data.sources[number] for number in batch["domain"]] == list(rows["domain"])
    labels = pd.read_csv(data_root / "rose/labels.csv")
    crops = [parts.crop(data_root / "rose" / name, 37).tobytes() for name in labels["image"]]
    given = {example["image"].tobytes(): example["grade"] for example in data.targets["rose"]}
    assert given == dict(zip(crops, labels["grade"], strict=True))


def test_scores_are_a_runs(data_root, finished_run):
    table = pd.read_csv(finished_run / "predictions.csv")
    grades = pd.read_csv(data_root / "rose/labels.csv", index_col="image")["grade"][table["image"]]
    probabilities = table[[f"p{grade}" for grade in range(5)]].to_numpy()
    recorded = json.loads((finished_run / "metrics.json").read_text())["targets"]["rose"]
    scores = parts.scores(grades, probabilities)
    assert [scores["auc"], scores["qwk"]] == pytest.approx([recorded["auc"], recorded["qwk"]])
    with pytest.raises(drjax.DrjaxError, match="softmax"):
        parts.scores(grades, np.log(probabilities))


def test_augmentation_takes_the_configs_keys():
    images = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
    off = {"min_area": 1, "horizontal_flip": False, "jitter": 0, "hue": 0, "greyscale": 0}
    same = parts.augment(jax.random.key(0), images, 16, **off)
    np.testing.assert_allclose(same, parts.plain(images, 16), atol=1e-5)
    grey = parts.augment(jax.random.key(0), images, 16, **off | {"greyscale": 1})
    assert np.ptp(grey, axis=-1).max() < 1e-6
    with pytest.raises(drjax.DrjaxError, match=r"augment\.jitter"):
        parts.augment(jax.random.key(0), images, jiter=1)
    with pytest.raises(drjax.DrjaxError, match="uint8"):
        parts.plain(images / 255)


@pytest.mark.full
def test_the_notebooks_own_loop_learns(repository):
    cells = json.loads((repository / "colab/own_loop.ipynb").read_text())["cells"]
    (cell,) = [cell["source"] for cell in cells if cell["source"][0].startswith("%%writefile")]
    assert len(cell) < 40
    exec("".join(cell[1:]), names := {})
    assert names["scores"]["auc"] > 0.7
