"""The fundus checks, on features whose geometry is known."""

import numpy as np
import pytest

from drjax.graders import calibration, model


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
    check = calibration.fundus_subspace_check(known, 1.25, 32)
    assert fails(check, strangers).all() and not fails(check, others).any()
    assert not fails(calibration.fundus_check(known, 1.25), strangers).any()
