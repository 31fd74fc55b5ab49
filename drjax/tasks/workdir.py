"""A run's folder, which belongs to one config, one set of source data and one process."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors
from drjax.config import keys, loading, settings
from drjax.data import protocols, synthetic
from drjax.data.labels import tables
from drjax.evaluation import scoring
from drjax.report import figures, page
from drjax.runtime import console, files, hosts, run_folder, run_mirror
from drjax.tasks import staleness
from drjax.tasks.workload import Work

FORMAT_VERSION = 1  # Of config.json and history.json, and so of the folder's layout
# What a finished run of each task has, beside its report and its metrics
_RESULTS = {
    "grade": (run_folder.MODEL, run_folder.PREDICTIONS),
    "pipeline": (run_folder.MODEL, run_folder.PREDICTIONS),
    "simclr": (run_folder.BACKBONE,),
    "draug": (f"{run_folder.SYNTHETIC}/{synthetic.TABLE}",),
}
# What a new run would replace, and what a run of some tasks would replace too
_ENTRIES = (
    run_folder.MODEL,
    run_folder.PREDICTIONS,
    run_folder.REPORT,
    run_folder.METRICS,
    run_folder.SPLIT,
    run_folder.HISTORY,
    run_folder.SYNTHETIC_USED,
    run_folder.UNLABELLED_USED,
    run_folder.CHECKPOINTS,
    run_folder.FIGURES,
)
_OF_A_STAGE = run_folder.BACKBONE, run_folder.SYNTHETIC, run_folder.TUNED_MODELS, run_folder.SHEET
_MORE_ENTRIES = {
    "simclr": _OF_A_STAGE,
    "draug": _OF_A_STAGE,
    "adapt": (run_folder.ADAPTER, run_folder.JOURNAL, run_folder.ADAPTED),
    "sweep": (
        run_folder.SEARCH,
        run_folder.RUNS,
        run_folder.STAGES,
        run_folder.RESAMPLES,
        run_folder.RESULTS,
        run_folder.MARKDOWN,
        run_folder.LATEX,
        run_folder.TABLES,
    ),
}
# The papers' presets have set these since their first release, whose runs do not record them.
LATER_PRESET_KEYS = protocols.OVERLAP_KEY, "generate.keep_spots", "draug.generate.keep_spots"
_REMEDY = "choose another --workdir"

Plan = Callable[[loading.Experiment, Path], Work]  # Makes every check, and returns what is left


def plan_unless_finished(plan: Plan, experiment: loading.Experiment, folder: Path) -> Work:
    """Checks the folder, and then has the task make its own checks. Nothing is written."""
    check(folder, experiment.config)
    config = experiment.config
    if not _is_finished(folder, config.task):
        return plan(experiment, folder)
    staleness.require_whole(folder)
    finished, root = f"The run in {folder} is already finished.", config.data.root
    if root and not files.is_bucket(root) and not Path(root).is_dir():
        return _only_says(f"{finished} {root} is gone, so its labels were not checked.")
    if config.task != "simclr":  # It reads no labels.
        data = staleness.Data(config.data)
        _require_unchanged(folder, data.changed_sources(folder, config))
        if config.task != "draug" and data.has_other_scores(folder):
            console.say("The targets or their labels have changed, so they are scored again.")
            return plan(experiment, folder)
    return _only_says(finished)


def _only_says(message: str) -> Work:
    return Work(lambda: console.say(message))


def _require_unchanged(folder: Path, change: str) -> None:
    errors.require(not change, f"{change} since the run in {folder} began; undo that, or {_REMEDY}")


def check(folder: Path, config: ConfigDict, may_be_stale: bool = False) -> None:
    """Refuses a folder that holds anything of another run, or one whose code has changed."""
    errors.require(not folder.is_file(), f"{folder} is a file; {_REMEDY}")
    _require_outside_data(folder, config)
    if not (folder / run_folder.CONFIG).exists():
        for name in (*_ENTRIES, *_MORE_ENTRIES.get(config.task, ())):
            errors.require(
                not (folder / name).exists(),
                f"{folder} already has {name}, and no {run_folder.CONFIG}; {_REMEDY}",
            )
        return
    stored = keys.flatten(files.read_json(folder / run_folder.CONFIG, FORMAT_VERSION))
    is_same_task = stored.get("task") == config.task
    if is_same_task and config.task == "sweep":
        return  # A sweep may grow. Each of its runs checks its own folder.
    if is_same_task and config.task == "adapt" and not (folder / run_folder.JOURNAL).exists():
        return  # So that a grader's settings can be mended after its first call has failed
    _require_same_config(folder, stored, config)
    # Code that has failed before it gave anything may be mended.
    if not may_be_stale and _has_work(folder):
        _require_unchanged(folder, staleness.changed_input(folder, config))


def _has_work(folder: Path) -> bool:
    kept = run_folder.MODEL, run_folder.METRICS, run_folder.JOURNAL
    is_kept = any((folder / name).exists() for name in kept)
    return is_kept or any((folder / run_folder.CHECKPOINTS).glob("[0-9]*"))


def _require_outside_data(folder: Path, config: ConfigDict) -> None:
    pretraining = config.simclr if config.task == "pipeline" else config
    listed = f"{pretraining.get('unlabelled', '')},{config.data.get('unlabelled', '')}"
    roots = dict.fromkeys(keys.between_commas(listed), "an unlabelled folder")
    if config.data.root:
        roots[config.data.root] = "data.root"
    for root, label in roots.items():
        errors.require(
            not folder.resolve().is_relative_to(root),
            f"{folder} is inside {label}, which is never written to; {_REMEDY}",
        )


def _require_same_config(folder: Path, stored: keys.Overlay, config: ConfigDict) -> None:
    recipe, wanted = settings.RECIPES[config.task], keys.flatten(_as_stored(config))
    # A key that is newer than the stored run stood at its default there, or at the preset's value.
    # `split.csv` shows any effect of the overlap's.
    assumed = recipe.defaults | keys.pick(wanted, *LATER_PRESET_KEYS)
    stored = {"task": "grade", **assumed, **stored}
    names = sorted(name for name in {*stored, *wanted} if not recipe.may_change(name))
    for name in ("task", "method.name", *names):
        errors.require(
            stored.get(name) == wanted.get(name),
            f"{folder} holds a run with a different config ({name} is {stored.get(name)!r} there "
            f"and {wanted.get(name)!r} here); {_REMEDY}",
        )


def _as_stored(config: ConfigDict) -> dict[str, Any]:
    def of_group(group: dict[str, Any]) -> dict[str, Any]:
        return {key: run_mirror.as_stored(value) for key, value in group.items()}

    return json.loads(config.to_json(), object_hook=of_group)


def _is_finished(folder: Path, task: str) -> bool:
    """A stream or a sweep is never finished, as it may grow."""
    return task in _RESULTS and all(
        (folder / name).exists()
        for name in (*_RESULTS[task], run_folder.REPORT, run_folder.METRICS)
    )


def write_history(folder: Path, rows: list[dict[str, float]]) -> None:
    files.write_json(folder / run_folder.HISTORY, {"rows": rows}, FORMAT_VERSION)


def read_history(folder: Path) -> list[dict[str, float]]:
    return files.read_json(folder / run_folder.HISTORY, FORMAT_VERSION)["rows"]


def finish(folder: Path, config: ConfigDict, html: str, results: Mapping[str, Any]) -> None:
    files.write_text(folder / run_folder.REPORT, html)
    staleness.record(folder, config, is_finished=True)
    content = {"targets": {}, **results, "demo": settings.is_demo(config)}
    files.write_json(folder / run_folder.METRICS, content, scoring.FORMAT_VERSION)


def finish_stage(
    folder: Path,
    experiment: loading.Experiment,
    facts: Sequence[str],
    made: Sequence[figures.Figure],
    results: Mapping[str, Any],
) -> None:
    """Finishes a run that makes no grader."""
    config = experiment.config
    values = keys.flatten(config.to_dict())
    shown = figures.save(made, folder)
    html = page.render_stage(experiment.name, values, settings.is_demo(config), facts, shown)
    finish(folder, config, html, {config.task: results})


@contextlib.contextmanager
def claim(folder: Path, config: ConfigDict, inputs: Mapping[str, pd.DataFrame]) -> Iterator[None]:
    """Locks the folder and records the run's inputs by file, or checks them against the record."""
    files.require_writable(folder / run_folder.CONFIG, _REMEDY)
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
        files.write_json(folder / run_folder.CONFIG, _as_stored(config), FORMAT_VERSION)
        staleness.record(folder, config)
        for path, text in texts.items():
            files.write_text(path, text)
        run_mirror.publish()
        yield
    finally:
        lock.release()
