"""Plans any task but a sweep, and chains SimCLR, DR-Aug and grading into the pipeline."""

from pathlib import Path

from drjax import errors
from drjax.config import loading, settings
from drjax.runtime import console
from drjax.tasks import simclr, workdir, workload
from drjax.tasks.adapt import run as adapt_task
from drjax.tasks.grade import run as grade_task
from drjax.tasks.grade import teaching

STAGE_TITLES = {"simclr": "SimCLR", "draug": "DR-Aug"}


def plan(experiment: loading.Experiment, folder: Path) -> workload.Work:
    plans = {
        "grade": _grade,
        "simclr": simclr.plan,
        "draug": _draug,
        "adapt": adapt_task.plan,
        "pipeline": _pipeline,
    }
    return workdir.plan_unless_finished(plans[experiment.config.task], experiment, folder)


def _grade(experiment: loading.Experiment, folder: Path) -> workload.Work:
    """The demo of distillation first trains a teacher, in a subfolder."""
    config, student = experiment.config, grade_task.plan(experiment, folder)
    if not teaching.trains_its_own(config):
        return student
    domains = {"data.sources": config.data.sources, "data.target": config.data.target}
    place = folder / "teacher"

    def run() -> None:
        with workdir.claim(folder, config, {}):
            console.say("No teacher was given, so the demo first trains one.")
            plan(loading.load("erm", domains), place)()
        console.say("Now the student learns from that teacher.")
        grade_task.plan(experiment, folder, demo_teacher=str(place))()

    return workload.Work(run, student.stages)


def _draug(experiment: loading.Experiment, folder: Path) -> workload.Work:
    from drjax.tasks.draug import run as draug_task  # It needs diffusers, which takes seconds.

    return draug_task.plan(experiment, folder)


def _pipeline(experiment: loading.Experiment, folder: Path) -> workload.Work:
    """Checks all three stages before the first runs. The first two get subfolders."""
    config = experiment.config
    errors.require(
        not (config.draug.enabled and config.data.synthetic),
        "data.synthetic and DR-Aug would both give images; add --config.draug.enabled=false",
    )
    errors.require(
        config.data.root or not config.simclr.unlabelled,
        "simclr.unlabelled is set, but there is no data.root to train a grader on; set it too",
    )
    stages = {}
    for name, title in STAGE_TITLES.items():
        if config[name].enabled:
            console.say(f"Checking {title}.")
            stage = loading.Experiment(name, settings.stage(config, name))
            stages[name] = plan(stage, folder / name)
    console.say("Checking the grading stage.")
    grading = grade_task.plan(experiment, folder).stages
    backbone = str(folder / "simclr") if "simclr" in stages else ""
    synthetic = str(folder / "draug") if "draug" in stages else ""

    def run() -> None:
        with workdir.claim(folder, config, {}):
            for name in list(stages):
                console.say(f"Stage: {STAGE_TITLES[name]}.")
                stages.pop(name)()  # Which lets go of its weights
        console.say("Stage: grading.")
        grade_task.plan(experiment, folder, backbone, synthetic)()

    def sizes() -> list[workload.Stage]:
        return [*(part for work in stages.values() for part in work.stages()), *grading()]

    return workload.Work(run, sizes)
