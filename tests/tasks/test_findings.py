"""A low-rank transformer with outputs for oedema and lesions, from training to its uses."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import drjax
from drjax import main
from drjax.data import phantom
from drjax.data.images import photographs
from drjax.graders import inspection, onnx_files, storage
from drjax.models import classifier, vit, weights
from drjax.runtime import tensor_files

pytestmark = pytest.mark.slow


def spotted(picture, random):
    """The picture with a green spot, and its mask."""
    picture, mask = picture.copy(), Image.new("L", picture.size)
    x, y = np.array(picture.size) / 2 + random.uniform(-0.2, 0.2, 2) * min(picture.size)
    radius = 0.09 * min(picture.size)
    for canvas, colour in (picture, (90, 255, 40)), (mask, 255):
        ImageDraw.Draw(canvas).circle((x, y), radius, colour)
    return picture, mask


@pytest.fixture(scope="module")
def top(tmp_path_factory, data_root):
    """Every other diseased eye has a spot, which stands for both oedema and an exudate."""
    top, random = tmp_path_factory.mktemp("findings"), np.random.default_rng(0)
    shutil.copytree(data_root, top / "data")
    rows = []
    for labels in sorted(top.glob("data/*/labels.csv")):
        for row in pd.read_csv(labels).itertuples():
            path, has_spot = labels.parent / row.image, row.grade > 0 and row.Index % 2
            if has_spot:
                spotted(Image.open(path), random)[0].save(path)
            rows.append((f"{labels.parent.name}/{row.image}", 2 * int(has_spot)))
    pd.DataFrame(rows, columns=["image", "oedema"]).to_csv(top / "oedema.csv", index=False)
    for name in "images/test", "masks":
        (top / "lesions" / name).mkdir(parents=True)
    for number in range(12):
        eye = Image.fromarray(phantom.draw(random, 1, phantom.CAMERAS["amber"], False))
        picture, mask = spotted(eye, random)
        picture.save(top / "lesions/images" / ("test" if number < 3 else "") / f"{number}.png")
        mask.save(top / f"lesions/masks/{number}_EX.png")
    # Copies of a target photograph, and of every source photograph of one patient
    shutil.copy(min(top.glob("data/rose/images/*")), top / "lesions/images/target.jpg")
    for number, path in enumerate(sorted(top.glob("data/amber/images/*"))[:6]):
        shutil.copy(path, top / f"lesions/images/test/source{number}.jpg")
    architecture = vit.ARCHITECTURES["tiny_vit"]
    init = jax.jit(classifier.Classifier(architecture).init)
    variables = init(jax.random.key(0), np.zeros((1, 32, 32, 3)))
    tensor_files.write(top / "vit.safetensors", weights.to_tensors(variables, architecture))
    return top


@pytest.fixture(scope="module")
def values(top, small):
    return small | {
        "data.root": top / "data",
        "network.backbone": top / "vit.safetensors",
        "data.validation_fraction": 0.25,
        "network.depth": 0,
        "network.low_rank": 4,
        "network.store_backbone": False,
        "augment.camera": False,
        "findings.oedema": top / "oedema.csv",
        "findings.lesions": top / "lesions",
        "optimizer.learning_rate": 1e-2,
        "train.num_steps": 150,
        "train.validate_every_epochs": 50,
        "report.photographs_per_domain": 20,
    }


@pytest.fixture(scope="module")
def run(top, values):
    drjax.run("best:light", workdir=top / "run", overrides=values)
    return top / "run"


def test_both_outputs_learn_and_oedema_refers(top, run):
    facts = json.loads((run / "model/model.json").read_text())["origin"]["screening"]
    assert facts["lesions"]["aupr"]["EX"] > 0.3
    table = drjax.load(run).predict(top / "data/dusk")
    truth = (
        pd.read_csv(top / "oedema.csv").query("image.str.startswith('dusk')").sort_values("image")
    )
    has_spot = truth["oedema"].to_numpy() == 2
    assert np.mean((table["oedema"] > 0.5) == has_spot) > 0.85
    # Each release's columns follow those of the one before.
    assert list(table)[-6:] == ["reason", "oedema", "urgency", "field", "model", "scope"]
    flagged = table[table["oedema"] > 0.5]
    assert (flagged["outcome"] == "refer").all() and flagged["reason"].str.contains("oedema").all()
    assert "hard exudates" in (run / "report.html").read_text()


def test_copies_of_test_masks_and_of_targets_are_not_trained_on(run):
    split = pd.read_csv(run / "split.csv").query("domain == 'amber'").sort_values("image")
    assert "train" not in set(split["split"][:6]) and "train" in set(split["split"][6:])
    assert "9 photographs with masks to train on" in (run / "report.html").read_text()


def test_the_model_holds_factors_and_no_backbone(run):
    tensors = tensor_files.read(run / "model/model.safetensors")
    assert not any(name.startswith("params/backbone") for name in tensors)
    tuned = {name.split("/")[2] for name in tensors if name.endswith("/up") and tensors[name].any()}
    assert tuned == {"layer3_0", "layer4_0"}


def test_the_exported_file_has_every_output(top, run):
    assert main.main(["export", str(run), f"--out={top}/model.onnx"]) == 0
    session, grader = onnx_files.session(top / "model.onnx"), storage.load(run)
    paths = sorted(top.glob("data/rose/images/*"))
    crops = np.stack([photographs.read(path, grader.crop_size).pixels for path in paths])
    oedema, lesions = session.run(["oedema", "lesions"], {"crops": crops})
    np.testing.assert_allclose(oedema, pd.read_csv(run / "predictions.csv")["oedema"], atol=1e-3)
    has_overlay = lesions.max((1, 2, 3)) > grader.decision.lesion_level
    assert list(has_overlay) == [
        (a != b).any()
        for a, b in zip(inspection.draw_explanations(grader, crops), crops, strict=True)
    ]
    assert 0 < has_overlay.sum() < len(crops)


def test_a_stream_refers_on_oedema_too(top, run):
    overrides = {"model": run, "data.root": top / "data/rose", "adapter": "none"}
    drjax.run("gues", workdir=top / "stream", overrides=overrides)
    streamed = pd.read_csv(top / "stream/predictions.csv").sort_values("image", ignore_index=True)
    columns = ["refer", "oedema"]
    pd.testing.assert_frame_equal(
        streamed[columns], pd.read_csv(run / "predictions.csv")[columns], atol=1e-3
    )


def test_a_warm_start_begins_with_the_models_answers_and_refuses_its_domains(
    top, run, values, capsys
):
    still = {"network.start": run, "network.store_backbone": True, "optimizer.learning_rate": 1e-9}
    still |= {"train.num_steps": 2, "findings.lesions": "", "report.photographs_per_domain": 0}
    drjax.run(
        "best:light",
        workdir=top / "warm",
        overrides=values | still | {"screening.calibrate": False},
    )
    assert "no output for lesions" in capsys.readouterr().out
    columns = ["p0", "p2", "p4", "oedema"]
    before, after = (
        pd.read_csv(folder / "predictions.csv")[columns] for folder in (run, top / "warm")
    )
    pd.testing.assert_frame_equal(after, before, atol=1e-3)
    with pytest.raises(drjax.DrjaxError, match="trained on amber, which is a target"):
        drjax.run(
            "best:light", workdir=top / "x", overrides=values | still | {"data.target": "amber"}
        )


def test_tuning_without_their_labels_keeps_oedema_quality_and_unusual(top, run, values):
    first = storage.load(run / "model")
    paths = sorted(top.glob("data/rose/images/*"))
    crops = [photographs.read(path, first.crop_size).pixels for path in paths]
    kernel = np.float32(
        np.random.default_rng(0).normal(size=first.measure(crops).features.shape[1])
    )
    bias = -np.median(first.measure(crops).features @ kernel, keepdims=True)
    checks = {"checks": {"quality": {"kernel": kernel, "bias": bias}}}
    origin = first.origin | {"screening": {"unusual_share": 0.1}}
    first = dataclasses.replace(first, variables=first.variables | checks, origin=origin)
    storage.save(first, top / "first")
    moved = {"network.start": top / "first", "network.store_backbone": True, "train.num_steps": 30}
    moved |= {"findings.oedema": "", "findings.lesions": "", "report.photographs_per_domain": 0}
    moved["data.root"] = shutil.copytree(top / "data", top / "healthier")
    for path in top.glob("healthier/*/labels.csv"):  # The bank needs ten healthy eyes of a source.
        pd.read_csv(path).replace({"grade": {1: 0}}).to_csv(path, index=False)
    drjax.run("best:light", workdir=top / "tuned", overrides=values | moved)
    tuned = storage.load(top / "tuned/model")
    before, after = first.outputs(crops), tuned.outputs(crops)
    assert np.abs(before["embedding"] - after["embedding"]).max() > 0.01
    assert np.mean((before["oedema"] > 0.5) == (after["oedema"] > 0.5)) > 0.9
    assert np.corrcoef(before["quality"], after["quality"])[0, 1] > 0.9
    assert sorted(tuned.metadata.scores) == ["fundus", "oedema", "quality", "unusual"]


def test_a_method_that_mixes_pictures_is_refused(top, values):
    changes = {key: values[key] for key in values if not key.startswith("augment")}
    with pytest.raises(drjax.DrjaxError, match="pictures of its own making"):
        drjax.run("mixup", workdir=top / "mixed", overrides=changes)
