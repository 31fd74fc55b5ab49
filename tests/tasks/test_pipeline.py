"""One small pipeline on phantoms, and what other runs may and may not do with its stages."""

import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from flax import traverse_util
from PIL import Image

import drjax
from drjax import main
from drjax.config import loading
from drjax.data import provenance, synthetic
from drjax.diffusion import loading as diffusion
from drjax.models import weights
from drjax.tasks import inputs
from drjax.tasks.draug import finetune
from drjax.training import loop

DRAUG = {
    "diffusion.model": "random:tiny",
    "diffusion.per_grade": False,
    "diffusion.resolution": 32,
    "diffusion.log_every_steps": 1,
    "dreambooth.photographs_per_grade": 4,
    "dreambooth.num_steps": 3,
    "dreambooth.optimizer.learning_rate": 1e-3,
    "inversion.num_steps": 3,
    "generate.images_per_domain": 10,
    "generate.num_steps": 4,
    "generate.batch_size": 8,
}
STAGES = {
    "train.num_steps": 2,
    "simclr.train.batch_size": 8,
    "simclr.train.num_steps": 3,
    "simclr.train.log_every_steps": 1,
    **{f"draug.{key}": value for key, value in DRAUG.items()},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory, small):
    workdir = tmp_path_factory.mktemp("pipeline")
    drjax.run("configs/pipeline.py", workdir=workdir, overrides=small | STAGES)
    return workdir


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(loop, "train", lambda *_: pytest.fail("nothing may be trained"))


@pytest.fixture
def draug(data_root):
    def make(workdir, changes=None):
        values = {"data.root": data_root, "data.target": "rose", **DRAUG, **(changes or {})}
        flags = [f"--config.{key}={value}" for key, value in values.items()]
        return ["--config=configs/draug.py", f"--workdir={workdir}", *flags]

    return make


def losses(folder):
    return [row["train/loss"] for row in json.loads((folder / "history.json").read_text())["rows"]]


