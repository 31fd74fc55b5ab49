"""A saved grader that takes files and gives the table of grades, as `drjax.load` returns it."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.config import checks
from drjax.graders import daily, outside, storage
from drjax.runtime import console, files, platforms, startup, user_code
from drjax.screening import intake, ledger, visits

DEMO = "This demo model has seen only phantom eyes; it cannot grade real ones."
_Paths = files.PathLike | Iterable[files.PathLike]


class Predictor:
    def __init__(self, path: files.PathLike | None, precision: str = "float32") -> None:
        self._saved = open_model(path, precision)

    def predict(self, paths: _Paths, *, names: str | None = None) -> pd.DataFrame:
        """Grades files, and the photographs anywhere below folders.

        Args:
            paths: a file or a folder, or several.
            names: how the paths name patient, visit and eye, such as `"{patient}/{eye}_*"`.

        Returns:
            One row per photograph: `image`, `status`, `grade`, `p0` to `p4`, `refer`, what is
            known of quality, eye and patient, and `outcome` with its `reason`. Where `status` is
            not `ok` it is the reason, and the photograph's own results are missing.
        """
        return self._screen(paths, names).grades

    def visits(self, paths: _Paths, *, names: str | None = None) -> pd.DataFrame:
        """Grades as `predict` does, and gives one row for each patient and visit."""
        return self._screen(paths, names).visits[visits.COLUMNS]

    def _screen(self, paths: _Paths, names: str | None) -> daily.Screened:
        given = list(map(files.local, [paths] if isinstance(paths, str | os.PathLike) else paths))
        with console.quiet_decoders(), ledger.opened(None) as unkept:
            taken = intake.take(given, names)
            for note in taken.notes:
                console.say(note)
            screened = daily.screen(self._saved, taken, unkept)
        if screened.drift:
            console.say(screened.drift)
        return screened


def open_model(
    path: files.PathLike | None, precision: str, function: str | None = None
) -> daily.SavedGrader:
    """`function` names the grader, if the folder holds only its calibration."""
    checks.PRECISION.require(precision, "the precision")
    startup.start()
    folder = storage.named(path)
    if outside.is_in(folder):
        return _open_function(folder, function)
    errors.require(
        not function, f"{folder} holds a whole model, and needs no --grader; leave that out"
    )
    grader = dataclasses.replace(storage.load(folder), precision=platforms.precision(precision))
    if grader.origin.get("demo"):
        console.say(DEMO)
    return daily.SavedGrader(grader, files.digest_of([storage.digest(folder), grader.precision]))


def _open_function(folder: Path, reference: str | None) -> daily.SavedGrader:
    calibration = outside.load(folder)
    errors.require(
        calibration.image_size,
        f"{folder} calibrates a table of probabilities; give drjax predict such a table",
    )
    if not reference:
        raise errors.DrjaxError(
            f"{folder} calibrates a function; name that to drjax predict, as --grader file.py:name"
        )
    call = outside.function(reference, calibration.image_size, "--grader")
    errors.require(
        user_code.digest(reference) == calibration.digest,
        f"{reference} is not the code that {folder} was calibrated for; calibrate again",
    )
    digest = files.digest_of([files.digest(folder / outside.FILE), reference.rpartition(":")[2]])
    return daily.SavedGrader(outside.CalledGrader(call, calibration), digest)
