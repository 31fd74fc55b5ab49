"""A sweep: does the runs that are not finished, outlives those that fail, and tabulates all."""

import collections
import copy
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors
from drjax.config import keys, loading, settings
from drjax.data import domains, manifest, protocols
from drjax.data.labels import columns
from drjax.evaluation import grade_tables, scoring
from drjax.runtime import console, files, run_folder, run_mirror
from drjax.tasks import inputs, planning, requirements, staleness, workdir, workload
from drjax.tasks.sweep import design, grid, resamples, search, storage, tabulate


def plan(experiment: loading.Experiment, folder: Path) -> workload.Work:
    config, folder = experiment.config, folder.resolve()
    errors.require(
        0 <= config.shard < config.num_shards,
        f"shard is {config.shard}; use 0 to {config.num_shards - 1}, or raise num_shards",
    )
    by_name = inputs.find(config.data)
    cells = grid.expand(config, _cases(config, by_name), folder, by_name)
    outside = design.outside_cells(config.predictions, cells)
    _check_names(config, cells, outside)
    runs = _runs([*_evidence(cells), *cells])
    own = _own_runs(config, cells)
    kept = storage.of(folder, own)
    workdir.check(folder, config)
    kept.refresh(_with_needs(runs))
    for run in _with_needs(runs):
        workdir.check(run.folder, run.experiment.config, may_be_stale=True)

    def work() -> None:
        files.require_writable(folder / run_folder.CONFIG, "choose another --workdir")
        files.write_json(folder / run_folder.CONFIG, config.to_dict(), workdir.FORMAT_VERSION)
        with filelock.FileLock(folder / ".lock"):
            _set_aside_stale(runs, staleness.Data(config.data), kept)
        kept.publish()
        scorer = resamples.Scorer(by_name, columns.parse(config.data.columns), folder)
        for cell in outside:  # A table that cannot be scored stops the sweep before any run.
            scorer(cell)
        chosen, failures = _do_own_share(config, cells, own, scorer, kept)
        # In turn, or in a bucket until no run is new, so that the last table is the whole one.
        kept.refresh(runs)
        is_outdated = True
        while is_outdated:
            with filelock.FileLock(folder / ".lock"):
                choice = search.choose(cells, config, scorer)
                tabulate.write(experiment, choice, outside, scorer, folder)
            kept.publish()
            is_outdated = kept.refresh(runs)
        if failed := [run.folder for run in runs if run.folder in failures]:
            shown = "leaves them out" if _evidence(cells) else "shows them as missing"
            raise errors.DrjaxError(
                f"{len(failed)} of {len(_runs([*_evidence(cells), *chosen]))} runs failed, and "
                f"{folder / run_folder.REPORT} {shown}; the same command tries them again. "
                f"{failed[0].relative_to(folder)}: {failures[failed[0]]}"
            )

    return workload.Work(work, lambda: _stages(_with_needs(runs)))


def _own_runs(config: ConfigDict, cells: list[design.Cell]) -> dict[Path, design.Run]:
    """Returns this machine's share of the stages, and then of the other runs, by their folders."""

    def own(shares: Iterable[Any]) -> list[Any]:
        return list(dict.fromkeys(shares))[config.shard :: config.num_shards]

    shares = set(own(map(_share, cells)))
    own_cells = [cell for cell in cells if _share(cell) in shares]
    everything = _with_needs(_runs([*_evidence(cells), *cells]))
    stages = {run.folder: run for run in everything if _is_stage(run)}
    runs = [*map(stages.__getitem__, own(stages)), *_runs([*_evidence(own_cells), *own_cells])]
    return {run.folder: run for run in runs}


def _is_stage(run: design.Run) -> bool:
    return run.experiment.config.task in settings.STAGES


