"""A saved grader that takes files and gives the table of grades, as `drjax.load` returns it."""

import collections
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors
from drjax.config import checks
from drjax.data import folders, patients
from drjax.data.images import photographs
from drjax.graders import gradebook, model, storage
from drjax.runtime import console, files, platforms, startup

DEMO = "This demo model has seen only phantom eyes; it cannot grade real ones."


class Predictor:
    def __init__(self, path: files.PathLike | None, precision: str = "float32") -> None:
        checks.PRECISION.require(precision, "the precision")
        startup.start()
        grader = storage.load(storage.BUILT_IN if path is None else files.local(path))
        self._grader = dataclasses.replace(grader, precision=platforms.precision(precision))
        if grader.origin.get("demo"):
            console.say(DEMO)

    def predict(self, paths: files.PathLike | Iterable[files.PathLike]) -> pd.DataFrame:
        """Grades files, and the photographs anywhere below folders.

        Returns:
            One row per photograph: `image`, `status`, `grade`, `p0` to `p4`, `refer`, and what
            is known of quality, eye and patient. Where `status` is not `ok` it is the reason,
            and the photograph's own results are missing.
        """
        given = list(map(files.local, [paths] if isinstance(paths, str | os.PathLike) else paths))
        photos = _find(given)
        with console.quiet_decoders():
            who = patients.of_files(photos, given)
        statuses = []

        def crops() -> Iterator[np.ndarray]:
            for photograph in read(self._grader, photos, "Grading"):
                statuses.append(photograph.status)
                if photograph.pixels is not None:
                    yield photograph.pixels

        with console.quiet_decoders():
            answers = self._grader.answer(crops())
        images = [path.as_posix() for path in photos]
        table = gradebook.screened(images, statuses, answers, self._grader.decision)
        return table.join(patients.results(table, who)) if any(who["patient"]) else table


def read(grader: model.Grader, paths: list[Path], label: str) -> Iterable[photographs.Photograph]:
    size = grader.spec.crop_size
    decoded = photographs.in_parallel(lambda path: photographs.read(path, size), paths)
    return console.progress(decoded, label, len(paths), "photograph")


def _find(paths: Sequence[Path]) -> list[Path]:
    photos: list[Path] = []
    skipped: collections.Counter[str] = collections.Counter()
    for path in paths:
        if not path.is_dir():
            photos.append(path)
            continue
        contents = folders.scan(path)
        photos += [path / name for name in contents.photographs]
        skipped.update(contents.others.values())
    errors.require(
        photos,
        f"no photographs in {', '.join(map(str, paths)) or 'an empty list'}; "
        f"drjax reads {', '.join(photographs.SUFFIXES)}",
    )
    if skipped:
        kinds = ", ".join(f"{count} {reason}" for reason, count in skipped.items())
        console.say(f"Skipped: {kinds}.")
    return list(dict.fromkeys(photos))
