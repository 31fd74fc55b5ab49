import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import special

import drjax
from drjax import main

pytestmark = pytest.mark.slow

SMALL = {"grader.image_size": 32, "gues.image_size": 32, "gues.width": 4, "stream.batch_size": 6}
OWN = [f"unadapted_p{grade}" for grade in range(5)]
ADAPTED = [f"p{grade}" for grade in range(5)]


def vendor(images):
    """A black box that any change of the pixels moves."""
    return special.softmax(images[:, 10:15, 16, 1] / 5.0, 1)


def adapt(workdir, root, model=vendor, **changes):
    overrides = {**SMALL, "data.root": root, "model": model, **changes}
    results = drjax.run("configs/gues.py", workdir=workdir, overrides=overrides)
    return results, pd.read_csv(workdir / "predictions.csv") if model else None


@pytest.fixture
def photos(data_root, tmp_path):
    return shutil.copytree(data_root / "rose/images", tmp_path / "photos")


def test_the_unadapted_grades_are_the_models_own(finished_run, data_root, tmp_path, capsys):
    results, table = adapt(tmp_path, data_root, finished_run, **{"data.target": "rose"})
    own = pd.read_csv(finished_run / "predictions.csv").set_index("image").loc[table["image"]]
    np.testing.assert_allclose(table[OWN], own[ADAPTED], atol=1e-4)
    assert np.abs(table[ADAPTED].to_numpy() - table[OWN].to_numpy()).max() > 0.01
    assert list(table["image"]) != sorted(table["image"])
    truth = pd.read_csv(data_root / "rose/labels.csv").set_index("image")["grade"][table["image"]]
    scores = results["targets"]["rose"]
    for found, column in (scores, "grade"), (scores["unadapted"], "unadapted_grade"):
        assert found["accuracy"] == pytest.approx(np.mean(truth.to_numpy() == table[column]))
        assert found["mean"] == pytest.approx((found["accuracy"] + found["qwk"]) / 2)
    page = (tmp_path / "report.html").read_text()
    assert "too few labels to tell" in page and page.count("<img") == 3
    assert "not a medical device" in page and "not a medical device" in capsys.readouterr().out


def test_mirror_averages_the_graders_two_answers(photos, tmp_path):
    _, flipped = adapt(
        tmp_path / "a", photos, lambda images: vendor(images[:, :, ::-1]), adapter="none"
    )
    _, both = adapt(tmp_path / "b", photos, adapter="mirror")
    assert np.abs(both[OWN] - flipped[OWN]).max(axis=None) > 0.1
    np.testing.assert_allclose(both[ADAPTED], (both[OWN] + flipped[OWN]) / 2, atol=1e-6)
    with pytest.raises(drjax.DrjaxError, match="needs probabilities"):
        adapt(tmp_path / "c", photos, lambda images: vendor(images).argmax(1), adapter="mirror")


def test_labels_and_names_change_no_grade(data_root, photos, tmp_path):
    _, labelled = adapt(tmp_path / "a", data_root / "rose")
    for number, path in enumerate(sorted(photos.iterdir(), reverse=True)):
        path.rename(photos / f"x{number:02}.jpg")
    results, unlabelled = adapt(tmp_path / "b", photos)
    pd.testing.assert_frame_equal(labelled.drop(columns="image"), unlabelled.drop(columns="image"))
    moved = np.sum(unlabelled["grade"] != unlabelled["unadapted_grade"])
    assert results["targets"] == {}
    assert results["changes"]["up"] + results["changes"]["down"] == moved
    assert "No labels were given" in (tmp_path / "b/report.html").read_text()


@pytest.mark.parametrize("adapter", ["gues+prevalence", "tent+gues"])
def test_tomorrows_run_continues_with_the_new_photographs(finished_run, photos, tmp_path, adapter):
    options = {"adapter": adapter, "stream.order": "name", "prevalence.source": "5,1,2,1,1"}
    (photos / "empty.jpg").touch()
    (photos / "0014_right.jpg").unlink()  # For a short last batch
    _, whole = adapt(tmp_path / "whole", photos, finished_run, **options)
    later = tmp_path / "later"
    later.mkdir()
    for path in sorted(photos.iterdir())[12:]:
        path.rename(later / path.name)
    assert len(adapt(tmp_path / "parts", photos, finished_run, **options)[1]) == 12
    shutil.rmtree(photos)  # A clinic may clear the folder each day.
    later.rename(photos)
    for _ in range(2):
        pd.testing.assert_frame_equal(
            adapt(tmp_path / "parts", photos, finished_run, **options)[1], whole
        )
    assert len(whole) == 30 and list(whole["image"][whole["grade"].isna()]) == ["empty.jpg"]


