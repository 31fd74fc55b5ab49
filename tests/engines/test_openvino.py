"""The engine that grades with OpenVINO."""

import subprocess
import sys
import threading
import time
from concurrent import futures

import numpy as np
import pytest

import drjax
from drjax import records
from drjax.engines import opening, openvino_runtime

GRADES = """
import sys, drjax
assert len(drjax.load(sys.argv[1]).predict(sys.argv[2])) == 30
assert "openvino" in sys.modules and not any("telemetry" in name for name in sys.modules)
"""


def test_the_first_call_is_alone_and_the_others_are_not(monkeypatch):
    monkeypatch.setattr(openvino_runtime, "_HAS_RUN", threading.Event())
    together, events = threading.Barrier(2, timeout=60), []

    def run(crops):
        events.append("starts")
        if len(events) == 1:
            time.sleep(0.2)
        else:
            together.wait()
        events.append("ends")

    with futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda crops: openvino_runtime.first_alone(run, crops), range(3)))
    assert events == ["starts", "ends", "starts", "starts", "ends", "ends"]


@pytest.mark.slow
def test_a_model_made_for_it_grades_near_float32_and_offline(
    small, data_root, tmp_path, monkeypatch, offline_path, repository
):
    values = {"network.backbone": "random:tiny_vit", "screening.openvino": True}
    drjax.run("erm", workdir=tmp_path, overrides=small | values | {"train.num_steps": 2})
    assert opening.open_model(tmp_path).runtime.startswith("openvino")
    found = drjax.load(tmp_path).predict(data_root / "rose")[records.PROBABILITY_COLUMNS]
    command = sys.executable, "-c", GRADES, tmp_path, data_root / "rose"
    monkeypatch.setenv("PYTHONPATH", str(offline_path))
    subprocess.run(command, cwd=repository, check=True, timeout=300)
    monkeypatch.setenv("DRJAX_ENGINE", "jax")
    exact = drjax.load(tmp_path).predict(data_root / "rose")[records.PROBABILITY_COLUMNS]
    assert exact.notna().any(axis=None)
    np.testing.assert_allclose(found.to_numpy(float), exact.to_numpy(float), atol=0.02)
