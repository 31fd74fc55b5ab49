"""What is graded once is not graded again, unless its result could have changed."""

import logging
import shutil

import numpy as np
import pytest

import drjax
from drjax import main
from drjax.engines import function, opening
from drjax.runtime import files
from drjax.screening import core, intake, result_cache
from drjax.screening.engine import ModelMetadata


class Counting(function.FunctionEngine):
    def __init__(self, digest="first"):
        super().__init__("counting", self.grade, ModelMetadata(digest, 32))
        self.count = 0

    def grade(self, crops):
        self.count += len(crops)
        return np.random.default_rng(self.count).dirichlet(np.ones(5), len(crops))


@pytest.fixture
def photos(data_root, tmp_path, monkeypatch):
    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path / "cache"))
    (tmp_path / "photos").mkdir()
    for path in sorted(data_root.glob("rose/images/*"))[:3]:
        shutil.copy(path, tmp_path / "photos")
    yield tmp_path / "photos"
    result_cache.edition.cache_clear()


def screen(engine, photos):
    with result_cache.opened() as known:
        return core.screen(engine, intake.take(photos).photographs, known)


def test_a_known_photograph_gets_the_very_same_answer(photos):
    engine = Counting()
    first, again = screen(engine, photos), screen(engine, photos)
    assert engine.count == 3 and not any(result.is_new for result in again)
    for a, b in zip(first, again, strict=True):
        np.testing.assert_array_equal(a.answer.probabilities, b.answer.probabilities, strict=True)
        assert (a.outcome, a.reason) == (b.outcome, b.reason)


@pytest.mark.parametrize("change", ["model", "runtime", "code", "decoder"])
def test_whatever_could_change_a_result_has_it_graded_again(photos, monkeypatch, change):
    screen(Counting(), photos)
    engine = Counting("second" if change == "model" else "first")
    if change == "runtime":
        engine.runtime += " 2"
    if change == "code":
        monkeypatch.setattr(files, "code_version", lambda: "edited")
    if change == "decoder":
        installed = files.package_version
        monkeypatch.setattr(
            files, "package_version", lambda name: "99" if name == "pillow" else installed(name)
        )
    result_cache.edition.cache_clear()
    screen(engine, photos)
    assert engine.count == 3


def test_nothing_is_left_of_a_file_that_is_gone(photos):
    gone, *_ = screen(Counting(), photos)
    (stored,) = files.cache_folder().glob("ledger*")
    assert gone.file_hash.encode() in stored.read_bytes()
    min(photos.iterdir()).unlink()
    screen(Counting(), photos)
    assert gone.file_hash.encode() not in stored.read_bytes()
    assert gone.image.encode() not in stored.read_bytes()


def test_visits_after_predict_grade_nothing_and_the_library_only_logs(
    photos, monkeypatch, capsys, caplog
):
    engine = Counting()
    monkeypatch.setattr(opening, "open_models", lambda *_, **__: engine)
    monkeypatch.setattr(logging.getLogger("drjax"), "handlers", [caplog.handler])
    (photos / "notes.bak").touch()
    items, grader = [photos, max(photos.glob("*.jpg")).read_bytes() + b"new"], drjax.load()
    grader.predict(items)
    assert len(grader.visits(items)) == 2 and engine.count == 4  # The bytes are a spare copy.
    assert "Skipped" in caplog.text and capsys.readouterr().out == ""


@pytest.mark.parametrize(("grade", "is_told"), [(0, True), (3, False)])
def test_predict_says_what_clear_leaves_out(photos, monkeypatch, capsys, grade, is_told):
    engine = function.FunctionEngine(
        "", lambda images: np.eye(5)[[grade] * len(images)], ModelMetadata("", 32)
    )
    monkeypatch.setattr(opening, "open_models", lambda *_: engine)
    assert main.main(["predict", str(photos), f"--out={photos.parent}/grades.csv"]) == 0
    assert ("leaves out glaucoma" in capsys.readouterr().out) == is_told
