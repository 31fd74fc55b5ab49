"""The fundus and quality checks, on features whose geometry is known."""

import numpy as np
import pytest
from sklearn import linear_model

from drjax.calibration import checks
from drjax.graders import model


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def eyes(random, count):
    """Spread widely in a plane, as grades are after tuning."""
    rows = random.normal(0, 0.01, (count, 200))
    angles = random.uniform(-1, 1, count)
    rows[:, 0], rows[:, 1] = np.cos(angles), np.sin(angles)
    return unit(rows)


def fails(check, features):
    measures = model.Measures(np.zeros((len(features), 5)), features, None, None, None)
    outputs = model.outputs_from({model.CHECKS: {"fundus": check}}, measures)
    return np.asarray(outputs["fundus"]) > 0


@pytest.mark.parametrize("count", [20, 500], ids=["fewer photographs than directions", "many"])
def test_the_subspace_tells_apart_what_the_mean_cannot(count):
    random = np.random.default_rng(0)
    known, others = eyes(random, count), eyes(random, 100)
    strangers = unit(np.eye(200)[0] + 0.4 * np.eye(200)[100:])
    check = checks.fundus_check(known, 1.25, 32)
    assert fails(check, strangers).all() and not fails(check, others).any()
    to_the_mean = [np.linalg.norm(rows - known.mean(0), axis=1) for rows in (strangers, known)]
    assert to_the_mean[0].max() < to_the_mean[1].max()


def test_the_quality_check_does_not_lean_on_faint_features_in_which_cameras_differ():
    random = np.random.default_rng(0)
    is_poor = random.random(900) < 0.5
    haze = np.where(is_poor, 0.8, -0.8) + random.normal(size=900)
    features = np.c_[haze[:, None] + random.normal(size=(900, 100)), random.normal(size=(900, 900))]
    check = checks.quality_check(features[:600], is_poor[:600])
    assert np.mean(fails(check, features[600:]) == is_poor[600:]) > 0.72  # At best 0.79

    gradable = features[600:][~is_poor[600:]]
    cameras = np.c_[np.zeros((20, 100)), 3 * random.normal(size=(20, 900))]
    weak = linear_model.LogisticRegression(C=0.003).fit(features[:600], is_poor[:600])
    ours = np.std([fails(check, gradable + camera).mean() for camera in cameras])
    assert ours < 0.8 * np.std([weak.predict(gradable + camera).mean() for camera in cameras])


def test_the_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (20_000, 5))
    grades = np.argmax(logits + random.gumbel(size=logits.shape), 1)
    assert checks.temperature(3 * logits, grades) == pytest.approx(3, rel=0.03)
