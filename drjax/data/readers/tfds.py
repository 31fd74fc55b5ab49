"""Domains as tensorflow-datasets data sets, read and written without TensorFlow or a network."""

import contextlib
import functools
import importlib.util
import io
import os
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import folders, manifest, splits
from drjax.data.images import photographs
from drjax.data.labels import columns, grades, tables
from drjax.runtime import console, files

FORMAT_VERSION = 1
INFO = "dataset_info.json"
VERSION = "1.0.0"
_METADATA = "drjax.json"


def find(contents: folders.Contents) -> list[str]:
    return [name for name in contents.others if name.rpartition("/")[2] == INFO]


def read(
    folder: Path, contents: folders.Contents, user_headings: columns.Headings
) -> manifest.Listing:
    first, *more = (folder / name for name in find(contents))
    home = first.parent
    if more:
        raise errors.DrjaxError(
            f"{home} and {more[0].parent} are both TFDS data sets; give each a domain of its own"
        )
    side = None
    if (home / _METADATA).exists():
        side = files.read_json(home / _METADATA, FORMAT_VERSION)["side"]
    try:
        builder = _library().builder_from_directory(home)
        rows = pd.DataFrame(list(_examples(builder, user_headings, home)))
    except errors.DrjaxError:
        raise
    except Exception as error:  # TFDS and ArrayRecord have no error type of their own.
        cause = str(error).strip().partition("\n")[0]
        raise errors.DrjaxError(f"{home} is not a whole TFDS data set: {cause}") from error
    errors.require(len(rows), f"{home} has no examples")
    if side is None:  # drjax's own data sets are on its scale.
        grades.require_sure_scale(rows["cell"], columns.scale(user_headings), home)
    if rows["name"].duplicated().any() or (rows["name"] == "").any():
        rows["name"] = (rows["place"] + "/" + rows["name"]).str.rstrip("/")
    rows = rows.assign(image=rows["name"]).sort_values("image")  # Records are stored shuffled.
    return manifest.Listing(
        f"TFDS data set {builder.info.name}",
        manifest.rows(rows),
        dict.fromkeys(contents.others, manifest.TFDS_FILE),
        headings=frozenset(map(tables.heading, builder.info.features)),
        is_labelled=bool((rows["grade"] != grades.BLANK).any()),
        side=side,
    )


def require_array_record() -> None:
    errors.require(
        importlib.util.find_spec("array_record"),
        "these TFDS data sets need the package array-record, which is missing and does not exist "
        "for Windows; install it, use Linux or WSL, or work from the photographs themselves",
    )


def write(folder: Path, rows: pd.DataFrame, pixels: np.ndarray) -> None:
    """Writes an inventory's crops as a new data set."""
    tfds = _library()
    features = {
        "image": tfds.features.Image(shape=pixels.shape[1:], encoding_format="png"),
        "grade": tfds.features.ClassLabel(names=records.GRADE_NAMES),
        **{name: tfds.features.Text() for name in ("name", "patient", "eye")},
    }

    def examples(part: pd.DataFrame) -> Iterator[tuple[int, dict[str, Any]]]:
        encoded = photographs.in_parallel(lambda row: photographs.encode(pixels[row]), part["row"])
        texts = part[["image", "patient", "eye"]].map(
            lambda text: text.encode(errors="backslashreplace")
        )
        bar = console.progress(encoded, "Writing", len(part), "photograph")
        for key, (image, grade, (name, patient, eye)) in enumerate(
            zip(bar, part["grade"], texts.to_numpy(), strict=True)
        ):
            label = max(grade, grades.BLANK)
            yield (
                key,
                {"image": image, "grade": label, "name": name, "patient": patient, "eye": eye},
            )

    parts = rows.groupby(rows["published"].replace("", splits.TRAIN))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        made = build(Path(scratch), features, {str(name): examples(part) for name, part in parts})
        files.write_json(made / _METADATA, {"side": pixels.shape[1]}, FORMAT_VERSION)
        made.rename(folder)


