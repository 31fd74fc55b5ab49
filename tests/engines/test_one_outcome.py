"""A model with every output and both savings gives a photograph one result, however it comes."""

import json
import shutil
import subprocess
import sys
from concurrent import futures

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax
from drjax import main
from drjax.data.images import photographs
from drjax.engines import opening
from drjax.graders import onnx_files, storage
from drjax.screening import core, intake

pytestmark = pytest.mark.slow

PROBABILITIES = [f"p{grade}" for grade in range(5)]
DECIDED = ["status", "grade", "refer", "outcome", "reason"]
HEAVY = "jax", "flax", "scipy", "sklearn", "matplotlib"
IMPORTS = """
import sys
from drjax import main
status = main.main(sys.argv[1:])
print("imported:", *{name.partition(".")[0] for name in sys.modules})
sys.exit(status)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, small, data_root):
    top = tmp_path_factory.mktemp("eight")
    names = [path.relative_to(data_root) for path in sorted(data_root.glob("[adp]*/images/*"))]
    labels = pd.DataFrame({"image": names, "oedema": np.arange(len(names)) % 2})
    labels.to_csv(top / "o.csv", index=False)
    dark = shutil.copytree(data_root, top / "data") / "rose/images/0000_left.jpg"
    Image.open(dark).point(lambda value: value / 12).save(dark)
    for path in top.glob("data/[adp]*/labels.csv"):  # The bank needs ten healthy eyes of a source.
        pd.read_csv(path).replace({"grade": {1: 0}}).to_csv(path, index=False)
    changes = {
        "data.root": top / "data",
        "network.backbone": "random:tiny_vit",
        "network.image_size": 48,
        "network.corners": False,
        "train.num_steps": 2,
        "findings.oedema": top / "o.csv",
        "screening.fundus_margin": 1.0,
        "screening.eight_bits": True,
        "screening.unusual_share": 0.2,
    }
    drjax.run("configs/erm.py", workdir=top / "run", overrides=small | changes)
    return top / "run"


@pytest.fixture(scope="module")
def photos(tmp_path_factory, data_root):
    folder = tmp_path_factory.mktemp("photos")
    for domain in "amber", "dusk", "rose":
        for path in sorted(data_root.glob(f"{domain}/images/*"))[:6]:
            shutil.copy(path, folder / f"{domain}{path.name}")
    eye = Image.open(data_root / "amber/images/0007_left.jpg")
    eye.point(lambda value: value / 12).save(folder / "dark.png")
    eye.point(lambda value: value / 3.3).save(folder / "dim.png")
    yellow = np.array(eye)[..., [0, 0, 0]] * [1, 0.9, 0.3]  # No fundus, nor a laser's colours
    Image.fromarray(yellow.astype(np.uint8)).save(folder / "yellow.png")
    (folder / "empty.jpg").touch()
    return folder


@pytest.fixture(scope="module")
def model(run, photos, tmp_path_factory):
    """The run's model, with its heads shifted so that the photographs get every outcome."""
    grader, table = storage.load(run), drjax.load(run).predict(photos)
    params, middle = grader.variables["params"], table["oedema"].median()
    params["head"]["bias"] += np.float32([9, 0, 0, 0, 0])
    params["oedema_head"]["Dense_0"]["bias"] -= np.log(middle / (1 - middle)) + 1e-4
    folder = tmp_path_factory.mktemp("shifted") / "model"
    storage.save(grader, folder)
    return folder


@pytest.fixture(scope="module")
def exported(model):
    assert main.main(["export", str(model), f"--out={model.parent}/model.onnx"]) == 0
    return model.parent / "model.onnx"


def by_name(table):
    return table.set_index(table["image"].str.rpartition("/")[2]).sort_index()


def test_every_entry_point_gives_the_same_outcomes_and_reasons(model, exported, photos, tmp_path):
    tables = {}
    for kind, name in {"folder": model, "file": exported}.items():
        out = tmp_path / f"{kind}.csv"
        assert main.main(["predict", str(photos), f"--model={name}", f"--out={out}"]) == 0
        drjax.load(name).predict(photos).to_csv(tmp_path / "python.csv")
        stream = {"data.root": photos, "model": name, "adapter": "none", "stream.batch_size": 4}
        drjax.run("configs/gues.py", workdir=tmp_path / kind, overrides=stream)
        for path in out, tmp_path / "python.csv", tmp_path / kind / "predictions.csv":
            tables[kind, path.name] = by_name(pd.read_csv(path))
    first, *others = tables.values()
    assert set(first["outcome"]) == {"refer", "retake", "clear"}
    assert {"too dark", "not an image", "not a fundus photograph"} <= set(first["status"])
    assert "signs of macular oedema" in set(first["reason"])
    for table in others:
        pd.testing.assert_frame_equal(table[DECIDED], first[DECIDED])
        numbers = [*PROBABILITIES, "oedema", "unusual"]
        np.testing.assert_allclose(table[numbers], first[numbers], rtol=1e-6)


