"""A frozen transformer with every screening option, from training to export."""

import dataclasses
import json
import re
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

import drjax
from drjax import main
from drjax.data.images import photographs
from drjax.graders import (
    batching,
    frozen_maps,
    inspection,
    model,
    model_folder,
    onnx_files,
    storage,
)
from drjax.models import classifier, vit, weights
from drjax.runtime import files, tensor_files
from drjax.screening import anchoring

pytestmark = pytest.mark.slow

COLUMNS = ["p0", "p1", "p2", "p3", "p4"]


def run(*arguments):
    assert main.main(list(map(str, arguments))) == 0


@pytest.fixture(scope="module")
def settings(tmp_path_factory, small, data_root):
    """Every third photograph of one source is blurred and dark, and a table rates it poor."""
    folder = tmp_path_factory.mktemp("screening")
    root = shutil.copytree(data_root, folder / "data")
    ratings = ["Photo;Quality"]
    for domain in "amber", "pale":
        for number, path in enumerate(sorted(root.glob(f"{domain}/images/*"))):
            if number % 3 == 0:
                Image.open(path).filter(ImageFilter.BoxBlur(4)).point(
                    lambda value: value // 3
                ).save(path)
            ratings.append(f"{domain}/images/{path.name};{'good' if number % 3 else 'Poor'}")
    (folder / "quality.csv").write_text("\n".join(ratings))
    architecture, random = vit.ARCHITECTURES["tiny_vit"], np.random.default_rng(0)
    variables = jax.tree.map_with_path(
        lambda at, like: np.float32((at[-1].key == "scale") + random.normal(0, 0.05, like.shape)),
        classifier.variable_shapes(classifier.Classifier(architecture)),
    )
    tensor_files.write(folder / "vit.safetensors", weights.to_tensors(variables, architecture))
    return small | {
        "data.root": root,
        "data.validation_fraction": 0.4,
        "network.backbone": folder / "vit.safetensors",
        "network.image_size": 42,
        "network.frozen_stages": 5,
        "network.pooling": "attention",
        "network.store_backbone": False,
        **{f"augment.{name}": 0 for name in ("horizontal_flip", "jitter", "hue", "greyscale")},
        "augment.min_area": 1,
        "loss.name": "ordinal",
        "train.num_steps": 60,
        "optimizer.name": "adamw",
        "optimizer.learning_rate": 0.01,
        "screening.flips": "horizontal",
        "screening.calibrate": True,
        "screening.rule": "median",
        "screening.fundus_margin": 1.2,
        "screening.quality_labels": folder / "quality.csv",
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory, settings):
    workdir = tmp_path_factory.mktemp("frozen")
    drjax.run("configs/erm.py", workdir=workdir, overrides=settings)
    return workdir


@pytest.fixture(scope="module")
def crops(data_root):
    paths = sorted(data_root.glob("rose/images/*"))[:5]
    return np.stack([photographs.read(path, 48).pixels for path in paths])


def test_predict_gives_what_the_run_computed_from_stored_maps(trained, settings):
    ours = drjax.load(trained).predict(settings["data.root"] / "rose")
    theirs = pd.read_csv(trained / "predictions.csv")
    assert list(ours["status"]) == list(theirs["status"])
    np.testing.assert_allclose(ours[COLUMNS], theirs[COLUMNS], atol=2e-3)
    graded = ours[ours["status"] == "ok"]
    assert graded[COLUMNS].std().max() > 0.005
    medians = [np.searchsorted(np.cumsum(row), 0.5) for row in graded[COLUMNS].to_numpy()]
    assert list(graded["grade"]) == medians


def test_the_frozen_stages_run_once_and_the_target_decides_nothing(
    trained, settings, tmp_path, monkeypatch
):
    root = shutil.copytree(settings["data.root"], tmp_path / "data")
    labels = pd.read_csv(root / "rose/labels.csv", dtype=str)
    labels.assign(grade=list(labels["grade"][::-1])).to_csv(root / "rose/labels.csv", index=False)
    monkeypatch.setattr(
        frozen_maps.FrozenMaps, "_add", lambda _, new, __: new and pytest.fail("computed again")
    )
    drjax.run("configs/erm.py", workdir=tmp_path / "b", overrides=settings | {"data.root": root})
    for name in "model/model.safetensors", "model/model.json", "predictions.csv":
        assert (tmp_path / "b" / name).read_bytes() == (trained / name).read_bytes()


