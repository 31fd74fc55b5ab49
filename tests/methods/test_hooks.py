"""What a user's method can ask for, and the manual's examples that ask for it."""

import json
import runpy
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import drjax
from drjax import records
from drjax.augment import views
from drjax.config import loading
from drjax.methods import grading
from drjax.models import classifier
from drjax.tasks.grade import run as grade_run
from drjax.training import loop
from tests import manual

KEY = jax.random.key(0)


class Planned(Exception):
    pass


@pytest.fixture
def plan_job(small, tmp_path, monkeypatch):
    """The job that a config would train, and its run's folder."""

    def stop(job, folder):
        raise Planned(job, folder)

    def plan(config, changes):
        monkeypatch.setattr(loop, "train", stop)
        folder = tmp_path / f"run-{len(list(tmp_path.iterdir()))}"
        with pytest.raises(Planned) as planned:
            grade_run.plan(loading.load(config, small | changes), folder)()
        return planned.value.args

    return plan


def test_a_method_sees_every_stage_and_what_it_returns_goes_on():
    images = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    batch = records.Batch(images, np.ones(2, bool))
    setup = grading.GradingSetup(classifier.Classifier("tiny"), {}, 0, 32, views.Policy(), *[0] * 3)
    trees, shapes = setup.init(KEY, batch), {}

    def look(stage, maps):
        shapes[stage] = maps.shape[1:]
        return maps

    def features(hook):
        return jax.jit(lambda: setup.forward(*trees, batch, KEY, after_stage=hook).features)()

    np.testing.assert_array_equal(features(look), features(None))
    assert shapes == {0: (8, 8, 16), 1: (8, 8, 16), 2: (4, 4, 32), 3: (2, 2, 64), 4: (1, 1, 128)}
    assert (features(lambda stage, maps: 0 * maps + 7 if stage == 4 else maps) == 7).all()


def test_mixstyle_gives_each_photograph_a_style_between_two(tmp_path):
    mix_styles = runpy.run_path(str(manual.save("mixstyle.py", tmp_path)))["mix_styles"]
    maps = np.random.default_rng(0).normal(size=(2, 4, 4, 3)).astype(np.float32)
    maps[1] = 5 * maps[1] + 10
    mixed = jax.jit(jax.vmap(lambda key: mix_styles(key, maps, 1.0)))(jax.random.split(KEY, 32))

    def content(x):
        return (x - x.mean((-2, -3), keepdims=True)) / x.std((-2, -3), keepdims=True)

    np.testing.assert_allclose(content(mixed), np.broadcast_to(content(maps), mixed.shape), 0, 1e-3)
    means, (low, high) = mixed.mean((2, 3)), maps.mean((1, 2))
    assert (low - 1e-4 <= means).all() and (means <= high + 1e-4).all()
    assert (means[:, 0] > low + 1).any()


def test_the_target_reaches_a_method_only_if_the_config_says_so(plan_job, data_root, tmp_path):
    config = manual.save("self_training.py", tmp_path)
    extra = shutil.copytree(data_root / "rose/images", tmp_path / "extra")
    shutil.copytree(data_root / "pale/images", extra / "others")

    def used(changes):
        job, folder = plan_job(config, {"train.unlabelled_batch_size": 30} | changes)
        (batch,) = job.batches(0, 1)
        assert batch.unlabelled.grade is None and batch.unlabelled.domain is None
        crops = {image.tobytes() for image in np.asarray(batch.unlabelled.image)}
        return set(pd.read_csv(folder / "unlabelled.csv")["domain"]), crops

    (named, target), (usual, sources) = used({"data.unlabelled": "Target"}), used({})
    assert named == {"rose"} and len(target) == 30
    assert len(usual) == 3 and "rose" not in usual and not sources & target
    in_folder, without_copies = used({"data.unlabelled": extra})
    assert in_folder == {"extra"} and len(without_copies) == 30 and not without_copies & target
    with pytest.raises(drjax.DrjaxError, match="rose is a target"):
        used({"data.unlabelled": data_root / "rose"})
    with pytest.raises(drjax.DrjaxError, match="erm uses no unlabelled photographs"):
        plan_job("erm", {"train.unlabelled_batch_size": 16})


@pytest.mark.slow
def test_self_training_is_called_adaptation_and_reads_no_grade_of_the_target(small, tmp_path):
    config, root = manual.save("self_training.py", tmp_path), tmp_path / "data"
    shutil.copytree(small["data.root"], root)
    changes = {"data.root": root, "data.unlabelled": "target", "method.confidence": 0.3}

    def train(name):
        assert drjax.run(config, workdir=tmp_path / name, overrides=small | changes)["adaptation"]
        return (tmp_path / name / "model/model.safetensors").read_bytes()

    first, labels = train("first"), pd.read_csv(root / "rose/labels.csv")
    assert "scores are those of adaptation" in (tmp_path / "first/report.html").read_text()
    history = json.loads((tmp_path / "first/history.json").read_text())["rows"]
    assert max(row["train/penalty"] for row in history) > 0
    labels["grade"] = np.roll(labels["grade"], 3)
    labels.to_csv(root / "rose/labels.csv", index=False)
    assert train("second") == first


@pytest.mark.slow
def test_mixstyle_trains_on_batches_that_the_domains_share(plan_job, tmp_path, monkeypatch):
    job, folder = plan_job(manual.save("mixstyle.py", tmp_path), {"optimizer.name": "adam"})
    monkeypatch.undo()
    assert all(sorted(np.bincount(batch.domain)) == [5, 5, 6] for batch in job.batches(0, 4))
    losses = [row["train/loss"] for row in loop.train(job, folder).history]
    assert np.mean(losses[-4:]) < np.mean(losses[:4])