def build(parent: Path, features: Mapping[str, Any], splits: Mapping[str, Iterable[Any]]) -> Path:
    """Writes each split's pairs of key and example as ArrayRecord, and returns the new folder."""
    tfds = _library()

    class Fundus(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[name-defined, call-arg]
        """Cropped fundus photographs with ICDR grades; -1 means no grade."""

        VERSION = tfds.core.Version(VERSION)

        def _info(self) -> Any:
            described = tfds.features.FeaturesDict(dict(features))
            return tfds.core.DatasetInfo(builder=self, description=self.__doc__, features=described)

        def _split_generators(self, _: Any) -> dict[str, Any]:
            return {name: self._generate_examples(name) for name in splits}

        def _generate_examples(self, name: str) -> Iterator[Any]:
            yield from splits[name]

    builder = Fundus(data_dir=parent, file_format="array_record")
    with contextlib.redirect_stdout(
        io.StringIO()
    ):  # It would speak of downloads, and name `parent`.
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    return Path(builder.data_dir)


@functools.cache
def _library() -> Any:
    """TFDS, with its look-ups of Google's buckets and of the cloud's metadata server off."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import visibility
    from tensorflow_datasets.core.utils import gcs_utils

    tfds.disable_progress_bar()
    gcs_utils._is_gcs_disabled = True
    visibility.set_availables([visibility.DatasetType.TFDS_PUBLIC])
    return tfds


def _examples(
    builder: Any, user_headings: columns.Headings, home: Path
) -> Iterator[dict[str, Any]]:
    tfds, features = _library(), builder.info.features
    pictures = [key for key in features if isinstance(features[key], tfds.features.Image)]
    keys = {tables.heading(key): key for key in features}
    usual = columns.matches([tables.heading(key) for key in pictures], "image", user_headings)
    pictures = [keys[name] for name in usual] or pictures
    errors.require(
        len(pictures) == 1,
        f"{home} needs one image feature, among {', '.join(features)}; {columns.REMEDY}",
    )
    # Of the other features, the one that a table would call `image` is the photograph's name.
    others = [name for name, key in keys.items() if key != pictures[0]]
    roles = {role: keys[name] for role, name in columns.find(others, user_headings, home).items()}
    decoders = {pictures[0]: tfds.decode.SkipDecoding()}

    def parse(record: Callable[[], bytes]) -> Mapping[str, Any]:
        return features.deserialize_example_np(record(), decoders=decoders)

    def picture(record: Callable[[], bytes]) -> bytes:
        return parse(record)[pictures[0]]

    for split, info in builder.info.splits.items():
        bar = console.progress(_records(builder, split), "Listing", info.num_examples, "record")
        for number, record in enumerate(bar):
            example = parse(record)
            cells = {role: _text(features[key], example[key]) for role, key in roles.items()}
            if (
                grade := grades.on_scale(cells.get("grade", ""), columns.scale(user_headings))
            ) is None:
                raise errors.DrjaxError(
                    f"{home}: {roles['grade']} is {cells['grade']!r}, not a grade from 0 to 4"
                )
            yield cells | {
                "name": cells.get("image", ""),
                "place": f"{split}/{number:06}",
                "source": functools.partial(picture, record),
                "grade": grade,
                "cell": cells.get("grade", ""),
                "published": splits.named(split),
            }


def _text(feature: Any, value: Any) -> str:
    """A class counts by its name, as classes are often numbered in alphabetical order."""
    if isinstance(feature, _library().features.ClassLabel):
        return feature.int2str(int(value)) if value >= 0 else ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _records(builder: Any, split: str) -> Iterator[Callable[[], bytes]]:
    """Returns a function that reads each record."""
    if builder.info.file_format.value != "tfrecord":
        require_array_record()
        raw = _library().decode.DeserializeMethod.RAW_BYTES
        source = builder.as_data_source(split, deserialize_method=raw)
        yield from (functools.partial(source.__getitem__, n) for n in range(len(source)))
        return
    # TFDS needs TensorFlow for TFRecord, which is a length, the data, and a checksum after each.
    for path in map(Path, builder.info.splits[split].filepaths):
        with path.open("rb") as file:
            while header := file.read(12):
                (length,) = struct.unpack_from("<Q", header)
                yield functools.partial(_slice, path, file.tell(), length)
                file.seek(length + 4, os.SEEK_CUR)


def _slice(path: Path, start: int, length: int) -> bytes:
    return np.fromfile(path, np.uint8, length, offset=start).tobytes()