def test_calibration_and_threshold_hold_on_source_validation(trained, settings):
    split = pd.read_csv(trained / "split.csv").query("split == 'validation'")
    grader, truth = storage.load(trained), split["grade"].to_numpy()
    paths = [settings["data.root"] / a / b for a, b in split[["domain", "image"]].to_numpy()]
    found = grader.grade_all(photographs.read(path, 48).pixels for path in paths)

    def loss(power):
        return -np.log((found**power)[np.arange(len(truth)), truth] / (found**power).sum(1)).mean()

    assert loss(1) < min(loss(0.9), loss(1.1))
    risks, threshold = found[truth >= 2, 2:].sum(1), grader.decision.threshold
    wanted = 0.9 * (len(risks) + 1)  # A new eye falls into any of the n + 1 gaps equally often.
    assert np.sum(risks > threshold + 1e-3) < wanted <= np.sum(risks > threshold - 1e-3)


def test_a_mirror_image_gets_the_same_probabilities(trained, crops):
    grader = storage.load(trained)
    plain, mirrored, upended = (
        grader.grade_all(images) for images in (crops, crops[:, :, ::-1], crops[:, ::-1])
    )
    np.testing.assert_allclose(mirrored, plain, atol=1e-6)
    assert np.abs(upended - plain).max() > 1e-5


def test_the_checks_and_the_page(trained, settings, tmp_path):
    folder = shutil.copytree(settings["data.root"] / "amber", tmp_path / "amber")
    stripes = np.uint8(np.indices((90, 90, 3))[0] // 9 % 2 * [90, 160, 255])
    Image.fromarray(stripes).save(folder / "<b>flag.png")
    run("predict", folder, "--model", trained, "--out", tmp_path / "g.csv", "--report")
    table = pd.read_csv(tmp_path / "g.csv")
    flag, eyes = table.iloc[0], table.iloc[1:]
    assert flag["status"] == "wrong colours" and flag["grade":"poor_quality"].isna().all()
    grader = storage.load(trained)  # The model's own check knows it too.
    crop = photographs.read(folder / "<b>flag.png", grader.crop_size).pixels
    assert grader.outputs([crop])["fundus"] > 0
    assert set(eyes["status"]) == {"ok"} and eyes["grade"].notna().all()
    assert np.mean(eyes["poor_quality"] == (np.arange(30) % 3 == 0)) > 0.9
    assert (
        json.loads((trained / "model/model.json").read_text())["origin"]["screening"]["quality"][
            "auc"
        ]
        > 0.9
    )

    page = (tmp_path / "g.html").read_text()
    content = json.loads(re.search(r'id="content">(.*?)</script>', page)[1])
    referred = (eyes["outcome"] == "refer").sum()
    assert len(content["pictures"]) == 31 and len(content["marked"]) == referred > 0
    assert "<b>flag.png" not in page and "not a medical device" in page


def test_the_backbone_is_kept_by_reference(trained, settings, tmp_path):
    alone = shutil.copytree(trained / "model", tmp_path / "model")
    assert not any("backbone" in key for key in tensor_files.read(alone / model_folder.WEIGHTS))
    tensors = tensor_files.read(settings["network.backbone"])
    tensor_files.write(tmp_path / "vit.safetensors", tensors | {"norm.bias": np.ones(32, "f")})
    text = (alone / "model.json").read_text()
    (alone / "model.json").write_text(
        text.replace(str(settings["network.backbone"].parent), str(tmp_path))
    )
    with pytest.raises(drjax.DrjaxError, match="no longer the backbone"):
        drjax.load(alone)


def test_the_disk_must_hold_the_targets_and_their_mirror_images(settings, tmp_path, monkeypatch):
    needs = []

    def refuse(folder, num_bytes, *_):
        needs.append(num_bytes)
        raise drjax.DrjaxError

    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(files, "require_room", refuse)
    with pytest.raises(drjax.DrjaxError):
        drjax.run("configs/erm.py", workdir=tmp_path / "run", overrides=settings)
    # 120 photographs in two views, of 26 tokens with 32 channels in float16
    assert needs == [120 * 2 * 26 * 32 * 2] and not (tmp_path / "run").exists()


def test_offsets_move_the_log_odds_by_as_much_and_the_anchor_with_them(
    trained, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(anchoring, "MIN_PHOTOGRAPHS", 1)
    changes = {"screening.grade_offsets": "3, 0,0,-.5,2"}
    drjax.run("configs/erm.py", workdir=tmp_path, overrides=settings | changes)
    before, after = (
        np.log(pd.read_csv(folder / "predictions.csv")[COLUMNS]) for folder in (trained, tmp_path)
    )
    moved = (after - before).to_numpy()
    np.testing.assert_allclose(moved - moved[:, 1:2], [[3, 0, 0, -0.5, 2]] * len(moved), atol=0.02)
    first, second = (storage.load(folder).decision for folder in (trained, tmp_path))
    assert first.threshold != second.threshold
    held, baselines = pd.read_csv(tmp_path / "split.csv").query("split == 'validation'"), []
    for domain, rows in held.groupby("domain"):
        paths = [f"{settings['data.root']}/{domain}/{image}" for image in rows["image"]]
        probabilities = drjax.load(tmp_path).predict(paths)[COLUMNS].dropna().to_numpy(float)
        baselines.append(anchoring.baseline(probabilities, second))
    assert second.anchor == pytest.approx(np.mean(baselines), abs=0.05)


def test_heads_learn_from_stored_views_of_two_depths_in_int8(settings, tmp_path, monkeypatch):
    """The built-in grader's heads are trained so."""
    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path / "cache"))
    changes = {"network.stored_views": 2, "network.two_depths": True, "augment.vertical_flip": True}
    changes |= {"screening.flips": "none", "screening.eight_bits": True, "train.num_steps": 5}
    drjax.run("configs/erm.py", workdir=tmp_path / "run", overrides=settings | changes)
    num_trained = (pd.read_csv(tmp_path / "run/split.csv")["split"] == "train").sum()
    (folder,) = tmp_path.glob("cache/maps-v1/*")
    views = list(folder.glob("*-*.npy"))
    assert len(views) == 2 * num_trained and np.load(views[0]).shape == (26, 64)
    grader = storage.load(tmp_path / "run")
    path = sorted(settings["data.root"].glob("rose/images/*"))[0]
    rounded = pd.read_csv(tmp_path / "run/predictions.csv")[COLUMNS][:1]
    exact = grader.grade_all([photographs.read(path, 48).pixels])
    assert grader.eight_bits and np.abs(rounded - exact).max(axis=None) < 0.05


