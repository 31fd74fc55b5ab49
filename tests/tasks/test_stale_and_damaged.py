"""A result is that of the present inputs and whole files, or one line says why not."""

import errno
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import drjax
from drjax import main
from drjax.data.images import cache
from drjax.runtime import files
from drjax.training import checkpoints, loop

METHOD = "from drjax.methods import baselines\nimport helper\n\nmake = baselines.erm\n"
GRADER = "import numpy as np\n\ndef grade(images):\n    return np.full(len(images), {})\n"


@pytest.fixture
def own_copy(tmp_path, data_root, finished_run):
    """The finished run, as if it had been made from data that a test may change."""
    shutil.copytree(data_root, tmp_path / "data")
    shutil.copytree(finished_run, tmp_path / "run")
    config = tmp_path / "run/config.json"
    config.write_text(config.read_text().replace(str(data_root), str(tmp_path / "data")))
    return {"data.root": tmp_path / "data"}


def regrade(labels):
    table = pd.read_csv(labels)
    table.assign(grade=np.roll(table["grade"], 3)).to_csv(labels, index=False)


def test_corrected_target_labels_are_scored_again(tmp_path, own_copy, flags, monkeypatch, capsys):
    monkeypatch.setattr(loop, "train", lambda *_: pytest.fail("trained again"))
    regrade(tmp_path / "data/rose/labels.csv")
    assert main.main(flags(tmp_path / "run", own_copy)) == 0
    assert "scored again" in capsys.readouterr().out
    truth, given = (
        pd.read_csv(tmp_path / name)["grade"]
        for name in ("data/rose/labels.csv", "run/predictions.csv")
    )
    scores = json.loads((tmp_path / "run/metrics.json").read_text())["targets"]["rose"]
    assert np.trace(scores["confusion"]) == np.sum(truth == given)


def test_changed_sources_are_named(tmp_path, own_copy, flags, refusal):
    first, second = sorted(tmp_path.glob("data/pale/images/*"))[:2]
    shutil.copyfile(second, first)
    assert "is another picture now" in refusal(*flags(tmp_path / "run", own_copy))
    regrade(tmp_path / "data/amber/labels.csv")
    line = refusal(*flags(tmp_path / "run", own_copy))
    assert "in amber" in line and "labels have changed" in line


@pytest.mark.slow
def test_a_sweep_trains_again_after_its_method_or_labels_change(tmp_path, own_copy, small, capsys):
    (tmp_path / "method.py").write_text(METHOD)
    (tmp_path / "helper.py").write_text("")
    values = {f"run.{key}": value for key, value in small.items() if not key.startswith("data.")}
    values |= own_copy | {"data.target": "rose", "methods": "erm", "seeds": "0"}
    values |= {"run.train.num_steps": 2, "run.method.name": f"{tmp_path}/method.py:make"}
    values |= {"run.network.seen": "Rose"}

    def sweep():
        drjax.run("sweep", workdir=tmp_path / "sweep", overrides=values)
        return capsys.readouterr().out

    assert "1 are left" in sweep() and "0 are left" in sweep()
    assert "rose is not unseen" in (tmp_path / "sweep/table.md").read_text()
    (tmp_path / "helper.py").write_text("WEIGHT = 2\n")
    assert "method.py:make has changed" in (said := sweep()) and "1 are left" in said
    regrade(tmp_path / "data/amber/labels.csv")
    assert "labels have changed" in (said := sweep()) and "1 are left" in said
    assert len(list(tmp_path.glob("sweep/stale/*/runs/erm/*/seed-0/model"))) == 2


@pytest.fixture
def stream(tmp_path, data_root):
    (tmp_path / "grader.py").write_text(GRADER.format(0))
    values = {
        "model": f"{tmp_path}/grader.py:grade",
        "data.root": data_root / "rose",
        "adapter": "none",
    }
    values |= {"grader.image_size": 32, "stream.batch_size": 16, "stream.checkpoint_every_steps": 1}
    command = ["--config=gues", f"--workdir={tmp_path}/stream"]
    command += [f"--config.{key}={value}" for key, value in values.items()]
    assert main.main(command) == 0
    return command


