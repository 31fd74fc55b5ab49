"""Writes `ebf9ff6.tar.xz`: what that release stores, where it differs from the one before.

    git worktree add ../released ebf9ff6
    PYTHONPATH=../released python tests/released/make_ebf9ff6.py

The archive is never made again by later code, as its purpose is to stay as users have it.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import make_f3913ca as earlier
import numpy as np
import pandas as pd
from PIL import Image

import drjax
from drjax import main
from drjax.data import phantom

VENDOR = """import numpy as np


def grade(crops):
    odds = np.exp(-((crops.mean((1, 2, 3))[:, None] / 15 - 1 - np.arange(5)) ** 2))
    return odds / odds.sum(1, keepdims=True)
"""
PROBABILITIES = ["p0", "p1", "p2", "p3", "p4"]


def command(*words):
    assert main.main(list(map(str, words))) == 0


def labels_that_follow(table, path):
    """Calibration refuses labels that are unrelated to the grader."""
    table = table.dropna(subset="grade")
    ranks = pd.Series(table[PROBABILITIES].to_numpy() @ np.arange(5)).rank(method="first")
    grades = pd.qcut(ranks, 5, labels=False).to_numpy()
    table[["image"]].assign(grade=grades).to_csv(path, index=False)
    return path


def make(top, scratch):
    commands, data = {}, top / "data"

    def run(name, config, values):
        commands[name] = {"config": config, "overrides": values}
        drjax.run(config, workdir=top / name, overrides=values)

    phantom.write(scratch / "all", num_patients=32)
    for name in "amber", "rose":
        shutil.copytree(scratch / "all" / name, data / name)
    for path in data.glob("*/images/*"):
        Image.open(path).save(path, quality=60)
    names = [path.relative_to(data) for path in sorted(data.glob("amber/images/*"))]
    oedema = pd.DataFrame({"image": names, "oedema": np.arange(len(names)) % 2})
    oedema.to_csv(top / "oedema.csv", index=False)
    values = earlier.GRADING | {
        "data.root": str(data),
        "findings.oedema": str(top / "oedema.csv"),
        "screening.fundus_margin": 3.0,
    }
    with earlier.stopping_at_the_first_checkpoint():
        run("stopped/run", "erm", values)
    run("whole/run", "erm", values)
    shutil.rmtree(top / "whole/run/checkpoints", ignore_errors=True)
    model, photos = top / "whole/run", data / "rose/images"
    command("export", model, "--out", top / "exported.onnx")
    command("predict", photos, "--model", model, "--out", top / "grades.csv")

    labels = labels_that_follow(pd.read_csv(top / "grades.csv"), scratch / "labels.csv")
    command("calibrate", photos, "--labels", labels, "--model", model, "--out", top / "site")
    command("predict", photos, "--model", top / "site", "--out", top / "site.csv")

    (top / "vendor.py").write_text(VENDOR)
    exec(VENDOR, vendor := {})
    paths, function = sorted(photos.iterdir()), f"{top}/vendor.py:grade"
    table = pd.DataFrame(vendor["grade"](np.stack([drjax.parts.crop(path, 32) for path in paths])))
    table = table.set_axis(PROBABILITIES, axis=1).assign(image=paths, grade=0)
    labels = labels_that_follow(table, scratch / "labels.csv")
    flags = "--labels", labels, "--model", function, "--image-size", 32
    command("calibrate", photos, *flags, "--out", top / "function")
    flags = "--model", top / "function", "--grader", function
    command("predict", photos, *flags, "--out", top / "function.csv")

    stream = {"model": str(model), "adapter": "prevalence", "data.root": str(top / "camera")}
    stream |= {"stream.batch_size": 4, "stream.order": "name", "prevalence.source": "5,1,2,1,1"}
    (top / "camera").mkdir()
    for number, path in enumerate(paths[:12]):
        shutil.copy(path, top / "camera")
        if number == 7:
            run("stopped/stream", "gues", stream)
    run("whole/stream", "gues", stream)
    (top / "commands.json").write_text(json.dumps(commands, indent=2))


def tidy(top):
    """Takes out the machine's name and paths, and what no later run reads."""
    for path in [*top.rglob("events.*"), *top.rglob("__pycache__/*")]:
        path.unlink()
    for path in top.rglob("*"):
        if path.suffix in (".json", ".csv", ".html"):
            path.write_text(path.read_text().replace(str(top), earlier.PLACE))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "released").resolve()
        os.environ["DRJAX_CACHE"] = f"{temporary}/cache"
        make(folder, Path(temporary, "scratch"))
        tidy(folder)
        shutil.make_archive(str(Path(__file__).with_name("ebf9ff6")), "xztar", folder)