def test_missing_maps_are_computed_in_whole_batches(trained, settings, crops, monkeypatch):
    monkeypatch.setattr(batching, "size", lambda *_, **__: 4 * jax.device_count())
    grader, counts = storage.load(trained), []
    network = model.network(grader.variables, grader.spec)
    known = frozen_maps.FrozenMaps(network, grader.variables["params"]["backbone"], 5, 42)
    add = known._add
    monkeypatch.setattr(known, "_add", lambda new, maps: counts.append(len(new)) or add(new, maps))
    dataclasses.replace(grader, frozen_maps=known).grade_all(255 - crops)
    assert counts == [4, 4, 2]


def test_half_precision_grades_nearly_alike(trained, settings, tmp_path):
    photos = settings["data.root"] / "rose"
    run("predict", photos, "--model", trained, "--out", tmp_path / "a.csv", "--precision=bfloat16")
    half, full = pd.read_csv(tmp_path / "a.csv"), drjax.load(trained).predict(photos)
    assert 1e-5 < (half[COLUMNS] - full[COLUMNS]).abs().max(axis=None) < 0.05


@pytest.mark.parametrize("pooling", ["mean", "token"])
@pytest.mark.parametrize("num_stages", [3, 5])
def test_stored_maps_give_the_networks_own_answers(settings, crops, pooling, num_stages):
    backbone = weights.load(str(settings["network.backbone"]))
    network = classifier.Classifier(backbone.architecture, pooling=pooling)
    kernel = np.random.default_rng(0).normal(0, 0.3, (32 if pooling == "token" else 64, 5))
    head = {"kernel": np.float32(kernel), "bias": np.zeros(5, "f")}
    variables = {"params": {"backbone": backbone.variables["params"], "head": head}}
    spec = model.Spec(backbone.architecture, 42, 48, pooling)
    known = frozen_maps.FrozenMaps(network, backbone.variables["params"], num_stages, 42)
    direct, stored = (model.Grader(spec, variables, {}, frozen_maps=maps) for maps in (None, known))
    np.testing.assert_allclose(stored.grade_all(crops), direct.grade_all(crops), atol=2e-3)
    assert known(crops).shape[1] == (2 if num_stages == 5 else 26)
    if num_stages == 5:
        np.testing.assert_allclose(inspection.heat_maps(direct, crops).max((1, 2)), 1, 1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.frozen_stages": 4}, "store_backbone can be false only"),
        ({"network.depth": 5}, "has 4 blocks"),
        ({"network.backbone": "random:tiny"}, "a multiple of 4"),
        ({"network.backbone": "random:tiny", "network.depth": 4}, "pretrained transformer"),
        ({"data.validation_fraction": 0, "train.selection": "last"}, "screening.calibrate needs"),
        ({"screening.quality_labels": "absent.csv"}, "there is no file"),
        ({"screening.grade_offsets": "1,0,0"}, "5 numbers between commas"),
        ({"screening.rule": "mean"}, "likeliest or median"),
    ],
)
def test_bad_settings_get_one_line(settings, flags, refusal, tmp_path, changes, message):
    assert message in refusal(*flags(tmp_path / "a", settings | changes, "erm"))
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("kind", ["trained", "finished_run"])
def test_an_exported_model_agrees_and_serves_as_a_black_box(
    kind, request, run_offline, data_root, tmp_path
):
    folder, path = request.getfixturevalue(kind), tmp_path / "model.onnx"
    assert "differ by at most" in run_offline("export", folder, "--out", path)
    grader, session = storage.load(folder), onnx_files.session(path)
    paths = sorted(data_root.glob("rose/images/*"))
    for count in 1, 7:
        images = np.stack(
            [photographs.read(path, grader.spec.crop_size).pixels for path in paths[:count]]
        )
        ours = grader.outputs(images)
        np.testing.assert_allclose(
            session.run(None, {"crops": images})[0], ours["probabilities"], atol=1e-4
        )
        for found, name in zip(session.run(list(ours), {"crops": images}), ours, strict=True):
            np.testing.assert_allclose(found, ours[name], atol=1e-3)
    stream = {"data.root": data_root / "rose", "gues.image_size": 32, "adapter": "gues+prevalence"}
    drjax.run("configs/gues.py:cpu", workdir=tmp_path / "b", overrides=stream | {"model": path})
    adapted = pd.read_csv(tmp_path / "b/predictions.csv").sort_values("image")
    expected = grader.grade_all(
        photographs.read(path, grader.spec.crop_size).pixels for path in paths
    )
    np.testing.assert_allclose(
        adapted[[f"unadapted_{name}" for name in COLUMNS]], expected, atol=1e-4
    )
    assert list(adapted["unadapted_grade"]) == list(grader.decision.grades(expected))


