"""The examples of the released manual, as a user would type them."""

import json
import re
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax

FILTERS = """
import sys, warnings
import drjax
warnings.simplefilter("default")
before = list(warnings.filters)
drjax.load(sys.argv[1]).predict(sys.argv[2] + "/rose/images/0000_left.jpg")
try:
    drjax.run("erm", workdir=sys.argv[1], overrides={"data.root": sys.argv[2]})
except drjax.DrjaxError:
    assert warnings.filters == before
else:
    sys.exit("the folder holds another run")
"""
# As for users: with the compiler's optimizations, and the cache in its usual place
AS_A_USER = f"""
set -e
unset DRJAX_CACHE XDG_CACHE_HOME XLA_FLAGS JAX_DISABLE_MOST_OPTIMIZATIONS
drjax() {{ {sys.executable} -m drjax.main "$@"; }}
"""


def test_the_calls_of_the_python_page(finished_run, data_root, small):
    results = drjax.run(config="configs/dgadr.py", workdir=finished_run, overrides=small)
    assert results["targets"]["rose"]["count"] == 30 and "qwk" in results["validation"]
    grader, eye = drjax.load(path=finished_run, precision="float32"), "rose/images/0000_left.jpg"
    items = [data_root / eye, (data_root / eye).read_bytes(), Image.open(data_root / eye)]
    table = grader.predict(items, names=None)
    assert {"image", "status", "grade", "p0", "refer", "outcome", "reason"} <= set(table)
    assert list(table["image"][1:]) == ["<item 1>", "<item 2>"]
    visits = grader.visits(data_root / "rose/images", names="{patient}_{eye}")
    assert len(visits) == 15 and {"patient", "outcome", "left_grade", "scope"} <= set(visits)
    assert len(grader.embed(items)) == 3
    (shown,) = grader.explain(items[0])
    assert shown.picture.shape == shown.crop.shape and shown.lesions == {}
    assert drjax.config.defaults("cpu", task="grade").train.num_steps > 0
    with pytest.raises(drjax.DrjaxError):
        drjax.load("absent")


def test_the_losses_of_the_python_page():
    logits, grades = np.zeros((4, 5), np.float32), np.array([0, 0, 1, 1])
    focal = drjax.losses.focal(logits=logits, grades=grades, gamma=2.0)
    assert focal == pytest.approx(0.8**2 * np.log(5))
    alignment = jax.grad(
        lambda x: drjax.losses.domain_alignment(
            features=x, grades=grades, domains=np.array([0, 1, 0, 1]), margin=0.1, num_neighbors=5
        )
    )
    assert np.abs(alignment(np.eye(4, dtype=np.float32))).max() > 0


@pytest.mark.slow
def test_the_readmes_demo_and_the_tutorial_that_follows_it(
    repository, offline_path, tmp_path, monkeypatch
):
    blocks = re.findall(r"(?s)```\n(.*?)```", (repository / "docs/tutorial.md").read_text())
    commands = [block for block in blocks if block.startswith(("drjax ", "cp "))]
    assert commands[0].removeprefix("drjax").strip() in (repository / "README.md").read_text()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", f"{offline_path}:{repository}")
    script = AS_A_USER + "".join(commands)
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    demo, scored = (
        json.loads((tmp_path / name / "metrics.json").read_text())
        for name in ("runs/dgadr-demo", "scores")
    )
    assert demo["demo"] and demo["targets"]["rose"]["qwk"] >= 0.6
    assert scored["targets"]["clinic"]["confusion"] == demo["targets"]["rose"]["confusion"]
    assert len(pd.read_csv(tmp_path / "visits.csv")) == 100
    for name in "grades.html", "site/model.json", "runs/adapted/predictions.csv":
        assert (tmp_path / name).exists()


@pytest.mark.slow
def test_the_callers_warning_filters_are_left_alone(finished_run, data_root, repository):
    subprocess.run(
        [sys.executable, "-c", FILTERS, finished_run, data_root], cwd=repository, check=True
    )
