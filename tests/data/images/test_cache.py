import hashlib
import os
import shutil
import sys
import time
from concurrent import futures

import numpy as np
import pytest

from drjax import errors
from drjax.data.images import cache, photographs
from drjax.runtime import files


@pytest.fixture
def paths(tmp_path, data_root, monkeypatch):
    monkeypatch.setenv("DRJAX_CACHE", str(tmp_path / "cache"))
    return sorted(shutil.copytree(data_root / "dusk/images", tmp_path / "images").iterdir())


def assert_right(prepared, paths, size=16):
    expected = [photographs.read(path, size).pixels for path in paths]
    np.testing.assert_array_equal(prepared.pixels[prepared.rows], expected)


def test_only_new_content_is_decoded(paths):
    paths[5].write_bytes(b"not a photograph")
    assert cache.prepare(paths, 16).num_decoded == 29
    paths[0] = paths[0].rename(paths[0].with_name("renamed.jpg"))
    paths[1].write_bytes(paths[2].read_bytes() + b"changed")
    prepared = cache.prepare(paths, 16)
    assert (prepared.num_decoded, prepared.statuses[5]) == (1, "not an image")
    assert isinstance(prepared.pixels, np.memmap)
    del paths[5]
    for size in (16, 24):
        assert_right(cache.prepare(paths, size), paths, size)


def test_a_refusal_does_not_outlive_the_decoder(paths, monkeypatch):
    with monkeypatch.context() as earlier:  # It also stored its refusals.
        earlier.setattr(cache, "_LASTING", [photographs.DAMAGED])
        earlier.setattr(
            photographs, "decode", lambda *_: photographs.Photograph(photographs.DAMAGED)
        )
        assert cache.prepare(paths[:2], 16).statuses == [photographs.DAMAGED] * 2
    assert_right(cache.prepare(paths[:2], 16), paths[:2])


def test_a_second_run_reads_no_file_unless_it_changed(paths, monkeypatch):
    monkeypatch.setattr(files, "_STABLE_SECONDS", 0)
    content = paths[1].read_bytes().ljust(50_000)
    paths[0].write_bytes(paths[0].read_bytes().ljust(50_000))
    time.sleep(0.02)
    first = cache.prepare(paths, 16)
    with monkeypatch.context() as patch:
        patch.setattr(hashlib, "file_digest", pytest.fail)
        patch.setattr(photographs, "decode", pytest.fail)
        assert cache.prepare(paths, 16).digests == first.digests
    before = paths[0].stat()
    paths[0].write_bytes(content)  # The same size, and below the same time of modification
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_right(cache.prepare(paths, 16), paths)


def test_an_interrupted_run_continues(paths, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(cache, "_ROWS_PER_WRITE", 8)
    with pytest.raises(KeyboardInterrupt):
        cache.prepare([*paths[:20], interrupt], 16)
    prepared = cache.prepare(paths, 16)
    assert prepared.num_decoded == 30 - 16
    assert_right(prepared, paths)


def test_bad_files_keep_their_place(paths):
    paths[0].write_bytes(b"")
    paths[-1].unlink()
    prepared = cache.prepare(paths, 16)
    assert prepared.statuses == ["not an image", *["ok"] * 28, "file not found"]
    assert list(prepared.rows[[0, -1]]) == [-1, -1]
    assert_right(prepared._replace(rows=prepared.rows[1:-1]), paths[1:-1])


def test_a_write_that_was_cut_short_is_overwritten(paths, tmp_path):
    cache.prepare(paths[:5], 16)
    for name, extra in ("pixels", 1000), ("index", 7), ("stamps", 9):
        with (tmp_path / "cache/photographs-v1/16" / name).open("ab") as file:
            file.write(b"\xff" * extra)
    assert_right(cache.prepare(paths, 16), paths)


def test_writers_can_share_a_cache(paths, monkeypatch):
    monkeypatch.setattr(cache, "_ROWS_PER_WRITE", 2)
    orders = [paths, paths[::-1], paths[10:] + paths[:10]]
    with futures.ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda order: cache.prepare(order, 16), orders))
    for prepared, order in zip(results, orders, strict=True):
        assert_right(prepared, order)
    assert len(cache.prepare(paths, 16).pixels) == len(paths)


def test_writers_with_one_list_share_the_decoding(paths, monkeypatch):
    monkeypatch.setattr(cache, "_PART_SIZE", 4)
    with futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: cache.prepare(paths, 16), range(4)))
    counts = [prepared.num_decoded for prepared in results]
    assert sum(counts) == len(paths) > max(counts)
    for prepared in results:
        assert_right(prepared, paths)


def test_a_disk_is_refused_only_for_what_is_new(paths, monkeypatch):
    cache.prepare(paths[:25], 16)
    usage = shutil.disk_usage(".")._replace(free=4 * 16 * 16 * 3)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(errors.DrjaxError, match=r"5 photographs need .* DRJAX_CACHE"):
        cache.prepare(paths, 16)
    assert cache.prepare(paths[:29], 16).num_decoded == 4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has affinities")
def test_cores_are_counted_by_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert photographs.num_cores() == 1
    finally:
        os.sched_setaffinity(0, cores)