def _do_own_share(
    config: ConfigDict,
    cells: list[design.Cell],
    own: dict[Path, design.Run],
    scorer: resamples.Scorer,
    kept: storage.Folder,
) -> tuple[list[design.Cell], dict[Path, str]]:
    """Does this machine's trials and runs. Returns the chosen cells, and why any run failed."""

    def own_runs(cells: Iterable[design.Cell]) -> list[design.Run]:
        return _runs(cell for cell in cells if cell.run.folder in own and not cell.is_undecided)

    failures: dict[Path, str] = {}
    if not kept.has_locks:  # The others may be waiting for these.
        for stage in filter(_is_stage, own.values()):
            _attempt(stage, kept, failures)
    if trials := _runs(_evidence(cells)):
        _do("search", len(trials), own_runs(_evidence(cells)), kept, failures)
    chosen = search.choose(cells, config, scorer).cells
    _do("sweep", len(_runs(chosen)), own_runs(chosen), kept, failures)
    # Resampling takes long, so it is done outside the lock, and this machine's runs come first.
    ordered = sorted(chosen, key=lambda cell: cell.run.folder not in own)
    for cell in console.progress(ordered, "Scoring", len(ordered), "run"):
        if cell.run.is_finished:
            scorer(cell)
    return chosen, failures


def _check_names(
    config: ConfigDict, cells: list[design.Cell], outside: list[design.OutsideCell]
) -> None:
    tabulate.given_titles(config.titles, cells)
    methods = {cell.row.method for cell in cells} | {cell.row.method for cell in outside}
    if config.baseline and config.baseline not in methods:
        raise errors.unknown("baseline", config.baseline, methods)


def _share(cell: design.Cell) -> Path | design.Contest:
    """Returns what goes to one machine: a run, or all the trials among which it is to choose."""
    return cell.contest if cell.evidence else cell.run.folder


def _evidence(cells: Iterable[design.Cell]) -> list[design.Cell]:
    return [other for cell in cells for other in cell.evidence]


def _runs(cells: Iterable[design.Cell]) -> list[design.Run]:
    return list({cell.run.folder: cell.run for cell in cells}.values())


def _do(
    what: str, total: int, own: list[design.Run], kept: storage.Folder, failures: dict[Path, str]
) -> None:
    waiting = [run for run in own if not run.is_finished]
    console.say(f"The {what} has {total} runs, and {len(waiting)} are left to do here.")
    for number, run in enumerate(waiting, 1):
        console.say(f"Run {number} of {len(waiting)}: {run.folder.relative_to(kept.folder)}")
        _attempt(run, kept, failures)


def _cases(config: ConfigDict, by_name: dict[str, manifest.Domain]) -> list[protocols.Case]:
    """Reads every label file, so that a fault in one shows before the first run."""
    present = sorted(domains.spell(by_name, config.data.domains) or by_name)
    cases = protocols.cases(config.protocol, present)
    wanted = domains.spell(by_name, config.data.target)
    if others := wanted - {target for case in cases for target in case.targets}:
        raise errors.DrjaxError(
            f"{min(others)} is no target of this sweep; check data.target and protocol"
        )
    for name in sorted({*cases[0].split.sources, *cases[0].split.targets}):
        errors.require(
            scoring.hold_out(by_name[name], columns.parse(config.data.columns)).is_labelled,
            f"{name} has no grades; add a label table, or list the other domains in data.domains",
        )
    kept = (
        case._replace(targets=tuple(t for t in case.targets if t in wanted or not wanted))
        for case in cases
    )
    return [case for case in kept if case.targets]


def _with_needs(runs: Iterable[design.Run]) -> Iterator[design.Run]:
    for run in runs:
        yield from _with_needs(run.needs)
        yield run


