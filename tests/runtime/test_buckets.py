"""One machine reads a bucket while another writes to it."""

import itertools

import pytest

from drjax.runtime import buckets

URL = "gs://eyes/run"


def states_of(bucket, copy, folder, changes):
    """Returns the bucket's objects before and after every step of some uploads."""
    states = []

    def note():
        if not states or states[-1] != bucket.objects:
            states.append(dict(bucket.objects))

    folder.mkdir()
    writer, bucket.before_request = copy(URL, folder), note
    for change in changes:
        for name, text in change.items():
            (folder / name).write_text(text) if text else (folder / name).unlink()
        writer.upload()
    note()
    return states


@pytest.mark.parametrize("copy", [buckets.RunCopy, buckets.SweepCopy])
def test_a_write_between_any_two_requests_does_no_harm(copy, bucket, tmp_path):
    changes = [{"config.json": "c"}, {"failure.txt": "f"}, {"failure.txt": "", "metrics.json": "m"}]
    states = states_of(bucket, copy, tmp_path / "writer", changes)
    assert not states[0] and len(states) > 3
    for number, (first, moment) in enumerate(itertools.product(states[:-1], range(8))):
        bucket.objects, requests = dict(first), itertools.count()

        def finish_writing(requests=requests, moment=moment):
            if next(requests) == moment:
                bucket.objects = dict(states[-1])

        bucket.before_request = finish_writing
        (folder := tmp_path / str(number)).mkdir()
        copy(URL, folder)
        found = {path.name: path.read_text() for path in folder.iterdir()}
        assert all(text == name[0] for name, text in found.items())
        assert "config.json" in found or not found
