"""Mapping and removing dust, on phantom eyes whose specks are known."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import drjax
from drjax import main
from drjax.calibration import dust_survey
from drjax.data.images import photographs
from drjax.engines import opening
from drjax.graders import model_folder
from drjax.screening import core, dust, examination
from drjax.screening.engine import ModelMetadata
from tests import dusty

FUNCTION = f"{dusty.__file__}:grade"


def source(pixels, *arguments, **options):
    content = dusty.as_file(pixels, *arguments, **options)
    return lambda: content


def maps_of(eyes, patients=None):
    patients = patients or [""] * len(eyes)
    return dust_survey.maps(list(map(dust_survey.Evidence, map(source, eyes), patients)))


def cleaned(pixels, maps):
    return np.asarray(dust.original(source(pixels), maps)[0])


def darkness(pixels, clean):
    """At each speck's centre, as the drop in the logarithm of red."""
    columns, rows = np.transpose(dusty.SPECKS)
    return np.log(clean[rows, columns, 0] / pixels[rows, columns, 0])


def require_removed(left):
    """Beside a vessel a part of a speck may stay, but no place may become too bright."""
    assert np.mean(np.abs(left)) < 0.07 * dusty.DEPTH and np.min(left) > -0.1 * dusty.DEPTH


@pytest.fixture(scope="module")
def maps():
    return maps_of([dusty.eye(seed) for seed in range(30)])


def test_thirty_photographs_give_each_speck_its_place_and_depth(maps):
    (found,) = maps
    dark = [own for own in dust.visible(found, found.depths.max(0)) if own.depth > dust.DARK_DEPTH]
    places = sorted((speck.x * 272 - 0.5, speck.y * 272 - 0.5) for speck in dark)
    np.testing.assert_allclose(places, sorted(dusty.SPECKS), atol=0.5)
    np.testing.assert_allclose([speck.depth for speck in dark], dusty.DEPTH, rtol=0.15)
    assert not maps_of([dusty.eye(seed) for seed in range(29)])


def test_a_clean_camera_has_no_map():
    assert not maps_of([dusty.eye(seed, (), seed % 5) for seed in range(60)])


def test_new_eyes_lose_their_dust_and_stay_as_they_are_once_the_camera_is_cleaned(maps):
    left = []
    for seed in range(100, 110):
        clean = dusty.eye(seed, (), seed % 3)
        left.append(darkness(cleaned(dusty.eye(seed, grade=seed % 3), maps), clean))
        np.testing.assert_array_equal(cleaned(clean, maps), clean)
    require_removed(left)


def test_a_speck_that_has_gone_leaves_no_bright_spot(maps):
    clean = [dusty.eye(seed, ()) for seed in range(100, 110)]
    after = [cleaned(dusty.eye(seed, dusty.SPECKS[1:]), maps) for seed in range(100, 110)]
    left = np.median([darkness(*pair) for pair in zip(after, clean, strict=True)], 0)
    assert np.abs(left).max() < 0.15 * dusty.DEPTH


@pytest.mark.parametrize("specks", [dusty.SPECKS, ()], ids=["dusty", "cleaned"])
def test_a_lesion_under_a_speck_keeps_its_contrast(maps, specks):
    lesion = dusty.SPECKS[1]
    for seed in range(100, 110):
        left = darkness(cleaned(dusty.eye(seed, (*specks, lesion)), maps), dusty.eye(seed, ()))
        assert left[1] > 0.9 * dusty.DEPTH


def test_dust_that_comes_and_goes_is_removed_only_where_it_is():
    periods = dusty.SPECKS[:3], dusty.SPECKS[3:], ()
    maps = maps_of([dusty.eye(seed, periods[seed % 3]) for seed in range(90)])
    seeds = range(100, 112)
    after = [cleaned(dusty.eye(seed, periods[seed % 3]), maps) for seed in seeds]
    require_removed(list(map(darkness, after, [dusty.eye(seed, ()) for seed in seeds])))


def test_one_eye_many_times_is_no_dust():
    random, sick = np.random.default_rng(0), dusty.eye(0, (), grade=2)
    retakes = [
        np.uint8(
            (sick * random.uniform(0.8, 1) + (sick > 0) * random.normal(0, 2, sick.shape)).clip(0)
        )
        for _ in range(30)
    ]
    assert not maps_of(retakes)
    assert not maps_of(retakes + [dusty.eye(seed, ()) for seed in range(1, 31)])
    assert not maps_of([dusty.eye(seed) for seed in range(30)], ["one", "other"] * 15)


