import io
import re
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax
from drjax import main
from drjax.config import loading
from drjax.engines import mean
from drjax.graders import storage
from drjax.screening import results
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined

COLUMNS = [f"p{grade}" for grade in range(5)]


@pytest.fixture(scope="module")
def photos(data_root):
    return sorted(data_root.glob("rose/images/*"))[:4]


@pytest.fixture(scope="module")
def grader(finished_run):
    return drjax.load(finished_run)


@pytest.fixture
def png(photos, tmp_path):
    Image.open(photos[0]).save(tmp_path / "eye.png")
    return tmp_path / "eye.png"


def test_the_four_forms_of_a_photograph_get_one_result(grader, png):
    forms = [png, png.read_bytes(), Image.open(png), np.asarray(Image.open(png))]
    table = grader.predict(forms)
    assert list(table["image"]) == [png.as_posix(), "<item 1>", "<item 2>", "<item 3>"]
    assert list(table["status"]) == ["ok"] * 4
    assert len(table.drop(columns="image").round(5).drop_duplicates()) == 1
    for form in (*forms, np.stack(forms[3:])):
        np.testing.assert_allclose(grader.predict(form)[COLUMNS], table[COLUMNS][:1], atol=1e-5)


def test_a_pillow_image_is_turned_upright_as_its_file_is(grader, png):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.open(png).rotate(90, expand=True).save(file, "PNG", exif=exif)
    upright, turned = grader.embed([png, Image.open(file)])
    np.testing.assert_allclose(turned, upright, atol=1e-5)


@pytest.mark.parametrize(
    "item", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((9, 9), np.uint8), None]
)
def test_another_form_is_refused(grader, png, item):
    with pytest.raises(drjax.DrjaxError, match=r"item 1 is .*uint8 RGB arrays"):
        grader.predict([png, item])


def test_embeddings_keep_their_places_and_give_the_probabilities(
    grader, finished_run, photos, capsys
):
    features = grader.embed([photos[0], b"no picture", photos[1], photos[0]])
    assert np.isnan(features).any(1).tolist() == [False, True, False, False]
    assert "1 of 4 photographs were not read, such as number 1" in capsys.readouterr().out
    head = storage.load(finished_run).variables["params"]["head"]
    odds = np.exp(features[[3, 2]] @ head["kernel"] + head["bias"])
    expected = grader.predict(photos[:2])[COLUMNS]
    np.testing.assert_allclose(odds / odds.sum(1, keepdims=True), expected, atol=1e-5)
    with pytest.raises(drjax.DrjaxError, match="not an image"):
        grader.embed(b"no picture")


def test_an_explanation_shows_the_crop(grader, png):
    missing, shown = grader.explain([png.with_name("none.png"), png])
    assert missing is None
    np.testing.assert_array_equal(shown.crop, drjax.parts.crop(png, len(shown.crop)))
    assert shown.heat.shape == shown.crop.shape[:2] == shown.picture.shape[:2]
    assert 0 <= shown.heat.min() < shown.heat.max() == pytest.approx(1)


def test_several_models_give_their_mean(grader, finished_run, photos, tmp_path):
    other = storage.load(finished_run)
    head = other.variables["params"]["head"]
    head["bias"] += np.float32([0, 0, 0, 0, 3])
    storage.save(other, tmp_path / "other")
    alone = [each.predict(photos)[COLUMNS] for each in (grader, drjax.load(tmp_path / "other"))]
    models, out = [f"--model={finished_run}", f"--model={tmp_path}/other"], tmp_path / "g.csv"
    assert main.main(["predict", *map(str, photos), *models, f"--out={out}"]) == 0
    for table in pd.read_csv(out), drjax.load([finished_run, tmp_path / "other"]).predict(photos):
        np.testing.assert_allclose(table[COLUMNS], sum(alone) / 2, atol=1e-4)
        assert list(table["grade"]) == list(table[COLUMNS].to_numpy().argmax(1))


def test_one_members_doubt_is_the_ensembles():
    def answer(**scores):
        return Answer(np.eye(5)[0], scores)

    answers = [answer(quality=-5, oedema=0.75), answer(quality=1, oedema=0.5, fundus=2)]
    both = mean.combine(answers, [Decision()] * 2)
    assert both.scores == {"quality": 1, "oedema": 0.625, "fundus": 2, "member_refers": 0}
    mixed = mean.decision([Decision("median", 0.2), Decision("cuts", 0.4, cuts=[1, 2, 3, 4])])
    assert (mixed.rule, mixed.threshold) == ("likeliest", None)


@pytest.mark.parametrize(("risks", "outcome"), [((0.15, 0.05), "refer"), ((0.09, 0.45), "clear")])
def test_an_ensemble_refers_by_each_members_own_threshold(risks, outcome):
    """The mean of the thresholds, 0.3, would clear both."""
    decisions = [Decision(threshold=0.1), Decision(threshold=0.5)]
    both = mean.combine([Answer(np.array([1 - risk, 0, risk, 0, 0])) for risk in risks], decisions)
    metadata = ModelMetadata("", 0, mean.decision(decisions))
    assert results.decide(metadata, Examined("ok"), both).outcome == outcome


def test_an_ensemble_takes_each_members_shift_once():
    decisions = [Decision(shift=float(np.log(0.25))), Decision()]
    both = mean.combine([Answer(np.array([0.5, 0.5, 0, 0, 0]))] * 2, decisions)
    assert both.probabilities[0] == pytest.approx((0.8 + 0.5) / 2)
    assert mean.decision(decisions).shift == 0


def test_a_command_that_takes_one_model_refuses_two(refusal):
    line = refusal("calibrate", "x", "--labels=l.csv", "--model=a", "--model=b", "--out=site")
    assert "--model is given twice" in line


@pytest.mark.slow
def test_a_config_dict_runs_with_a_callback(small, finished_run, tmp_path, repository):
    config = runpy.run_path(repository / "configs/dgadr.py")["get_config"]()
    config.update_from_flattened_dict(small | {"data.root": str(small["data.root"])})
    before, seen = config.to_dict(), []
    results = drjax.run(config, workdir=tmp_path, callback=lambda *row: seen.append(row))
    assert config.to_dict() == before
    assert results == drjax.run("configs/dgadr.py", workdir=finished_run, overrides=small)
    assert [row[:2] for row in seen] == [(str(tmp_path), step) for step in range(1, 19)]
    curve = [scalars["validation/auc"] for *_, scalars in seen if "validation/auc" in scalars]
    assert results["validation"]["auc"] == pytest.approx(max(curve))


def test_the_demo_overlay_leaves_what_a_program_set():
    config = drjax.config.defaults("cpu")
    config.train.num_steps = 7
    loaded = loading.load(config, {}).config
    assert (loaded.train.num_steps, loaded.network.backbone) == (7, "random:tiny")


@pytest.mark.hub
def test_the_readmes_example_runs(repository, photos, tmp_path, monkeypatch):
    example = re.search(r"(?s)```python\n(.*?)```", (repository / "README.md").read_text())[1]
    (tmp_path / "photos").mkdir()
    for path in tmp_path / "photos/a.jpg", tmp_path / "eye.jpg":
        shutil.copy(photos[0], path)
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    assert len(names["grades"]) == len(names["features"]) == 1
    assert set(names["shown"].lesions) == set(drjax.records.LESIONS.values())