def test_a_failing_grader_is_named_and_its_grades_are_kept(photos, tmp_path):
    _, whole = adapt(tmp_path / "whole", photos)
    calls = []

    def flaky(images):
        calls.append(len(images))
        return vendor(images) * (np.nan if len(calls) == 6 else 1)

    with pytest.raises(drjax.DrjaxError, match=r"grader flaky returned NaN.*12 photographs"):
        adapt(tmp_path / "run", photos, flaky)
    kept = pd.read_csv(tmp_path / "run/predictions.csv")
    assert list(kept["status"]) == ["ok"] * 12 + ["waiting"] * 18
    np.testing.assert_array_equal(kept[ADAPTED][:12], whole[ADAPTED][:12])
    resumed = adapt(tmp_path / "run", photos, flaky)[1]
    pd.testing.assert_frame_equal(resumed.drop(columns="model"), whole.drop(columns="model"))
    assert len(calls) == 6 + 2 * 3


def test_a_kill_between_the_two_files_of_a_save_loses_nothing(photos, tmp_path):
    options = {"stream.order": "name"}
    _, whole = adapt(tmp_path / "whole", photos, **options)
    hidden = [path.rename(tmp_path / path.name) for path in sorted(photos.iterdir())[12:]]
    adapt(tmp_path / "run", photos, **options)
    state = (tmp_path / "run/adapter.safetensors").read_bytes()
    for path in hidden:
        path.rename(photos / path.name)
    adapt(tmp_path / "run", photos, **options)
    (tmp_path / "run/adapter.safetensors").write_bytes(state)
    pd.testing.assert_frame_equal(adapt(tmp_path / "run", photos, **options)[1], whole)
    (tmp_path / "run/adapter.safetensors").write_bytes(state[:100])
    with pytest.raises(drjax.DrjaxError, match="is damaged"):
        adapt(tmp_path / "run", photos, **options)


def test_a_name_that_is_used_again_keeps_both_grades(photos, data_root, tmp_path):
    _, before = adapt(tmp_path / "run", photos, adapter="blend")
    shutil.copy(data_root / "dusk/images/0000_left.jpg", photos)
    _, after = adapt(tmp_path / "run", photos, adapter="blend")
    pd.testing.assert_frame_equal(after[:30].drop(columns="image"), before.drop(columns="image"))
    assert after["image"].is_unique and list(after["image"][30:]) == ["0000_left.jpg"]


def test_a_grader_of_grades_alone_works_one_photograph_at_a_time(photos, tmp_path):
    def grades(images):
        return vendor(images).argmax(1)

    _, table = adapt(tmp_path / "a", photos, grades, **{"adapter": "blend", "stream.batch_size": 1})
    _, full = adapt(tmp_path / "b", photos, adapter="blend")
    assert table[ADAPTED + OWN].isna().all(axis=None) and table["grade"].equals(full["grade"])
    with pytest.raises(drjax.DrjaxError, match="gives only grades"):
        adapt(
            tmp_path / "c", photos, grades, adapter="prevalence", **{"prevalence.source": [1] * 5}
        )


def test_photographs_for_a_portal_keep_their_names_and_frames(photos, tmp_path):
    (photos / "day 2").mkdir()
    Image.open(photos / "0000_left.jpg").rotate(180).save(photos / "day 2/é.PNG")
    options = {"adapter": "blend", "stream.write_photographs": True}
    adapt(tmp_path / "run", photos, "", **options)
    out = tmp_path / "run/adapted"
    assert {path.relative_to(out) for path in out.rglob("*")} == {
        path.relative_to(photos) for path in photos.rglob("*")
    }
    flat = 255 * (np.array([0.485, 0.456, 0.406]) + np.array([0.229, 0.224, 0.225]) / 2)
    for name, tolerance in ("day 2/é.PNG", 0.5), ("0003_left.jpg", 1.5):
        before, after = (Image.open(folder / name) for folder in (photos, out))
        assert (after.format, after.mode, after.size) == (before.format, "RGB", before.size)
        assert np.abs(np.asarray(after) - 0.8 * np.asarray(before) - 0.2 * flat).mean() < tolerance


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adapter": "tnet"}, "tent"),
        ({"adapter": "tent"}, "model must be a drjax run"),
        ({"adapter": "gues+blend"}, "do not combine"),
        ({"adapter": "prevalence"}, "prevalence.source"),
        ({"adapter": "prevalence", "prevalence.source": "1,2,3"}, "use 5 numbers"),
        ({"adapter": "none", "stream.write_photographs": True}, "changes no photograph"),
        ({"model": ""}, "there is no grader"),
        ({"model": "absent.onnx"}, "there is no grader absent.onnx"),
        ({"stream.batch_size": 0}, "more than 0"),
        ({"gues.image_size": 100}, "a multiple of 16"),
    ],
)
def test_bad_settings_are_refused_before_any_work(refusal, data_root, tmp_path, changes, message):
    values = {"data.root": data_root / "rose", "model": "numpy:argmax", **changes}
    flags = [f"--config.{key}={value}" for key, value in values.items()]
    assert message in refusal("--config=configs/gues.py", f"--workdir={tmp_path}/run", *flags)
    assert not (tmp_path / "run").exists()


