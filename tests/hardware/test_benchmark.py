import itertools
import json
import os
import shutil
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from benchmarks import check, run, timing
from drjax.models import resnet


def test_compiling_waiting_and_work_are_told_apart(monkeypatch):
    now, costs = [0.0], iter([12, 2, 2, 2, 2, 2, 2])

    def spend(seconds):
        now[0] += seconds
        return np.float32(0)

    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    batches = map(spend, itertools.repeat(0.5))
    workload = timing.Workload(
        batches, lambda _: spend(next(costs)), 10, {}, lambda: 2**31, lambda: 5e9
    )
    assert timing.measure(workload, 4) == {
        "images_per_second": 4,
        "compile_seconds": 10,
        "peak_gib": 2,
        "input_wait": 0.2,
        "gflops": 2,
    }


@pytest.mark.torch
@pytest.mark.full
def test_the_benchmark_measures_every_part(tmp_path, monkeypatch):
    """A tiny network stands in for ResNet-50, so only PyTorch's workers leave this process."""
    isolated, out = timing.isolated, tmp_path / "speed.json"

    def call(function, *arguments):
        has_workers = set(run.BASELINES) & set(arguments)
        return isolated(function, *arguments) if has_workers else function(*arguments)

    small = ["--batch-size=4", "--image-size=32", "--steps=1", "--rounds=1"]
    monkeypatch.setattr(sys, "argv", ["run.py", f"--json={out}", *small])
    monkeypatch.setattr(timing, "isolated", call)
    monkeypatch.setitem(resnet.ARCHITECTURES, "resnet50", resnet.ARCHITECTURES["tiny"])
    with mock.patch.dict(os.environ):
        run.main()
    results = json.loads(out.read_text())
    assert list(results["train"]) == list(results["infer"]) == ["drjax", *run.BASELINES]
    for part in "train", "infer", "transformer", "grade", "pretrain", "diffusion":
        own = results[part]["drjax"]
        assert own["gflops"] > 0 and 0 < own["input_wait"] < 1
        assert own["rounds"] == [own["images_per_second"]]
    assert set(results) >= {"feed", "products"} and set(results["prepare"]) >= {"drjax", "pillow"}
    times = results["adapt"]["adapter_ms"] | results["adapt"]["gues_step_ms"]
    assert list(times) == ["shot_im", "tent", "sar", "gues", "drjax", "eager_torch"]
    assert all(0.01 < milliseconds < 1e4 for milliseconds in times.values())


@pytest.mark.full
def test_an_imitated_tpu_passes_the_accelerator_check(monkeypatch, capsys):
    monkeypatch.setenv("DRJAX_IMITATE", "tpu")
    assert check.main(["--no-speed"]) == 0
    assert capsys.readouterr().out.count("ok  ") == 6


@pytest.mark.parametrize(
    ("change", "outcome"), [(0, "identical"), (0.02, "FAIL"), (np.nan, "FAIL")]
)
def test_the_accelerator_check_notices_other_probabilities(
    finished_run, tmp_path, capsys, change, outcome
):
    shutil.copy(finished_run / "history.json", tmp_path)
    table = pd.read_csv(finished_run / "predictions.csv")
    table.loc[3, "p2"] += change
    table.to_csv(tmp_path / "predictions.csv", index=False)
    assert check.compare("Run", tmp_path, finished_run, "float32") == (outcome != "FAIL")
    assert outcome in capsys.readouterr().out
