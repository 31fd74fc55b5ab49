"""Distillation, and a saved model as a function."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special

import drjax
from drjax import parts, records
from drjax.config import loading
from drjax.data import provenance
from drjax.graders import storage
from drjax.methods import distill
from drjax.tasks import inputs
from drjax.tasks.grade import first_weights, teaching, training_data

KEEPS_A_TEACHER = """
import drjax.parts
from drjax.records import Method

def make(setup):
    teacher = drjax.parts.grader({run!r})

    def init(key, batch):
        params, frozen, carry = setup.init(key, batch)
        params["backbone"]["gain"] = 1.0 + 0 * params["head"]["bias"]
        carry["batch_stats"]["count"] = 0.0
        return params, {{**frozen, "teacher": teacher}}, carry

    def loss(params, frozen, carry, batch, key, step):
        views = setup.view(batch, key)
        out = setup.forward(params, frozen, carry, batch, key, views)
        gap = ((out.logits - frozen["teacher"](views)) ** 2).mean()
        return out.total(setup.grade_loss(out.logits, batch), gap)

    return Method(init, loss)
"""


def test_the_divergence_is_hintons():
    random = np.random.default_rng(0)
    student, teacher = random.normal(size=(2, 6, 5))
    p, q = special.softmax(teacher / 3, 1), special.softmax(student / 3, 1)
    found = distill.divergences(student, special.softmax(teacher, 1), 3.0)
    np.testing.assert_allclose(found, 9 * (p * np.log(p / q)).sum(1), atol=1e-5)


def test_each_photograph_gets_the_teachers_answer_for_it(small, finished_run):
    values = {"method.teacher": f"{finished_run},{finished_run}", "network.image_size": 48}
    config = loading.load("distill", small | values).config
    start = first_weights.load(config, config.network.backbone)
    listings = inputs.survey(config.data)
    data = training_data.prepare(config, listings, None, start, teaching.load(config))
    train, unlabelled = training_data.examples(config, data, asks_teacher=True)
    sources = data.prepared.sources.set_index("row")["source"]
    teacher = storage.load(finished_run)
    for examples in train, unlabelled:
        crops = [parts.crop(sources[row], teacher.crop_size) for row in examples.rows]
        np.testing.assert_allclose(examples.teacher, teacher.grade_all(crops), atol=1e-5)


@pytest.mark.slow
def test_a_student_has_seen_what_its_teacher_saw(small, finished_run, tmp_path, flags, refusal):
    values = {"method.teacher": finished_run, "data.sources": "amber", "train.batch_size": 8}
    values |= {"train.selection": "last", "train.unlabelled_batch_size": 8}
    drjax.run("distill", workdir=tmp_path / "run", overrides=small | values)
    seen, _ = provenance.read(tmp_path / "run/model/seen.safetensors")
    assert seen.domains == ["amber", "dusk", "pale"] and len(seen.digests) == 90
    rows = json.loads((tmp_path / "run/history.json").read_text())["rows"]
    assert rows[-1]["train/penalty"] > 0
    leak = flags(tmp_path / "leak", values | {"data.target": "pale"}, "distill")
    assert "was trained on pale, which is a target here" in refusal(*leak)


def test_a_saved_model_is_a_pure_function(finished_run, data_root):
    paths = sorted((data_root / "rose/images").iterdir())[:4]
    grader, size = parts.grader(finished_run), storage.load(finished_run).crop_size
    crops = np.stack([parts.crop(path, size) for path in paths])
    table = pd.read_csv(finished_run / "predictions.csv").set_index("image")
    expected = table.loc[[f"images/{path.name}" for path in paths], records.PROBABILITY_COLUMNS]
    call = jax.jit(lambda function, images: function(images))
    for images in crops, crops / np.float32(255):
        np.testing.assert_allclose(call(grader, images), expected, atol=1e-4)


@pytest.mark.slow
def test_a_methods_own_entries_stay_out_of_the_model(small, finished_run, tmp_path):
    (tmp_path / "own.py").write_text(KEEPS_A_TEACHER.format(run=str(finished_run)))
    values = {"method.name": f"{tmp_path}/own.py:make", "train.num_steps": 2}
    drjax.run("erm", workdir=tmp_path / "run", overrides=small | values)
    saved, usual = (storage.load(run).variables for run in (tmp_path / "run", finished_run))
    assert jax.tree.structure(saved) == jax.tree.structure(usual)