def test_a_run_scores_every_photograph_with_predicts_outcome_beside_it(run):
    own = by_name(pd.read_csv(run / "predictions.csv"))
    later = by_name(drjax.load(run).predict(run.parent / "data/rose"))
    is_graded = later["status"] == "ok"
    assert own["grade"].notna().all() and is_graded.any() and not is_graded.all()
    assert list(own["outcome"]) == list(later["outcome"])
    assert list(own["reason"].fillna("")) == list(later["reason"])
    np.testing.assert_allclose(own[PROBABILITIES][is_graded], later[PROBABILITIES][is_graded], 1e-6)


def test_int8_quantization_is_recorded_and_moves_the_answers_a_little(run, photos, monkeypatch):
    assert json.loads((run / "model/model.json").read_text())["eight_bits"]
    rounded = drjax.load(run).embed(photos / "dim.png")
    monkeypatch.setenv("DRJAX_ENGINE", "jax")
    exact = drjax.load(run).embed(photos / "dim.png")
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.05


def test_an_exported_file_is_calibrated_from_what_predict_has_graded(
    exported, data_root, tmp_path, monkeypatch
):
    photos, grades, site = data_root, tmp_path / "grades.csv", tmp_path / "site"
    assert main.main(["predict", str(photos), f"--model={exported}", f"--out={grades}"]) == 0
    before = pd.read_csv(grades).dropna(subset="grade")
    ranks = pd.Series(before[PROBABILITIES].to_numpy() @ np.arange(5)).rank(method="first")
    labels = before[["image"]].assign(grade=pd.qcut(ranks, 5, labels=False).to_numpy())
    labels.to_csv(tmp_path / "labels.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(onnx_files, "run", lambda *_: pytest.fail("graded again"))
        flags = f"--labels={tmp_path}/labels.csv", f"--model={exported}", f"--out={site}"
        assert main.main(["calibrate", str(photos), *flags]) == 0
    after = drjax.load(site).predict(photos).dropna(subset="grade")
    assert set(before["grade"]) == {0} and after["grade"].nunique() > 1
    np.testing.assert_allclose(after["oedema"], before["oedema"], rtol=1e-6)


def test_no_answer_depends_on_the_batch(exported, photos):
    session = onnx_files.session(exported)
    crops = np.stack([photographs.read(path, 55).pixels for path in sorted(photos.glob("*.png"))])
    together = onnx_files.run(session, np.concatenate([crops, 255 - crops]))
    for name, alone in onnx_files.run(session, crops[:1]).items():
        np.testing.assert_array_equal(alone, together[name][:1])


def test_threads_share_an_engine_for_bytes_in_memory(model, photos):
    engine, paths = opening.open_model(model), sorted(photos.iterdir())

    def one(path):
        (result,) = core.screen(engine, [intake.Photograph(path.name, path.read_bytes)])
        return result

    with futures.ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(one, paths))
    together = core.screen(engine, intake.take(paths).photographs)
    assert [(answer.outcome, answer.reason, answer.digest) for answer in apart] == [
        (answer.outcome, answer.reason, answer.digest) for answer in together
    ]


def test_jax_is_not_imported_again_nor_any_engine_for_an_unchanged_folder(model, photos, tmp_path):
    def imported(*flags):
        command = ["predict", tmp_path / "new", "--model", model, "--out", tmp_path / "g.csv"]
        done = subprocess.run(
            [sys.executable, "-c", IMPORTS, *command, *flags], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return set(done.stdout.rpartition("imported:")[2].split())

    drjax.load(model)
    (tmp_path / "new").mkdir()
    Image.open(photos / "amber0000_left.jpg").save(tmp_path / "new/eye.bmp")
    first = imported()
    assert "onnxruntime" in first and not first & set(HEAVY)
    assert not imported() & {*HEAVY, "onnxruntime"}


def test_a_graph_that_is_cut_short_is_built_again(model, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path))
    before = drjax.load(model).embed(photos / "dim.png")
    (graph,) = tmp_path.glob("graphs/*")
    graph.write_bytes(graph.read_bytes()[:1000])
    np.testing.assert_array_equal(drjax.load(model).embed(photos / "dim.png"), before)


def test_eight_bits_are_refused_for_a_convolutional_network(flags, refusal, tmp_path):
    assert "is for a transformer" in refusal(*flags(tmp_path, {"screening.eight_bits": True}))
