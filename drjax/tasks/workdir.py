"""A run's folder, which belongs to one config, one set of source data and one process."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, files, hosts, scoring
from drjax.config import loading, recipe, settings
from drjax.data import mirror, overlap, synthetic, tables
from drjax.models import weights
from drjax.report import stage

FORMAT_VERSION = 1  # Of config.json and history.json, and so of the folder's layout
CONFIG, SPLIT, HISTORY, MODEL = "config.json", "split.csv", "history.json", "model"
PREDICTIONS, METRICS, REPORT = "predictions.csv", "metrics.json", "report.html"
SYNTHETIC = "synthetic.csv"
ADAPTER, JOURNAL, ADAPTED = "adapter.safetensors", "journal", "adapted"
RUNS, STAGES, RESULTS, MARKDOWN, LATEX = "runs", "stages", "results.csv", "table.md", "table.tex"
RESAMPLES = "resamples"
_RESULTS = {
    "grade": (MODEL, PREDICTIONS),
    "pipeline": (MODEL, PREDICTIONS),
    "simclr": (weights.BACKBONE,),
    "draug": (f"{synthetic.FOLDER}/{synthetic.TABLE}",),
}
_OWN = (MODEL, PREDICTIONS, REPORT, METRICS, SPLIT, HISTORY, SYNTHETIC, "checkpoints")
_ALSO_OWN = {
    **dict.fromkeys(settings.STAGES, (weights.BACKBONE, synthetic.FOLDER, "models", "sheet.png")),
    "adapt": (ADAPTER, JOURNAL, ADAPTED),
    "sweep": (RUNS, STAGES, RESAMPLES, RESULTS, MARKDOWN, LATEX),
}
FREE_TO_CHANGE = (
    "_every_steps",
    "report.photographs_per_domain",
    "diffusion.shard",
    "diffusion.rematerialize",
)


def check(folder: Path, config: ConfigDict) -> None:
    """Refuses a folder that holds anything of another run."""
    remedy = "choose another --workdir"
    errors.require(not folder.is_file(), f"{folder} is a file; {remedy}")
    unlabelled = config.get("simclr", config).get("unlabelled", "")
    for key, roots in (
        ("data.root", [config.data.root]),
        ("an unlabelled folder", loading.between_commas(unlabelled)),
    ):
        errors.require(
            not any(root and folder.resolve().is_relative_to(root) for root in roots),
            f"{folder} is inside {key}, which is never written to; {remedy}",
        )
    has_no_grades = config.task == "adapt" and not (folder / JOURNAL).exists()
    if has_no_grades and _stored_task(folder) == "adapt":
        return  # So that a grader's settings can be mended after its first call has failed
    if config.task == "sweep" == _stored_task(folder):
        return  # A sweep may grow. Each of its runs checks its own folder.
    if not (folder / CONFIG).exists():
        for name in (*_OWN, *_ALSO_OWN.get(config.task, ())):
            errors.require(not (folder / name).exists(), f"{folder} already has {name}; {remedy}")
        return
    # A key that is newer than the stored run stood at its default there.
    stored = {**settings.RECIPES[config.task].defaults, "task": "grade"}
    wanted = recipe.flatten(json.loads(config.to_json()))
    # The papers' presets have switched this one on since. `split.csv` shows any effect of it.
    stored |= recipe.pick(wanted, overlap.KEY)
    stored |= recipe.flatten(files.read_json(folder / CONFIG, FORMAT_VERSION))
    keys = sorted(key for key in {*stored, *wanted} if not key.endswith(FREE_TO_CHANGE))
    for key in ("task", "method.name", *keys):
        errors.require(
            stored.get(key) == wanted.get(key),
            f"{folder} holds a run with a different config ({key} is {stored.get(key)!r} there "
            f"and {wanted.get(key)!r} here); {remedy}",
        )


def _stored_task(folder: Path) -> str | None:
    path = folder / CONFIG
    return files.read_json(path, FORMAT_VERSION).get("task") if path.exists() else None


def is_finished(folder: Path, task: str) -> bool:
    """A stream never is, nor a sweep."""
    return task in _RESULTS and all(
        (folder / x).exists() for x in (*_RESULTS[task], REPORT, METRICS)
    )


def write_history(folder: Path, rows: list[dict[str, float]]) -> None:
    files.write_json(folder / HISTORY, {"rows": rows}, FORMAT_VERSION)


def read_history(folder: Path) -> list[dict[str, float]]:
    return files.read_json(folder / HISTORY, FORMAT_VERSION)["rows"]


def finish(folder: Path, config: ConfigDict, html: str, results: Mapping[str, Any]) -> None:
    files.write_text(folder / REPORT, html)
    content = {"targets": {}, **results, "demo": settings.is_demo(config)}
    files.write_json(folder / METRICS, content, scoring.FORMAT_VERSION)


def finish_stage(
    folder: Path,
    experiment: loading.Experiment,
    facts: Sequence[str],
    figures: Mapping[str, str],
    results: Mapping[str, Any],
) -> None:
    """Finishes a run that makes no grader."""
    config = experiment.config
    values = recipe.flatten(config.to_dict())
    html = stage.render(experiment.name, values, settings.is_demo(config), facts, figures)
    finish(folder, config, html, {config.task: results})


@contextlib.contextmanager
def claim(folder: Path, config: ConfigDict, inputs: Mapping[str, pd.DataFrame]) -> Iterator[None]:
    """Locks the folder and records the run's inputs by file, or checks them against the record."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        message = f"another process is running in {folder}; wait, or choose another --workdir"
        raise errors.DrjaxError(message) from None
    try:
        check(folder, config)
        texts = {folder / name: tables.to_text(table) for name, table in inputs.items()}
        hosts.require_same(
            (config.to_json(sort_keys=True), *texts.values()),
            "the hosts have different configs or source data; give all the same command and files",
        )
        for path, text in texts.items():
            errors.require(
                not path.exists() or path.read_bytes() == text.encode(),
                f"the source photographs or labels differ from those in {path}; "
                "restore them, or choose another --workdir",
            )
        files.write_json(folder / CONFIG, config.to_dict(), FORMAT_VERSION)
        for path, text in texts.items():
            files.write_text(path, text)
        mirror.publish()
        yield
    finally:
        lock.release()
