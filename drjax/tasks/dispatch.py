"""What every config goes through: its folder, its task unless that is finished, and a summary."""

import re
import tempfile
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import loading, settings
from drjax.evaluation import scoring
from drjax.report import text
from drjax.runtime import console, files, run_folder, run_mirror, stopping
from drjax.tasks import planning, requirements, workdir, workload
from drjax.tasks.sweep import grid
from drjax.tasks.sweep import run as sweep_task


def run(experiment: loading.Experiment, place: files.PathLike | None) -> dict[str, Any]:
    """Runs or resumes an experiment, and returns the content of its `metrics.json`."""
    config = experiment.config
    place = _default_folder(experiment.name, config) if place is None else place
    is_sweep = config.task == "sweep"
    errors.require(
        not is_sweep or jax.process_count() == 1,
        "a sweep's runs take one host each; give each machine its shard and num_shards, and all "
        "the same shared folder or bucket",
    )
    with stopping.on_sigterm(), run_mirror.of(place, is_sweep) as folder:
        if settings.is_demo(config):
            console.say(records.DEMO)
        _plan(experiment, folder)()
        results = files.read_json(folder / run_folder.METRICS, scoring.FORMAT_VERSION)
        shown = str(place).rstrip("/")
        if config.task in settings.STAGES:
            key = "network.backbone" if config.task == "simclr" else "data.synthetic"
            local = "ITS_LOCAL_COPY" if files.is_bucket(place) else shown
            console.say(f"To train a grader with the result, add --config.{key}={local}")
        elif config.task == "adapt":
            console.say(text.adaptation_summary(results["targets"], results.get("changes")))
        elif not is_sweep:
            console.say(text.summary(results["targets"]))
        console.say(f"Report: {shown}/{run_folder.REPORT}")
    return results


def show_plan(experiment: loading.Experiment, place: files.PathLike | None) -> None:
    """Makes a run's checks and tells its size. It writes to the caches, and nowhere else."""
    config = experiment.config
    place = _default_folder(experiment.name, config) if place is None else place
    if settings.is_demo(config):
        console.say(records.DEMO)
    with tempfile.TemporaryDirectory() as empty:
        if files.is_bucket(place):
            console.say(f"What {place} already holds is not checked.")
        folder = Path(empty) if files.is_bucket(place) else files.local(place)
        requirements.require([(config, folder)], grid.data_sets)
        console.say(workload.describe(_plan(experiment, folder).stages()))


def _plan(experiment: loading.Experiment, folder: Path) -> workload.Work:
    if experiment.config.task == "sweep":
        return workdir.plan_unless_finished(sweep_task.plan, experiment, folder)
    return planning.plan(experiment, folder)


def _default_folder(name: str, config: ConfigDict) -> Path:
    label = "demo" if settings.is_demo(config) else re.sub(r"\W+", "-", config.data.target or "all")
    return Path("runs", f"{name}-{label}")