def test_evaluate_compares_a_vendors_two_tables(tmp_path, capsys):
    names, truth = [f"eye{n}.jpg" for n in range(60)], np.arange(60) % 5
    worse = np.where(np.arange(60) % 2, 0, truth)
    tables = {"labels": truth, "after": truth, "before": worse}
    for name, grades in tables.items():
        table = pd.DataFrame({"File Name": names, "DR grade": grades})
        rows = table[:0:-1] if name == "before" else table[:-1] if name == "after" else table
        rows.to_csv(tmp_path / f"{name}.csv", sep=";", index=False)
    command = ["evaluate", f"{tmp_path}/after.csv", f"--unadapted={tmp_path}/before.csv"]
    assert main.main([*command, f"--labels={tmp_path}/labels.csv", f"--out={tmp_path}/a"]) == 0
    (scores,) = json.loads((tmp_path / "a/metrics.json").read_text())["targets"].values()
    assert (scores["count"], scores["accuracy"], scores["difference"]["verdict"]) == (
        58,
        1,
        "helps",
    )
    assert scores["unadapted"]["accuracy"] == pytest.approx(np.mean((worse == truth)[1:-1]))
    assert list(scores["left_out"].values()) == [1, 1]
    assert main.main([*command, f"--out={tmp_path}/b"]) == 0
    assert "Of 58 grades, 23 moved up and 0 down" in capsys.readouterr().out


@pytest.mark.full
def test_eight_devices_give_the_grades_of_one(finished_run, photos, spawn, tmp_path):
    options = {"adapter": "tent+gues", "gues.optimizer": "sgd", "gues.learning_rate": 1e-2}
    _, one = adapt(tmp_path / "one", photos, finished_run, **options)
    values = {**SMALL, **options, "data.root": photos, "model": finished_run}
    flags = [f"--config.{key}={value}" for key, value in values.items()]
    process = spawn(["--config=gues", f"--workdir={tmp_path}/eight", *flags], devices=8)
    out, error = process.communicate()
    assert process.returncode == 0 and "8 x cpu" in out, error
    eight = pd.read_csv(tmp_path / "eight/predictions.csv")
    np.testing.assert_allclose(eight[ADAPTED + OWN], one[ADAPTED + OWN], atol=5e-3)


def test_a_stream_gives_outcomes_and_drops_the_grade_of_a_file_gone_bad(photos, tmp_path):
    def healthy(images):
        return np.zeros(len(images))

    _, first = adapt(tmp_path / "run", photos, healthy, adapter="none")
    assert set(first["outcome"]) == {"clear"}
    for name, divisor in ("0000_left.jpg", 12), ("0001_left.jpg", 3.3):
        Image.open(photos / name).point(lambda value, by=divisor: value / by).save(photos / name)
    (photos / "0002_left.jpg").write_bytes(b"")
    table = adapt(tmp_path / "run", photos, healthy, adapter="none")[1].set_index("image")
    bad = table.loc[[f"000{n}_left.jpg" for n in range(3)]]
    assert list(bad["status"]) == ["too dark", "ok", "not an image"]
    assert list(bad["grade"].isna()) == [True, False, True] and set(bad["outcome"]) == {"retake"}


@pytest.mark.parametrize("target", ["", "rose"])
def test_an_adapter_removes_no_referral(data_root, tmp_path, target):
    def fooled(images):
        """The blend lifts the black corners, and this grader then takes three grades off."""
        return np.maximum(images[:, 16, 16, 0] % 5 - 3.0 * (images[:, 0, 0, 0] > 25), 0)

    changes = {"adapter": "blend", "data.target": target}
    _, table = adapt(tmp_path, data_root if target else data_root / "rose", fooled, **changes)
    referred = table[table["unadapted_grade"] >= 2]
    assert len(referred) > 5 and (referred["grade"] < 2).all()
    assert set(referred["outcome"]) == {"refer"} and set(referred["refer"]) == {1}
    assert referred["reason"].str.endswith("retinopathy, without adaptation").all()
    assert set(table["outcome"].drop(referred.index)) == {"clear"}
