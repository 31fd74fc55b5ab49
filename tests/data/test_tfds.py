import json
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

from drjax import errors, main
from drjax.config import loading
from drjax.data import domains, manifest, roots
from drjax.data.images import photographs
from drjax.data.readers import tfds
from drjax.runtime import buckets
from drjax.tasks import inputs

pytestmark = pytest.mark.slow

# Writes data sets and reads them back. Any use of the network ends the process.
OFFLINE = """
import os, sys
events = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in events and os._exit(99))
from drjax import main
data, out = sys.argv[1:]
assert not main.main(["prepare", data, f"--out={out}/a", f"--tfds={out}/sets", "--image-size=112"])
assert not main.main(["prepare", f"{out}/sets", f"--out={out}/b", "--image-size=112"])
assert not {"tensorflow", "gcsfs", "google.auth"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def exported(data_root, repository, tmp_path_factory):
    out = tmp_path_factory.mktemp("tfds")
    subprocess.run([sys.executable, "-c", OFFLINE, data_root, out], cwd=repository, check=True)
    return out / "sets"


def prepared(root, size=128):
    data = loading.load("dgadr", {"data.root": root, "data.target": "rose"}).config.data
    return inputs.prepare(inputs.survey(data), size, data)


def assert_same_inputs(a, b):
    assert a.split.drop(columns="sha256").equals(b.split.drop(columns="sha256"))
    assert list(a.targets["image"]) == list(b.targets["image"])
    np.testing.assert_array_equal(a.train.pixels[a.train.rows], b.train.pixels[b.train.rows])


def test_a_data_set_gives_training_the_same_inputs_as_its_folder(exported, data_root):
    assert_same_inputs(prepared(exported), prepared(data_root))
    with pytest.raises(errors.DrjaxError, match="crops of 128 px, and 256 px are needed"):
        prepared(exported, 256)


def test_plain_tfds_reads_it(exported, data_root):
    builder = tfds._library().builder_from_directory(exported / "dusk/1.0.0")
    examples = {x["name"].decode(): x for x in builder.as_data_source("train")}
    example, name = examples["images/0003_right.jpg"], "dusk/images/0003_right.jpg"
    assert builder.info.file_format.value == "array_record" and len(examples) == 30
    assert (example["grade"], example["patient"], example["eye"]) == (3, b"3", b"right")
    np.testing.assert_array_equal(example["image"], photographs.read(data_root / name, 128).pixels)


def test_a_data_set_is_never_replaced_and_a_damaged_one_is_named(
    exported, data_root, tmp_path, refusal
):
    assert "amber exists" in refusal("prepare", data_root, "--tfds", exported, "--out", tmp_path)
    copy = shutil.copytree(exported / "dusk", tmp_path / "dusk")
    next(copy.glob("*/*array_record*")).write_bytes(b"cut")
    assert "not a whole TFDS data set" in refusal("prepare", copy, "--out", tmp_path / "out")


@pytest.mark.parametrize("as_tfrecord", [False, True])
def test_another_makers_data_set_is_a_domain(data_root, tmp_path, as_tfrecord):
    library, paths = tfds._library(), sorted(data_root.glob("amber/images/*"))[:6]
    classes = ["Mild", "Moderate", "No_DR", "Proliferate_DR", "Severe"]
    features = {
        "picture": library.features.Image(),
        "label": library.features.ClassLabel(names=classes),
    }
    examples = [(n, {"picture": path, "label": n - 1}) for n, path in enumerate(paths)]
    made = tfds.build(tmp_path, features, {"train": examples[:4], "validation": examples[4:]})
    builder = library.builder_from_directory(made)
    if as_tfrecord:
        for split in builder.info.splits:
            records = list(
                builder.as_data_source(
                    split, deserialize_method=library.decode.DeserializeMethod.RAW_BYTES
                )
            )
            framed = b"".join(struct.pack("<QI", len(r), 0) + r + bytes(4) for r in records)
            (builder.data_path / f"fundus-{split}.tfrecord-00000-of-00001").write_bytes(framed)
        info = builder.data_path / tfds.INFO
        info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    rows = domains.read(manifest.Domain("a", tmp_path), {}).rows
    found = {row.source(): (row.grade, row.published) for row in rows.itertuples()}
    assert [found[path.read_bytes()] for path in paths] == [
        *((-1, "train"), (1, "train"), (2, "train"), (0, "train")),
        *((4, "validation"), (3, "validation")),
    ]


def test_data_sets_go_through_a_bucket(data_root, tmp_path, monkeypatch, refusal, bucket):
    command = [
        "prepare",
        str(data_root),
        f"--out={tmp_path}",
        "--tfds=gs://eyes/x/",
        "--image-size=112",
    ]
    assert main.main(command) == 0
    assert_same_inputs(prepared("gs://eyes/x"), prepared(data_root))
    monkeypatch.setattr(buckets, "_download", pytest.fail)
    assert len(list(roots.local_copy("gs://eyes/x").iterdir())) == 4
    assert "gs://eyes/x/amber exists" in refusal(*command)
    assert "holds no TFDS data set" in refusal("prepare", "gs://eyes/y")


def test_without_array_record_nothing_is_decoded(data_root, tmp_path, monkeypatch, refusal):
    """As on Windows."""
    monkeypatch.setitem(sys.modules, "array_record", None)
    line = refusal("prepare", data_root, "--out", tmp_path / "out", "--tfds", tmp_path / "sets")
    assert "array-record" in line and "Windows" in line
    assert not list(tmp_path.rglob("*.*"))