@pytest.mark.parametrize(
    "change",
    [
        np.fliplr,
        np.flipud,
        lambda eye: eye[2:-2, 20:-20],
        lambda eye: eye.repeat(2, 0).repeat(2, 1),
    ],
    ids=["mirrored", "upside down", "cropped", "enlarged"],
)
def test_a_changed_copy_gets_no_map_of_anothers(maps, change):
    for seed in range(100, 106):
        copy = np.ascontiguousarray(change(dusty.eye(seed)))
        np.testing.assert_array_equal(cleaned(copy, maps), copy)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_frame_size_is_that_of_the_upright_picture(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = source(dusty.eye(0), kind, exif=exif)
    assert photographs.frame_size(io.BytesIO(file())) == photographs.original(file)[0].size


def test_a_large_jpeg_is_cleaned_in_a_crop_of_any_size():
    def large(seed, specks=dusty.SPECKS):
        picture = Image.fromarray(dusty.eye(seed, specks)).resize((1632, 1224))
        return source(np.asarray(picture), "JPEG", quality=90)

    maps = dust_survey.maps([dust_survey.Evidence(large(seed), "") for seed in range(30)])
    for size in 96, 384:
        examined, crop = examination.examine(large(100), size, None, maps)
        np.testing.assert_array_equal(crop, dust.read(large(100), size, maps).pixels)
        clean, plain = (dust.read(large(100, ()), size, maps), photographs.read(large(100), size))
        before, after = (np.max(np.int16(clean.pixels) - own) for own in (plain.pixels, crop))
        assert after < 0.5 * before and len(examined.specks) >= len(dusty.SPECKS)


def test_each_model_of_a_mean_gets_the_crop_of_its_own_map(maps):
    plain = ModelMetadata("", 192)
    mean = plain._replace(members=[plain, plain._replace(dust=maps)])
    _, crops = core.examine(source(dusty.eye(100)), mean)
    assert list(dusty.grade(crops).argmax(1)) == [2, 0]


def test_calibrate_stores_a_functions_map_and_predict_tells_only_of_new_dust(tmp_path, capsys):
    photos, site = dusty.write(tmp_path / "photos", range(32)), tmp_path / "site"
    flags = f"--model={FUNCTION}", "--image-size=192", f"--out={site}"
    assert main.main(["calibrate", str(photos), *flags]) == 0
    assert "Of 32 referrals, 32 are removed" in capsys.readouterr().out
    assert (site / "report.html").read_text().count("<img") == 2

    def predict(folder):
        flags = f"--model={site}", f"--grader={FUNCTION}", f"--out={folder}.csv"
        assert main.main(["predict", str(folder), *flags]) == 0
        return pd.read_csv(f"{folder}.csv"), "".join(capsys.readouterr())

    table, said = predict(dusty.write(tmp_path / "later", range(100, 132)))
    assert set(table["grade"]) == {0} and "Dust" not in said
    alone, _ = predict(dusty.write(tmp_path / "alone", [100]))
    assert alone["p0"][0] == table["p0"][0]
    more = dusty.write(tmp_path / "more", range(100, 132), (*dusty.SPECKS, (120, 90), (160, 120)))
    for _ in "as new", "from the result cache":
        said = predict(more)[1]
        assert "share at least 2 dark specks" in said and "drjax calibrate PHOTOS" in said


@pytest.mark.slow
def test_a_models_map_goes_into_its_export_and_an_exported_file_gets_one(finished_run, tmp_path):
    photos, file = dusty.write(tmp_path / "photos", range(32)), source(dusty.eye(100))
    commands = [
        ["calibrate", photos, f"--model={finished_run}", f"--out={tmp_path}/site"],
        ["export", tmp_path / "site", f"--out={tmp_path}/site.onnx"],
        ["export", finished_run, f"--out={tmp_path}/plain.onnx"],
        ["calibrate", photos, f"--model={tmp_path}/plain.onnx", f"--out={tmp_path}/of_file"],
    ]
    for command in commands:
        assert main.main(list(map(str, command))) == 0
    plain, *others = (
        drjax.load(path).embed(file())
        for path in (finished_run, *(tmp_path / name for name in ("site", "site.onnx", "of_file")))
    )
    for features in others[1:]:
        np.testing.assert_allclose(features, others[0], atol=1e-4)
    assert np.abs(others[0] - plain).max() > 1e-3


@pytest.mark.slow
def test_no_dust_is_removed_under_a_threshold_that_was_fitted_with_it(finished_run, tmp_path):
    home = shutil.copytree(model_folder.locate(finished_run), tmp_path / "home")
    description = json.loads((home / "model.json").read_text())
    description["origin"]["site"] = {
        "way": "cuts",
        "count": 100,
        "sensitivity": 1,
        "specificity": 1,
    }
    description["decision"] |= {"rule": "cuts", "cuts": [4, 4, 4, 4], "threshold": None}
    (home / "model.json").write_text(json.dumps(description))
    photos = dusty.write(tmp_path / "photos", range(40))
    assert main.main(["calibrate", str(photos), f"--model={home}", f"--out={tmp_path}/site"]) == 0
    assert not opening.open_model(tmp_path / "site").metadata.dust
    overrides = {"data.root": photos, "model": home, "adapter": "dust"}
    with pytest.raises(drjax.DrjaxError, match="calibrate it again"):
        drjax.run("configs/gues.py", workdir=tmp_path / "stream", overrides=overrides)
