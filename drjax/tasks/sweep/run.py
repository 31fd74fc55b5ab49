"""A sweep: does the runs that are not finished, outlives those that fail, and tabulates all."""

import collections
import copy
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
from ml_collections import ConfigDict

from drjax import errors
from drjax.config import keys, loading, settings
from drjax.data import domains, manifest, protocols
from drjax.data.labels import columns
from drjax.evaluation import scoring
from drjax.runtime import console, files, run_folder
from drjax.tasks import inputs, planning, requirements, staleness, workdir, workload
from drjax.tasks.sweep import design, grid, resamples, search, tabulate


def plan(experiment: loading.Experiment, folder: Path) -> workload.Work:
    config, folder = experiment.config, folder.resolve()
    errors.require(
        0 <= config.shard < config.num_shards,
        f"shard is {config.shard}; use 0 to {config.num_shards - 1}, or raise num_shards",
    )
    by_name = inputs.find(config.data)
    cells = grid.expand(config, _cases(config, by_name), folder)
    outside = design.outside_cells(config.predictions, cells)
    _check_names(config, cells, outside)
    runs = _runs([*_evidence(cells), *cells])
    for run in _with_needs(runs):
        workdir.check(run.folder, run.experiment.config, may_be_stale=True)

    def work() -> None:
        files.require_writable(folder / run_folder.CONFIG, "choose another --workdir")
        files.write_json(folder / run_folder.CONFIG, config.to_dict(), workdir.FORMAT_VERSION)
        with filelock.FileLock(folder / ".lock"):
            _set_aside_stale(runs, staleness.Data(config.data), folder)
        scorer = resamples.Scorer(by_name, columns.parse(config.data.columns), folder)
        for cell in outside:  # A table that cannot be scored stops the sweep before any run.
            scorer(cell)
        chosen, failures = _do_own_share(config, cells, scorer, folder)
        # In turn, so that the last machine to finish writes the whole table.
        with filelock.FileLock(folder / ".lock"):
            choice = search.choose(cells, config, scorer)
            tabulate.write(experiment, choice, outside, scorer, folder)
        if failed := [run.folder for run in runs if run.folder in failures]:
            shown = "leaves them out" if _evidence(cells) else "shows them as missing"
            raise errors.DrjaxError(
                f"{len(failed)} of {len(_runs([*_evidence(cells), *chosen]))} runs failed, and "
                f"{folder / run_folder.REPORT} {shown}; the same command tries them again. "
                f"{failed[0].relative_to(folder)}: {failures[failed[0]]}"
            )

    return workload.Work(work, lambda: _stages(_with_needs(runs)))


def _do_own_share(
    config: ConfigDict, cells: list[design.Cell], scorer: resamples.Scorer, folder: Path
) -> tuple[list[design.Cell], dict[Path, str]]:
    """Does this machine's trials and runs. Returns the chosen cells, and why any run failed."""
    shares = set(list(dict.fromkeys(map(_share, cells)))[config.shard :: config.num_shards])

    def own(cells: Iterable[design.Cell]) -> list[design.Cell]:
        return [cell for cell in cells if _share(cell) in shares and not cell.is_undecided]

    failures: dict[Path, str] = {}
    if trials := _runs(_evidence(cells)):
        _do("search", len(trials), _runs(_evidence(own(cells))), folder, failures)
    chosen = search.choose(cells, config, scorer).cells
    _do("sweep", len(_runs(chosen)), _runs(own(chosen)), folder, failures)
    # Resampling takes long, so it is done outside the lock, and this machine's runs come first.
    ordered = sorted(chosen, key=lambda cell: _share(cell) not in shares)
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
    what: str, total: int, own: list[design.Run], folder: Path, failures: dict[Path, str]
) -> None:
    waiting = [run for run in own if not run.is_finished]
    console.say(f"The {what} has {total} runs, and {len(waiting)} are left to do here.")
    for number, run in enumerate(waiting, 1):
        console.say(f"Run {number} of {len(waiting)}: {run.folder.relative_to(folder)}")
        _attempt(run, failures)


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


def _set_aside_stale(runs: list[design.Run], data: staleness.Data, folder: Path) -> None:
    """Moves each run whose labels or code have changed, and those that rest on it, to `stale/`."""
    reasons: dict[Path, str] = {}
    for place, run in {run.folder: run for run in _with_needs(runs)}.items():
        config = run.experiment.config
        if not (place / run_folder.CONFIG).exists():
            continue
        if all((place / name).exists() for name in (run_folder.METRICS, run_folder.PREDICTIONS)):
            staleness.require_whole(place)
        elif config.task in ("grade", "adapt"):  # It is graded again, from its model.
            (place / run_folder.METRICS).unlink(missing_ok=True)
        inherited = next((reasons[need.folder] for need in run.needs if need.folder in reasons), "")
        own = staleness.changed_input(place, config) or data.changed_sources(place, config)
        if own or inherited:
            reasons[place] = own or inherited
    aside = folder / run_folder.STALE / time.strftime("%Y-%m-%d-%H%M%S")
    for place in reversed(reasons):  # If this is cut short, what remains is still found stale.
        (aside / place.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        place.rename(aside / place.relative_to(folder))
    for reason, count in collections.Counter(reasons.values()).items():
        console.say(f"{count} runs are done again, as {reason}. The old ones are in {aside}.")


def _attempt(run: design.Run, failures: dict[Path, str]) -> None:
    """Does a run after what it needs, and records why any of them failed."""
    if run.folder in failures or run.is_finished:
        return
    for need in run.needs:
        _attempt(need, failures)
        if need.folder in failures:
            break
    note = run.folder / design.FAILURE
    run.folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(run.folder / ".turn")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        console.say(f"Waiting for another process, which is working in {run.folder}.")
        lock.acquire()
    try:
        note.unlink(missing_ok=True)
        for need in run.needs:
            errors.require(
                need.folder not in failures, f"it needs {need.folder}: {failures.get(need.folder)}"
            )
        if not run.is_finished:
            planning.plan(run.experiment, run.folder)()
    except Exception as error:
        kind = "" if isinstance(error, errors.DrjaxError) else f"{type(error).__name__}: "
        failures[run.folder] = reason = " ".join(f"{kind}{error}".split())[:500]
        console.say(f"Failed: {reason}")
        files.write_text(note, f"{reason}\n\n{traceback.format_exc()}")
    finally:
        lock.release()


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
    if run.experiment.config.task != "grade":
        return None
    changes = {}
    for need in waiting:
        if need.experiment.config.task == "simclr":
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
    return workload.Stage(title, num_steps, sum(part.num_operations for part in parts) / num_steps)