def images(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*/*.png")}


@pytest.mark.slow
def test_the_grader_builds_on_both_stages(run):
    origin = json.loads((run / "model/model.json").read_text())["origin"]
    assert all(origin["components"].values())
    sources = ["amber", "dusk", "pale"]
    assert origin["pretraining_domains"] == origin["diffusion_domains"] == sources
    assert json.loads((run / "metrics.json").read_text())["targets"]["rose"]["count"] == 30
    report = (run / "report.html").read_text()
    assert "TrivialAugment on, DR-Aug on, DomAlign on, SimCLR on" in report
    assert "30 synthetic images join the training split" in report
    # Two steps leave the grader near the pretrained weights, and far from any random draw.
    pretrained = weights.load(str(run / "simclr")).variables["params"]["layer4_0"]["conv2"][
        "kernel"
    ]
    model = safetensors.numpy.load_file(run / "model/model.safetensors")
    final = model["params/backbone/layer4_0/conv2/kernel"]
    assert 0 < np.abs(final - pretrained).mean() < 0.002 < np.abs(final).mean() / 5


@pytest.mark.slow
def test_each_image_has_a_training_parent_of_its_grade_and_a_seed(run):
    table = pd.read_csv(run / "draug/synthetic/images.csv")
    split = pd.read_csv(run / "split.csv").set_index(["domain", "image"])
    parents = split.loc[list(zip(table["domain"], table["parent"], strict=True))]
    assert set(parents["split"]) == {"train"}
    assert list(parents["grade"]) == list(table["grade"])
    assert list(parents["sha256"]) == list(table["parent_sha256"])
    assert table.groupby(["domain", "grade"])["parent"].nunique().tolist() == [2] * 15
    assert table["seed"].is_unique and len(set(images(run / "draug/synthetic").values())) == 30
    seen, _ = provenance.read(run / "draug/synthetic/origin.safetensors")
    training = split["sha256"][split["split"] == "train"]
    assert {bytes(digest).hex() for digest in seen.digests} <= set(training)


@pytest.mark.slow
def test_dreambooth_trains_two_networks_and_inversion_only_the_new_rows(run):
    model, tuned = diffusion.load("random:tiny"), finetune.load(run)
    before = tuned._replace(stages=["dreambooth"]).weights("all-grades", model.weights)
    after = tuned.weights("all-grades", model.weights)
    for part in ("unet", "text"):
        old, new = (traverse_util.flatten_dict(tree[part]) for tree in (model.weights, before))
        assert all((old[name] != new[name]).any() for name in old if name[-1] == "kernel")
    rows = after.pop("tokens")
    jax.tree.map(np.testing.assert_array_equal, after, before)
    (the,) = before["text"]["embeddings.token_embedding"]["embedding"][model.tokenizer.split("the")]
    moved = np.abs(rows - the).mean(1)
    # Three photographs have moved their grades' rows; weight decay alone has moved the others.
    assert rows.shape == (5, 32) and 1 <= np.sum(moved > 1e-4) <= 3 and moved.max() < 2e-3


@pytest.mark.slow
def test_an_interrupted_pipeline_does_only_what_is_left(run, flags, tmp_path, no_training, capsys):
    copy = shutil.copytree(run, tmp_path / "run")
    lost = ["metrics.json", "draug/metrics.json", "draug/synthetic/images.csv"]
    for name in [*lost, "draug/synthetic/dusk/2/00001.png"]:
        (copy / name).unlink()
    kept = (copy / "draug/synthetic/amber/0/00000.png").stat().st_ino
    assert main.main(flags(copy, STAGES, "pipeline")) == 0
    assert "simclr is already finished" in capsys.readouterr().out
    assert images(copy / "draug/synthetic") == images(run / "draug/synthetic")
    assert (copy / "draug/synthetic/amber/0/00000.png").stat().st_ino == kept
    assert all((copy / name).read_bytes() == (run / name).read_bytes() for name in lost)


@pytest.mark.slow
def test_tuned_models_are_reused_for_other_counts(run, draug, tmp_path, no_training):
    changes = {"diffusion.reuse": run, "generate.images_per_domain": 5, "generate.domains": "pale"}
    assert main.main(draug(tmp_path, changes)) == 0
    names = list(images(tmp_path / "synthetic"))
    assert len(names) == 5
    for name in names:  # In other batches, but from the same parents and seeds
        new, old = (
            np.int16(Image.open(folder / "synthetic" / name))
            for folder in (tmp_path, run / "draug")
        )
        assert np.abs(new - old).max() <= 1


@pytest.mark.slow
def test_images_join_only_their_parents_training_split(run, small):
    changes = {"data.sources": "amber,dusk", "data.split_seed": 1}
    data = loading.load("dgadr", small | changes).config.data
    real = inputs.prepare(inputs.survey(data), 37, data)
    made = synthetic.load(run)
    made.table.loc[made.table.index[0], "grade"] = "3"
    joined, table = inputs.add_synthetic(real, made, 37)
    split = real.sources.set_index(["domain", "image"])["split"]
    where = [split.get(key) for key in zip(table["domain"], table["parent"], strict=True)]
    reasons = {"train": "ok", "validation": synthetic.NOT_IN_TRAINING, None: synthetic.NOT_A_SOURCE}
    assert set(where) == set(reasons)
    assert list(table["status"])[1:] == [reasons[place] for place in where[1:]]
    assert table["status"][0] != "ok"
    used, count = table[table["status"] == "ok"], len(real.train.rows)
    assert list(joined.train.grades[count:]) == [int(name.split("/")[1]) for name in used["image"]]
    assert list(joined.train.domains[count:]) == list(used["domain"] == "dusk")
    expected = Image.open(made.folder / used["image"].iloc[-1]).resize((37, 37))
    np.testing.assert_array_equal(joined.train.pixels[joined.train.rows[-1]], expected)
    assert joined.validation is real.validation


@pytest.mark.parametrize("key", ["network.backbone", "data.synthetic", "diffusion.reuse"])
@pytest.mark.slow
def test_what_saw_the_target_is_refused_under_any_name(
    run, flags, draug, refusal, data_root, tmp_path, no_training, key
):
    command = draug if key == "diffusion.reuse" else flags
    changes = {key: run, "data.target": "pale"}
    assert "was trained on pale, which is a target" in refusal(*command(tmp_path / "a", changes))
    root = shutil.copytree(data_root, tmp_path / "data")
    for path in (root / "pale").rename(root / "clinic").glob("images/*"):
        Image.open(path).resize((384, 258)).save(path, quality=85)
    changes |= {"data.root": root, "data.target": "clinic"}
    assert "photographs of the target clinic" in refusal(*command(tmp_path / "a", changes))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("A", "TrivialAugment off, DR-Aug off, DomAlign off, SimCLR off"),
        ("B", "TrivialAugment on, DR-Aug off, DomAlign off, SimCLR off"),
        ("C", "TrivialAugment off, DR-Aug on, DomAlign off, SimCLR off"),
        ("D", "TrivialAugment on, DR-Aug on, DomAlign off, SimCLR off"),
        ("E", "TrivialAugment on, DR-Aug on, DomAlign on, SimCLR off"),
        ("F", "TrivialAugment on, DR-Aug on, DomAlign on, SimCLR on"),
    ],
)
@pytest.mark.full
def test_the_manuals_ablation_rows(
    run, flags, repository, tmp_path, monkeypatch, capsys, row, expected
):
    lines = (repository / "docs/pipeline.md").read_text().splitlines()
    keys = (
        next(line for line in lines if line.startswith("| Row |")).replace("`", "").split("|")[2:6]
    )
    values = next(line for line in lines if line.startswith(f"| {row} |")).split("|")[2:6]
    switches = {key.strip(): value.strip() for key, value in zip(keys, values, strict=True)}
    for stage in ("simclr", "draug"):
        shutil.copytree(run / stage, tmp_path / stage)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "train", interrupt)
    assert main.main(flags(tmp_path, STAGES | switches, "pipeline")) == 130
    assert f"Components: {expected}." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("draug.diffusion.model", "models/sd/v1", "there is no folder models/sd/v1"),
        ("draug.diffusion.model", "{data}", "there is no file"),
        ("draug.diffusion.domains", "rose", "take it out of diffusion.domains"),
        ("draug.diffusion.resolution", 50, "a multiple of 4"),
        ("draug.diffusion.reuse", "{data}", "no finished models"),
        ("draug.generate.domains", "rose", "take it out of generate.domains"),
        ("draug.generate.images_per_domain", 12, "a multiple of 5"),
        ("draug.generate.strength", 0.1, "runs none of 4 steps"),
        ("draug.generate.num_steps", 1000, "use under 1000"),
        ("draug.inversion.initial_word", "lesion", "is 6 tokens"),
        ("draug.inversion.optimizer.name", "adamv", "did you mean"),
        ("dreambooth.num_steps", 5, "did you mean 'draug.dreambooth.num_steps'"),
        ("simclr.unlabelled", "{data}/rose", "rose is a target"),
        ("simclr.unlabelled", "{data}/amber,absent", "there is no folder"),
        ("simclr.train.batch_size", 96, "there are 90 training photographs"),
        ("simclr.method.temperature", 0, "more than 0"),
        ("data.synthetic", "{data}", "draug.enabled=false"),
        ("loss.name", "hinge", "unknown loss.name"),
        ("task", "simclr", "follows from the config file"),
    ],
)
def test_a_mistake_in_any_stage_shows_before_the_first(
    flags, refusal, data_root, tmp_path, no_training, key, value, message
):
    changes = STAGES | {key: str(value).format(data=data_root)}
    assert message in refusal(*flags(tmp_path / "run", changes, "pipeline"))
    assert not list(tmp_path.iterdir())


def test_a_grade_without_photographs_is_named(draug, refusal, data_root, tmp_path, no_training):
    root = shutil.copytree(data_root, tmp_path / "data")
    labels = pd.read_csv(root / "dusk/labels.csv")
    labels[labels["grade"] != 3].to_csv(root / "dusk/labels.csv", index=False)
    line = refusal(*draug(tmp_path / "run", {"data.root": root}))
    assert "dusk has no photograph of grade 3 (Severe)" in line and "generate.domains" in line
    changes = {"data.root": root, "generate.domains": "amber", "diffusion.domains": "dusk"}
    assert "other domains in diffusion.domains" in refusal(*draug(tmp_path / "run", changes))


@pytest.mark.full
def test_eight_devices_with_sharding_and_rematerialization_give_the_same(
    run, flags, spawn, tmp_path
):
    changes = STAGES | {
        "draug.diffusion.rematerialize": True,
        "draug.diffusion.fill_devices": False,
    }
    process = spawn(flags(tmp_path, changes, "pipeline"), devices=8)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "on 8 x cpu" in out and "deprecat" not in err.lower()
    tuned = "draug/models/all-grades"
    for name in "simclr", f"{tuned}/dreambooth", f"{tuned}/inversion":
        np.testing.assert_allclose(losses(tmp_path / name), losses(run / name), rtol=2e-3)
    for name in images(run / "draug/synthetic"):
        eight, one = (
            np.int16(Image.open(folder / "draug/synthetic" / name)) for folder in (tmp_path, run)
        )
        assert np.abs(eight - one).mean() < 1


@pytest.mark.full
def test_a_model_per_grade_from_another_domain_with_generated_class_images(draug, tmp_path, capsys):
    changes = {
        "data.sources": "amber",
        "diffusion.domains": "dusk",
        "diffusion.per_grade": True,
        "dreambooth.generate_class_images": True,
        "dreambooth.num_class_images": 3,
    }
    assert main.main(draug(tmp_path, changes)) == 0
    assert "DreamBooth for grade-4: 4 photographs and 3 class images" in capsys.readouterr().out
    tuned, base = finetune.load(tmp_path), diffusion.load("random:tiny").weights
    assert tuned.seen.domains == ["dusk"]
    assert set(pd.read_csv(tmp_path / "synthetic/images.csv")["domain"]) == {"amber"}
    models = [tuned.weights(f"grade-{grade}", base) for grade in range(5)]
    assert [model["tokens"].shape for model in models] == [(1, 32)] * 5
    kernels = np.array([tree["unet"]["conv_in"]["kernel"] for tree in (base, *models)])
    assert len(np.unique(kernels, axis=0)) == 6
    assert np.abs(kernels - kernels[0]).max() < 4e-3, "each starts from the base model"


@pytest.mark.full
def test_a_sweep_runs_a_shared_stage_once_and_ends_as_the_pipeline_does(run, small, tmp_path):
    values = {k if k.startswith("data.") else f"run.{k}": v for k, v in (small | STAGES).items()}
    drjax.run("sweep", workdir=tmp_path, overrides=values | {"methods": "row_e,row_f", "seeds": 0})
    assert (
        len(list(tmp_path.glob("stages/*"))) == 3
        and len(list(tmp_path.glob("stages/*/models"))) == 1
    )
    without, whole, direct = (  # The digest in `model` also covers where the backbone lay.
        pd.read_csv(folder / "predictions.csv").drop(columns="model").to_csv()
        for folder in (*sorted(tmp_path.glob("runs/*/*/*")), run)
    )
    assert without != whole == direct
