"""What every config goes through: its folder, its task unless that is finished, and a summary."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from drjax import console, errors, files, records, scoring, stopping
from drjax.config import loading, settings
from drjax.data import mirror
from drjax.report import text, verdict
from drjax.tasks import workdir

# Each has `plan(experiment, folder)`, which makes every check and returns the work to be done.
_MODULES = {
    "grade": "train",
    "simclr": "pretrain",
    "draug": "synthesize",
    "pipeline": "pipeline",
    "adapt": "adapt",
    "sweep": "sweep",
}


def run(experiment: loading.Experiment, place: files.PathLike | None) -> dict[str, Any]:
    """Runs or resumes an experiment, and returns the content of its `metrics.json`."""
    config = experiment.config
    place = _default_folder(experiment.name, config) if place is None else place
    errors.require(
        config.task != "sweep" or not (files.is_bucket(place) or jax.process_count() > 1),
        "a sweep takes neither --hosts nor a bucket; give each machine its shard and num_shards, "
        "and all the same shared folder",
    )
    with stopping.on_sigterm(), mirror.of(place) as folder:
        if settings.is_demo(config):
            console.say(records.DEMO)
        plan(experiment, folder)()
        results = files.read_json(folder / workdir.METRICS, scoring.FORMAT_VERSION)
        shown = str(place).rstrip("/")
        if config.task in settings.STAGES:
            key = "network.backbone" if config.task == "simclr" else "data.synthetic"
            local = "ITS_LOCAL_COPY" if files.is_bucket(place) else shown
            console.say(f"To train a grader with the result, add --config.{key}={local}")
        elif config.task == "adapt":
            console.say(verdict.summary(results["targets"], results.get("changes")))
        elif config.task != "sweep":
            console.say(text.summary(results["targets"]))
        console.say(f"Report: {shown}/{workdir.REPORT}")
    return results


def plan(experiment: loading.Experiment, folder: Path) -> Callable[[], None]:
    """Makes every check, compiling and writing nothing, and returns what is left to do."""
    task = experiment.config.task
    workdir.check(folder, experiment.config)
    if workdir.is_finished(folder, task):
        return lambda: console.say(f"The run in {folder} is already finished.")
    # Only DR-Aug needs diffusers, which takes seconds to import.
    return importlib.import_module(f"drjax.tasks.{_MODULES[task]}").plan(experiment, folder)


def _default_folder(name: str, config: ConfigDict) -> Path:
    label = "demo" if settings.is_demo(config) else re.sub(r"\W+", "-", config.data.target or "all")
    return Path("runs", f"{name}-{label}")