def _set_aside_stale(runs: list[design.Run], data: staleness.Data, kept: storage.Folder) -> None:
    """Moves each run whose labels or code have changed, and those that rest on it, to `stale/`."""
    reasons: dict[Path, str] = {}
    folder = kept.folder
    for place, run in {run.folder: run for run in _with_needs(runs)}.items():
        config = run.experiment.config
        if not (place / run_folder.CONFIG).exists():
            continue
        if not _has_results(place, config):
            if config.task in ("grade", "adapt"):  # It is graded again, from its model.
                (place / run_folder.METRICS).unlink(missing_ok=True)
        elif kept.has_locks:  # A bucket's runs are not all here.
            staleness.require_whole(place)
        inherited = next((reasons[need.folder] for need in run.needs if need.folder in reasons), "")
        own = staleness.changed_input(place, config) or data.changed_sources(place, config)
        if own or inherited:
            reasons[place] = own or inherited
    if reasons and not kept.has_locks:  # Another machine may be using them.
        place, reason = next(iter(reasons.items()))
        raise errors.DrjaxError(
            f"{len(reasons)} runs, such as {place}, are out of date, as {reason}; undo that, "
            "delete them from the bucket, or choose another --workdir"
        )
    aside = folder / run_folder.STALE / time.strftime("%Y-%m-%d-%H%M%S")
    for place in reversed(reasons):  # If this is cut short, what remains is still found stale.
        (aside / place.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        place.rename(aside / place.relative_to(folder))
    for reason, count in collections.Counter(reasons.values()).items():
        console.say(f"{count} runs are done again, as {reason}. The old ones are in {aside}.")


def _has_results(folder: Path, config: ConfigDict) -> bool:
    """A stream's table from before 0.3.0 lacks the adapter's own referrals, and is made again."""
    predictions = folder / run_folder.PREDICTIONS
    if not (predictions.exists() and (folder / run_folder.METRICS).exists()):
        return False
    return config.task != "adapt" or grade_tables.OWN_REFER in pd.read_csv(predictions, nrows=0)


def _attempt(run: design.Run, kept: storage.Folder, failures: dict[Path, str]) -> None:
    """Does a run after what it needs, and records why any of them failed."""
    if run.folder in failures or run.is_finished:
        return
    if not kept.is_own(run):
        kept.wait_for(run)
        if not run.is_finished:
            failures[run.folder] = run.failure
        return
    for need in run.needs:
        _attempt(need, kept, failures)
        if need.folder in failures:
            break
    note = run.folder / design.FAILURE
    with kept.turn(run):
        try:
            note.unlink(missing_ok=True)
            for need in run.needs:
                fault = failures.get(need.folder)
                errors.require(not fault, f"it needs {run_mirror.original(need.folder)}: {fault}")
            if not run.is_finished:
                planning.plan(run.experiment, run.folder)()
        except Exception as error:
            kind = "" if isinstance(error, errors.DrjaxError) else f"{type(error).__name__}: "
            failures[run.folder] = reason = " ".join(f"{kind}{error}".split())[:500]
            console.say(f"Failed: {reason}")
            files.write_text(note, f"{reason}\n\n{traceback.format_exc()}")


def _stages(runs: Iterable[design.Run]) -> list[workload.Stage]:
    """Sizes the unfinished runs. One is checked for all that differ only in their seed."""
    alike: dict[str, list[design.Run]] = {}
    for run in {run.folder: run for run in runs}.values():
        if not run.is_finished:
            values = keys.flatten(run.experiment.config.to_dict())
            deciding = {key: value for key, value in values.items() if key not in ("seed", "model")}
            alike.setdefault(repr((run.experiment.name, deciding)), []).append(run)
    firsts = [_without_needs(group[0]) for group in alike.values()]
    requirements.require((run.experiment.config, run.folder) for run in firsts if run)
    totals: dict[str, list[workload.Stage]] = {}
    for group, first in zip(alike.values(), firsts, strict=True):
        name = group[0].experiment.name
        planned = [workload.Stage("Waits for an earlier run", None)]
        if first:
            planned = planning.plan(first.experiment, first.folder).stages()
        for stage in planned:
            totals.setdefault(f"{name}: {stage.title}", []).extend([stage] * len(group))
    return [_total(title, parts) for title, parts in totals.items()]


def _without_needs(run: design.Run) -> design.Run | None:
    """Returns a run of the same size that can be checked today, if there is one."""
    waiting = [need for need in run.needs if not need.is_finished]
    if not waiting:
        return run
    if run.experiment.config.task == "adapt":
        return None
    changes: keys.Overlay = {}
    for need in waiting:
        if run.experiment.config.task == "draug":
            changes |= {"diffusion.reuse": "", "dreambooth.enabled": False}
            changes["inversion.enabled"] = False
        elif need.experiment.config.task == "simclr":
            changes["network.backbone"] = need.experiment.config.network.backbone
        else:
            changes["data.synthetic"] = ""
    config = settings.assign(copy.deepcopy(run.experiment.config), changes)
    return run._replace(experiment=run.experiment._replace(config=config))


def _total(title: str, parts: list[workload.Stage]) -> workload.Stage:
    num_steps = sum(part.num_steps or 0 for part in parts)
    title = f"{title} (x {len(parts)})"
    if not num_steps or any(part.step_operations is None for part in parts):
        return workload.Stage(title, num_steps or None)
    each = sum(part.num_operations for part in parts) / num_steps
    footprints = [part.footprint for part in parts if part.footprint]
    largest = max(footprints, key=lambda footprint: footprint.need.activations, default=None)
    return workload.Stage(title, num_steps, each, largest)
