"""The sweeps that are the DG-ADR paper's experiments, on stand-ins for its data sets."""

import re
import shutil

import pytest

import drjax
from drjax import main
from drjax.config import loading
from drjax.data import domains, phantom, protocols, public_sets
from drjax.tasks.sweep import grid

OUTSIDE = "EyePACS", "ODIR-5K", "Drishti-GS1", "DR1", "dr2", "CHASE_DB1", "cataract_dataset"
OUTSIDE += "ORIGA", "G1020", "REFUGE", "RFMiD", "DIARETDB1", "DRIONS-DB", "DRIVE", "JSIEC", "ROC"
OUTSIDE += ("Fundus_Train_Val_Data",)
IDLE = {"shard": 999, "num_shards": 1000}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Each graded set has one patient of each grade, and each other set one photograph."""
    drawn, root = tmp_path_factory.mktemp("drawn"), tmp_path_factory.mktemp("paper")
    phantom.write(drawn, num_patients=25)
    patients = [(camera, start) for camera in sorted(drawn.iterdir()) for start in range(1, 51, 10)]
    for name, (camera, start) in zip([*protocols.DGADR, "EyePACS"], patients, strict=False):
        lines = (camera / "labels.csv").read_text().splitlines()
        (root / name / "images").mkdir(parents=True)
        (root / name / "labels.csv").write_text("\n".join([lines[0], *lines[start : start + 10]]))
        for line in lines[start : start + 10]:
            image = line.split(",")[0]
            shutil.copy(camera / image, root / name / image)
    for name, path in zip(OUTSIDE[1:], sorted(patients[-1][0].glob("images/*")), strict=False):
        (root / name).mkdir()
        shutil.copy(path, root / name)
    return root


def stages(root, folder, task, values=()):
    config = loading.load("sweep:paper", {"data.root": root, **dict(values)}).config
    present = domains.find(root)
    cells = grid.expand(config, protocols.cases("dgadr", list(present)), folder, present)
    needs = (run for cell in cells for need in cell.run.needs for run in (*need.needs, need))
    found = {run.folder: run.experiment.config for run in needs}
    return [config for config in found.values() if config.task == task]


def test_the_first_two_stages_run_once_and_on_outside_data(root, tmp_path):
    (simclr,), (tuning, *images) = (stages(root, tmp_path, task) for task in ("simclr", "draug"))
    assert set(simclr.unlabelled.split(",")) == {str(root / name) for name in OUTSIDE[1:]}
    assert (tuning.diffusion.domains, tuning.data.sources) == ("EyePACS", "EyePACS")
    for stage in simclr, tuning:
        assert set(stage.data.target.split(",")) == set(protocols.DGADR)
    assert len(images) == 7 and len({stage.diffusion.reuse for stage in images}) == 1
    for stage in images:
        parents = set(protocols.DGADR) - {"DDR", stage.data.target}
        assert set(stage.generate.domains.split(",")) == parents
        assert stage.generate.images_per_domain == 1000


def test_a_users_own_choice_of_data_comes_first(root, tmp_path):
    values = {"run.draug.diffusion.domains": "", "run.simclr.unlabelled": "", "methods": "pipeline"}
    counts = [len(stages(root, tmp_path, task, values)) for task in ("simclr", "draug")]
    assert counts == [7, 14]


def test_the_plan_names_every_missing_data_set_and_its_source(root, tmp_path, capsys):
    for name in "IDRiD", "DRIVE":
        shutil.copytree(root / name, tmp_path / "data" / name)
    command = ["--config=sweep:paper", f"--config.data.root={tmp_path}/data", "--plan"]
    assert main.main([*command, f"--workdir={tmp_path}/run"]) == 1
    named = dict(re.findall(r"starts with (\w+);.* get it from (\S+)", capsys.readouterr().out))
    wanted = public_sets.GRADED | public_sets.FOR_SIMCLR
    assert named == {name: url for name, url in wanted.items() if name not in ("IDRiD", "DRIVE")}
    assert len(named) == 8 + 15 - 2


@pytest.mark.slow
def test_the_plan_counts_the_papers_dreambooth_steps(root, tmp_path, capsys):
    values = {"network.backbone": "random:tiny", "network.image_size": 32}
    values |= {"draug.diffusion.model": "random:tiny", "draug.diffusion.resolution": 32}
    values |= {"data.validation_fraction": 0, "train.selection": "last"}
    values |= {"train.batch_size": 16, "simclr.train.batch_size": 16}
    flags = [f"--config.run.{key}={value}" for key, value in values.items()]
    flags += [f"--config.data.root={root}", "--config.methods=pipeline", f"--workdir={tmp_path}"]
    assert main.main(["--config=sweep:paper", *flags, "--plan"]) == 0, capsys.readouterr()
    printed = capsys.readouterr().out

    def steps(title):
        counts = re.findall(rf"^{title}.*  ([\d,]+)  ", printed, re.MULTILINE)
        return sum(int(count.replace(",", "")) for count in counts)

    assert steps("draug: DreamBooth") == 150_000 and steps("simclr: SimCLR") == 200
    assert steps("draug: Variants") == 1000 * (6 * 5 + 6) + 5 and "hours on a TPU" in printed


def test_published_rows_stand_beside_the_faithful_runs(root, tmp_path):
    def table(name, **changes):
        drjax.run(name, workdir=tmp_path, overrides={"data.root": root, **IDLE, **changes})
        return (tmp_path / "table.md").read_text()

    assert "| 65.0 ± 0.2 | 56.4 ± 0.2 |" in table("sweep:paper", methods="pipeline", seeds=0)
    ablation = table("sweep:ablation", preset="paper")
    assert "| D (published) | ✓ | ✓ |  |  | 30.1 | 80.1 | 28.0 | 37.2 |" in ablation
    assert "| E | ✓ | ✓ | ✓ |  | missing |" in ablation
    assert r"\label{tab:ablation}" in (tmp_path / "tables/ablation.tex").read_text()
    assert "published" not in table("sweep:ablation")
    assert "published" not in table("sweep:paper", methods="erm", seeds=0, preset="")
    assert not (tmp_path / "tables/ablation.tex").exists()