def test_a_stream_does_not_mix_two_graders(tmp_path, stream, refusal):
    (tmp_path / "grader.py").write_text(GRADER.format(3))
    assert "grader.py:grade has changed" in refusal(*stream)


def damages(folder, seed=0):
    """Deletes, empties and truncates each file in turn, and then puts the whole folder back."""
    generator, kept = (
        random.Random(seed),
        folder.with_name(f".whole-{folder.name}"),
    )
    shutil.copytree(folder, kept)
    for name in files.below(kept):
        size = (kept / name).stat().st_size
        for length in (None, 0, generator.randrange(size)) if size else (None,):
            (folder / name).unlink() if length is None else os.truncate(folder / name, length)
            yield Path(name)
            shutil.rmtree(folder)
            shutil.copytree(kept, folder)


def check_each_damage(folder, command, capsys, results):
    whole = [(folder / name).read_bytes() for name in results]
    for name in damages(folder):
        capsys.readouterr()
        if main.main(command) == 0:
            assert [(folder / name).read_bytes() for name in results] == whole, name
        else:
            (line,) = capsys.readouterr().err.splitlines()
            assert name.name in line, name


def test_any_damage_to_a_cache_is_mended(tmp_path, data_root, monkeypatch):
    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path / "cache"))
    paths, others = (sorted(data_root.glob(f"{name}/images/*"))[:4] for name in ("amber", "rose"))

    def crops():
        prepared = cache.prepare(paths, 32)
        return prepared.pixels[prepared.rows]

    whole = crops()
    for _ in damages(tmp_path / "cache"):
        cache.prepare(others, 32)
        np.testing.assert_array_equal(crops(), whole)
    (pixels,) = tmp_path.glob("cache/*/32/pixels")
    pixels.write_bytes(bytes(pixels.stat().st_size))  # As an earlier release could leave it
    np.testing.assert_array_equal(crops(), whole)


@pytest.mark.slow
def test_any_damage_to_a_stream_is_harmless_or_named(tmp_path, stream, capsys):
    check_each_damage(tmp_path / "stream", stream, capsys, ["predictions.csv", "metrics.json"])


@pytest.mark.slow
def test_any_damage_to_a_finished_run_is_harmless_or_named(tmp_path, own_copy, flags, capsys):
    shutil.rmtree(tmp_path / "run/checkpoints")  # They are not read again.
    results = ["predictions.csv", "metrics.json", "model/model.safetensors"]
    check_each_damage(tmp_path / "run", flags(tmp_path / "run", own_copy), capsys, results)


@pytest.mark.slow
def test_any_damage_to_a_checkpoint_gives_it_or_the_one_before(tmp_path, capfd):
    store = checkpoints.Checkpoints(tmp_path)
    for step in 1, 2:
        store.save(step, {"weights": np.full(4000, step, np.float32)}, {"step": step})
    store.close()
    like = {"weights": np.zeros(4000, np.float32)}
    for name in damages(tmp_path / "checkpoints/2"):
        with checkpoints.quiet():
            store = checkpoints.Checkpoints(tmp_path)
            arrays, record = store.restore(like)
            store.close()
        said = capfd.readouterr()
        assert (arrays["weights"] == record["step"]).all() and not said.err, name
        assert (record["step"] == 1) == ("checkpoints/2 is damaged" in said.out), name
        (tmp_path / "checkpoints/2").mkdir(exist_ok=True)


def test_partly_zeroed_weights_are_refused(tmp_path, finished_run):
    shutil.copytree(finished_run / "model", tmp_path / "model")
    with (tmp_path / "model/model.safetensors").open("r+b") as file:
        file.seek(-20_000, os.SEEK_END)
        file.write(bytes(4096))
    with pytest.raises(drjax.DrjaxError, match=r"model\.safetensors is damaged"):
        drjax.load(tmp_path)


def test_a_full_disk_is_one_line_with_the_path(tmp_path, flags, refusal, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fail)
    assert f"no room on the disk for {tmp_path}/run/" in refusal(*flags(tmp_path / "run"))


def test_folders_nested_too_deep_are_one_line(tmp_path, refusal):
    (tmp_path / ("a/" * 150)).mkdir(parents=True)
    assert "nest over 100 deep" in refusal("prepare", tmp_path, f"--out={tmp_path}-out")
