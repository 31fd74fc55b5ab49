"""A saved grader that takes files and gives the table of grades, as `drjax.load` returns it."""

import dataclasses
import os
from collections.abc import Iterable

import pandas as pd

from drjax.config import checks
from drjax.graders import daily, storage
from drjax.runtime import console, files, platforms, startup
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
            return daily.screen(self._saved, taken, unkept)


def open_model(path: files.PathLike | None, precision: str) -> daily.SavedGrader:
    checks.PRECISION.require(precision, "the precision")
    startup.start()
    folder = storage.BUILT_IN if path is None else files.local(path)
    grader = dataclasses.replace(storage.load(folder), precision=platforms.precision(precision))
    if grader.origin.get("demo"):
        console.say(DEMO)
    return daily.SavedGrader(grader, files.digest_of([storage.digest(folder), grader.precision]))
