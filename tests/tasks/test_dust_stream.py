"""The adapter `dust`, in a stream of phantom eyes from a dusty camera."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax
from drjax import main
from tests import dusty

pytestmark = pytest.mark.slow
SMALL = {"grader.image_size": 192, "gues.image_size": 32, "gues.width": 4, "stream.batch_size": 8}


def adapt(folder, photos, model=dusty.grade, adapter="dust", **changes):
    overrides = {**SMALL, "data.root": photos, "model": model, "adapter": adapter, **changes}
    drjax.run("configs/gues.py", workdir=folder, overrides=overrides)
    return pd.read_csv(folder / "predictions.csv") if model else None


@pytest.mark.parametrize("adapter", ["dust", "dust+anchor", "dust+mirror", "dust+gues"])
def test_the_false_lesions_go_with_their_referrals_and_real_ones_stay(tmp_path, adapter):
    photos = dusty.write(tmp_path / "photos", range(34))
    (photos / "9_left.png").write_bytes(dusty.as_file(dusty.eye(200, grade=2)))
    table = adapt(tmp_path / "run", photos, adapter=adapter).set_index("image")
    assert set(table["unadapted_refer"]) == {1}
    assert list(table.index[table["outcome"] == "refer"]) == ["9_left.png"]
    assert "rings around its darkest specks" in (tmp_path / "run/report.html").read_text()


def test_the_map_outlives_its_photographs_and_follows_new_dust(tmp_path):
    photos, options = dusty.write(tmp_path / "photos", range(30)), {"stream.order": "name"}
    adapt(tmp_path / "run", photos, **options)
    shutil.rmtree(photos)
    table = adapt(tmp_path / "run", dusty.write(photos, range(30, 34)), **options)
    assert len(table) == 34 and set(table["grade"]) == {0}
    moved = [(x + 9, y + 9) for x, y in dusty.SPECKS]
    table = adapt(tmp_path / "run", dusty.write(photos, range(34, 70), moved), **options)
    assert set(table["grade"][34:58]) == {2} and set(table["grade"][58:]) == {0}


def test_the_cleaned_files_need_no_grader(tmp_path):
    photos = dusty.write(tmp_path / "photos", range(32))
    adapt(tmp_path / "run", photos, "", **{"stream.write_photographs": True})
    for seed, path in enumerate(sorted(photos.iterdir())):
        written = np.int16(Image.open(tmp_path / "run/adapted" / path.name))
        clean = np.int16(dusty.eye(seed, ()))
        assert np.sum((written - clean) ** 2) < 0.1 * np.sum((clean - dusty.eye(seed)) ** 2)


def test_a_sites_model_removes_its_own_dust_in_a_stream_as_in_predict(finished_run, tmp_path):
    photos, site = dusty.write(tmp_path / "photos", range(32)), tmp_path / "site"
    assert main.main(["calibrate", str(photos), f"--model={finished_run}", f"--out={site}"]) == 0
    table = adapt(tmp_path / "run", photos, site, "none").sort_values("image")
    own, plain = (drjax.load(model).predict(photos) for model in (site, finished_run))
    np.testing.assert_allclose(table["unadapted_p0"], own["p0"], atol=1e-5)
    assert np.abs(plain["p0"] - own["p0"]).max() > 1e-4
