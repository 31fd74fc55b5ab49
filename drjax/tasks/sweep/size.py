"""The size of a sweep, for `--plan`."""

import copy
from collections.abc import Iterable

from drjax.config import keys, settings
from drjax.tasks import requirements, single, workload
from drjax.tasks.sweep import grid, progress


def stages(runs: Iterable[grid.Run]) -> list[workload.Stage]:
    """Of the runs that are not finished. One is checked for all that differ only in their seed."""
    alike: dict[str, list[grid.Run]] = {}
    for run in {run.folder: run for run in runs}.values():
        if not progress.is_finished(run.folder):
            values = keys.flatten(run.experiment.config.to_dict())
            deciding = {key: x for key, x in values.items() if key not in ("seed", "model")}
            alike.setdefault(repr((run.experiment.name, deciding)), []).append(run)
    firsts = [_without_needs(group[0]) for group in alike.values()]
    requirements.require((run.experiment.config, run.folder) for run in firsts if run)
    totals: dict[str, list[workload.Stage]] = {}
    for group, first in zip(alike.values(), firsts, strict=True):
        name = group[0].experiment.name
        planned = [workload.Stage("Waits for an earlier run", None)]
        if first:
            planned = single.plan(first.experiment, first.folder).stages()
        for stage in planned:
            totals.setdefault(f"{name}: {stage.title}", []).extend([stage] * len(group))
    return [_total(title, parts) for title, parts in totals.items()]


def _without_needs(run: grid.Run) -> grid.Run | None:
    """A run of the same size that can be checked today, if there is one."""
    waiting = [need for need in run.needs if not progress.is_finished(need.folder)]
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
    return workload.Stage(title, num_steps, sum(x.num_operations for x in parts) / num_steps)