def test_a_partly_frozen_transformer_trains_from_maps_after_simclr(settings, tmp_path):
    changes = {
        "network.frozen_stages": 3,
        "network.store_backbone": True,
        "optimizer.layer_decay": 0.5,
    }
    changes |= {"draug.enabled": False, "simclr.train.num_steps": 2, "simclr.train.batch_size": 8}
    changes |= {"augment.vertical_flip": False, "augment.trivial": False, "augment.erase": 0}
    drjax.run("configs/pipeline.py", workdir=tmp_path, overrides=settings | changes)
    before = weights.load(str(settings["network.backbone"])).variables["params"]
    after = storage.load(tmp_path).variables["params"]["backbone"]
    same = {
        name: jax.tree.all(jax.tree.map(np.array_equal, before[name], after[name]))
        for name in before
    }
    assert {name for name in same if not same[name]} == {"layer3_0", "layer4_0"}


@pytest.mark.parametrize("adapter", ["tent", "sar", "shot_im"])
def test_white_box_adapters_train_the_right_weights_of_a_transformer(
    trained, data_root, tmp_path, adapter
):
    values = {"model": trained, "data.root": data_root / "rose", "adapter": adapter}
    drjax.run("configs/gues.py:cpu", workdir=tmp_path, overrides=values)
    state = tensor_files.read(tmp_path / "adapter.safetensors")
    layers = {tuple(key.split("/")[3:5]) for key in state if key.startswith("state/params/")}
    norms = {(f"layer{stage}_0", f"norm{n}") for stage in (1, 2, 3) for n in (1, 2)}
    last = {("layer4_0", name) for name in ("norm1", "norm2", "norm")}
    assert (
        layers > norms | last
        if adapter == "shot_im"
        else layers == {"sar": norms, "tent": norms | last}[adapter]
    )
