"""Grades photographs with a saved model."""

import collections
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from drjax import console, errors, files, platforms, records
from drjax.config import checks
from drjax.data import folders, patients, photographs, tables
from drjax.graders import batching, inspection, model, storage
from drjax.tasks import gradebook

_DEMO = "This demo model has seen only phantom eyes; it cannot grade real ones."


class Model:
    """A saved grader, as `drjax.load` returns it."""

    def __init__(self, path: files.PathLike | None, precision: str = "float32") -> None:
        checks.check_one("precision", precision, "the precision")
        grader = storage.load(storage.BUILT_IN if path is None else files.local(path))
        self._grader = dataclasses.replace(grader, precision=platforms.precision(precision))
        if self._grader.origin.get("demo"):
            console.say(_DEMO)

    def predict(self, paths: files.PathLike | Iterable[files.PathLike]) -> pd.DataFrame:
        """Grades files, and the photographs anywhere below folders.

        Returns:
            One row per photograph: `image`, `status`, `grade`, `p0` to `p4`, `refer`, and what
            is known of quality, eye and patient. Where `status` is not `ok` it is the reason,
            and the photograph's own results are missing.
        """
        given = list(map(files.local, [paths] if isinstance(paths, str | os.PathLike) else paths))
        found = _find(given)
        who = patients.identify(found, given)
        statuses = []

        def crops() -> Iterator[np.ndarray]:
            for photograph in _read(self._grader, found, "Grading"):
                statuses.append(photograph.status)
                if photograph.pixels is not None:
                    yield photograph.pixels

        answers = self._grader.answer(crops())
        images = [path.as_posix() for path in found]
        table = gradebook.screened(images, statuses, answers, self._grader.decides)
        return table.join(patients.results(table, who)) if any(who["patient"]) else table


def run(
    paths: Sequence[str], model_path: str | None, out: Path, report: Path | None, precision: str
) -> None:
    for path in paths:
        errors.require(
            files.local(path).exists(), f"there is no file or folder {path}; check the path"
        )
    _check_output(out, "--out", ".csv", b"image,status,grade,")
    if report:
        _check_output(report, "--report", ".html", b"<title>drjax: graded photographs")
    if model_path is None:
        console.say(f"Using the built-in grader. Its limits: {storage.BUILT_IN / 'README.md'}")
    loaded = Model(model_path, precision)
    grades = loaded.predict(paths)
    counts = collections.Counter(grades["status"])
    graded = counts.pop(records.OK, 0)
    faults = ", ".join(f"{count} {status}" for status, count in counts.items())
    tables.write(out, grades)
    errors.require(graded, f"no photograph could be graded ({faults}); {out} lists them")
    poor = f", {grades['poor_quality'].sum()} of poor quality" if "poor_quality" in grades else ""
    console.say(
        f"Graded {graded} of {len(grades)} photographs into {out}: "
        f"{grades['refer'].sum()} to refer{poor}."
    )
    if faults:
        console.say(f"Not graded: {faults}.")
    if report:
        _write_report(loaded._grader, grades, report)
    console.say(records.DISCLAIMER)


def _read(grader: model.Grader, paths: list[Path], label: str) -> Iterable[photographs.Photograph]:
    size = grader.spec.crop_size
    read = photographs.in_parallel(lambda path: photographs.read(path, size), paths)
    return console.progress(read, label, len(paths), "photograph")


def _write_report(grader: model.Grader, grades: pd.DataFrame, path: Path) -> None:
    from drjax.report import figures, text, worklist  # They take seconds to import.

    images = list(worklist.order(grades)["image"][: worklist.MAX_PICTURES])
    read = zip(images, _read(grader, list(map(Path, images)), "Heat maps"), strict=True)
    crops = ((image, x.pixels) for image, x in read if x.pixels is not None)
    pictures: dict[str, str] = {}
    for batch in map(dict, batching.groups(crops, inspection.heat_map_batch_size(grader))):
        heat = inspection.heat_maps(grader, batch.values(), of_referral=True)
        pictures |= dict(zip(batch, map(figures.overlay, batch.values(), heat), strict=True))
    facts = [_DEMO] * bool(grader.origin.get("demo")) + text.screening(grader.origin)
    files.write_text(path, worklist.render(grades, pictures, facts))
    console.say(f"Report: {path}")


def _check_output(out: Path, flag: str, suffix: str, mark: bytes) -> None:
    """Fails before the work rather than after it, and replaces only what `predict` wrote."""
    errors.require(
        out.suffix.lower() == suffix and not out.is_dir(), f"{flag} is {out}; name a {suffix} file"
    )
    if out.exists() and out.stat().st_size:
        with out.open("rb") as file:
            errors.require(
                any(line.startswith(mark) for line in file.read(400).splitlines()),
                f"{out} exists and does not hold drjax's grades; choose another {flag}",
            )
    out.parent.mkdir(parents=True, exist_ok=True)


def _find(paths: Sequence[Path]) -> list[Path]:
    found: list[Path] = []
    skipped: collections.Counter[str] = collections.Counter()
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        contents = folders.scan(path)
        found += [path / name for name in contents.photographs]
        skipped.update(contents.others.values())
    errors.require(
        found,
        f"no photographs in {', '.join(map(str, paths)) or 'an empty list'}; "
        f"drjax reads {', '.join(photographs.SUFFIXES)}",
    )
    if skipped:
        kinds = ", ".join(f"{count} {reason}" for reason, count in skipped.items())
        console.say(f"Skipped: {kinds}.")
    return list(dict.fromkeys(found))
