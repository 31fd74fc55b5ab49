"""Plans the tasks that are one run each, from which pipelines and sweeps are made."""

from pathlib import Path

from drjax.config import loading
from drjax.tasks import workdir, workload
from drjax.tasks.adapt import run as adapt_task
from drjax.tasks.grade import run as grade_task
from drjax.tasks.simclr import run as simclr_task


def plan(experiment: loading.Experiment, folder: Path) -> workload.Work:
    plans = {
        "grade": grade_task.plan,
        "simclr": simclr_task.plan,
        "draug": _draug,
        "adapt": adapt_task.plan,
    }
    return workdir.plan_unless_finished(plans[experiment.config.task], experiment, folder)


def _draug(experiment: loading.Experiment, folder: Path) -> workload.Work:
    from drjax.tasks.draug import run as draug_task  # It needs diffusers, which takes seconds.

    return draug_task.plan(experiment, folder)
