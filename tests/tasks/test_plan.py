"""`--plan`, which checks and counts, and trains nothing."""

import re
import shutil

import pytest

from benchmarks import full_size_steps
from drjax import main
from drjax.runtime import platforms
from drjax.tasks import workload
from drjax.training import memory


@pytest.fixture
def plan(capsys, tmp_path):
    def run(*arguments, status=0):
        assert main.main([*arguments, "--plan"]) == status, capsys.readouterr()
        assert not (tmp_path / "run").exists()
        return capsys.readouterr().out

    return run


def steps(printed, title):
    return int(re.search(rf"^{title}.*  ([\d,]+)  ", printed, re.MULTILINE)[1].replace(",", ""))


def test_the_steps_are_those_of_the_run(plan, flags, tmp_path):
    printed = plan(*flags(tmp_path / "run", {"train.num_steps": 0, "train.num_epochs": 4}, "erm"))
    assert steps(printed, "Training erm, in batches of 16") == 4 * 60 / 16
    assert steps(printed, "Validation and the targets") == 2 * 30 + 30
    assert "hours on an H100, at an assumed 100 TFLOP/s" in printed and "enlarges" not in printed


def test_all_that_is_missing_is_listed_at_once(plan, flags, data_root, tmp_path):
    root = shutil.copytree(data_root, tmp_path / "data")
    for name in "amber", "pale":
        (root / name / "labels.csv").write_text("image,grade\nimages/0000_left.jpg,nine\n")
    changes = {
        "data.root": root,
        "data.target": "rosy",
        "network.backbone": tmp_path / "weights.safetensors",
        "findings.lesions": tmp_path / "masks",
        "simclr.unlabelled": f"{root / 'dusk'},{tmp_path / 'more'}",
        "draug.diffusion.model": "models/sd/v1",
    }
    printed = plan(*flags(tmp_path / "run", changes, "pipeline"), status=1)
    faults = [line for line in printed.splitlines() if line.startswith("To mend:")]
    expected = "amber", "pale", "'rose'?", "weights.safetensors", "masks", "more", "models/sd/v1"
    assert len(faults) == len(expected), printed
    assert all(any(word in fault for fault in faults) for word in expected), printed


def test_a_step_that_does_not_fit_gets_no_hours_and_a_remedy_that_works(plan, flags, tmp_path):
    large = {"network.backbone": "random:tiny_vit", "network.image_size": 1024}
    printed = plan(*flags(tmp_path / "run", large, "erm"))
    assert "hours on a T4" not in printed and "hours on an H100" in printed
    assert re.search(r"retinas of amber are about \d+ px wide, so .*1024 enlarges", printed)
    remedy = re.search("On a T4 a step does not fit.*plan again with (.*)", printed)[1]
    printed = plan(*flags(tmp_path / "run", large, "erm"), *remedy.split())
    assert re.search("hours on a T4.*a step fits", printed)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "compiled_gib"), [("dgadr", 5.1), ("simclr", 10.2)])
def test_the_estimate_is_near_what_xla_assigns_on_an_h100(name, compiled_gib):
    with platforms.assume(platforms.STOCK):
        need = memory.of(full_size_steps.STEPS[name](), is_half=True)
    assert (need.state + need.without_scores) / 2**30 == pytest.approx(compiled_gib, rel=0.25)


def test_a_finished_run_has_nothing_left(plan, flags, finished_run):
    assert "Nothing is left" in plan(*flags(finished_run))


def test_the_hours_follow_from_the_stated_rate():
    stages = [workload.Stage("A", 3600, 250e12), workload.Stage("A black box", 7)]
    described = workload.describe(stages)
    assert "2.5 hours on an H100, at an assumed 100 TFLOP/s" in described
    assert "2,500 hours on two CPU cores" in described and "not counted" in described


@pytest.mark.slow
def test_a_pipeline_has_every_stage(plan, flags, tmp_path):
    changes = {
        "simclr.train.batch_size": 8,
        "simclr.train.num_steps": 3,
        "draug.diffusion.model": "random:tiny",
        "draug.diffusion.resolution": 32,
        "draug.dreambooth.generate_class_images": True,
    }
    printed = plan(*flags(tmp_path / "run", changes, "pipeline"))
    expected = {
        "SimCLR": 3,
        "Class images": 500,
        "DreamBooth": 5 * 30_000,
        "Textual inversion": 5 * 1000,
        "Variants": 3 * 250,
        "Training dgadr": 18,
    }
    assert {title: steps(printed, title) for title in expected} == expected


@pytest.mark.slow
def test_a_stream_counts_its_generator_and_its_grader(plan, finished_run, data_root, tmp_path):
    values = {"model": finished_run, "data.root": data_root / "rose", "adapter": "tent+gues"}
    given = [f"--config.{key}={value}" for key, value in values.items()]
    printed = plan("--config=gues:cpu", f"--workdir={tmp_path}/run", *given)
    assert steps(printed, "GUES's generator") == steps(printed, "Grading with and without") == 2
    assert "not counted" not in printed


@pytest.mark.slow
def test_a_sweep_adds_its_runs_up(plan, small, tmp_path):
    values = {f"run.{key}": value for key, value in small.items() if not key.startswith("data.")}
    values |= {"data.root": small["data.root"], "data.target": "rose,pale", "seeds": "0,1,2"}
    values |= {"methods": "erm", "adapters": "tent"}
    given = [f"--config.{key}={value}" for key, value in values.items()]
    printed = plan("--config=sweep", f"--workdir={tmp_path}/run", *given)
    assert steps(printed, "erm: Training erm") == 2 * 3 * 18
    assert "Waits for an earlier run (x 6)" in printed
