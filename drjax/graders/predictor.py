"""Saved graders that take photographs, as `drjax.load` returns them."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd
from scipy import special

from drjax import errors
from drjax.config import checks
from drjax.data.images import photographs
from drjax.graders import batching, daily, inspection, model, outside, storage
from drjax.runtime import console, files, platforms, startup, user_code
from drjax.screening import intake, items, ledger, visits

DEMO = "This demo model has seen only phantom eyes; it cannot grade real ones."
_Result = TypeVar("_Result")


class Explanation(NamedTuple):
    crop: np.ndarray  # uint8 [S, S, 3], as the grader saw it
    heat: np.ndarray  # Grad-CAM [S, S] in [0, 1]
    lesions: dict[str, np.ndarray]  # If the model names any: probabilities [H, W] for the patches
    picture: np.ndarray  # The crop under its lesions' outlines, or else under its heat map


class Predictor:
    """Its methods take one item or several: files, folders, bytes, Pillow images and arrays."""

    def __init__(
        self, path: files.PathLike | Sequence[files.PathLike] | None, precision: str = "float32"
    ) -> None:
        is_one = path is None or isinstance(path, str | os.PathLike)
        self._members = open_models(cast(Sequence, [path] if is_one else path), precision)
        self._graders = [cast(model.Grader, member.grader) for member in self._members]

    def predict(self, paths: items.Items, *, names: str | None = None) -> pd.DataFrame:
        """Grades photographs, and those anywhere below folders.

        Args:
            paths: the items.
            names: how the paths name patient, visit and eye, such as `"{patient}/{eye}_*"`.

        Returns:
            One row per photograph: `image`, `status`, `grade`, `p0` to `p4`, `refer`, what is
            known of quality, eye and patient, and `outcome` with its `reason`. Where `status` is
            not `ok` it is the reason, and the photograph's own results are missing.
        """
        return self._screen(paths, names).grades

    def visits(self, paths: items.Items, *, names: str | None = None) -> pd.DataFrame:
        """Grades as `predict` does, and gives one row for each patient and visit."""
        return self._screen(paths, names).visits[visits.COLUMNS]

    def embed(self, paths: items.Items) -> np.ndarray:
        """The features [N, C] that the head reads. A photograph that cannot be read has NaN."""
        sources, parts = intake.sources(paths), []
        for grader in self._graders:
            rows = _of_each(_embeddings, grader, sources)
            missing = np.full_like(next(row for row in rows if row is not None), np.nan)
            parts.append(np.stack([missing if row is None else row for row in rows]))
        return np.concatenate(parts, 1)

    def explain(self, paths: items.Items) -> list[Explanation | None]:
        """Where the grader looked. A photograph that cannot be read has None."""
        errors.require(len(self._graders) == 1, "explain shows one model's view; load it alone")
        return _of_each(_explanations, self._graders[0], intake.sources(paths))

    def _screen(self, paths: items.Items, names: str | None) -> daily.Screened:
        with console.quiet_decoders(), ledger.opened(None) as unkept:
            taken = intake.take(paths, names)
            for note in taken.notes:
                console.say(note)
            screened = daily.screen(self._members, taken, unkept)
        if screened.drift:
            console.say(screened.drift)
        return screened


def _of_each(
    function: Callable[[model.Grader, Iterable[np.ndarray]], Iterator[_Result]],
    grader: model.Grader,
    sources: Sequence[photographs.Source],
) -> list[_Result | None]:
    """What `function` gives for each crop, with None in the place of a source that has none."""
    faults: dict[int, str] = {}

    def crops() -> Iterator[np.ndarray]:
        read = photographs.in_parallel(lambda x: photographs.read(x, grader.crop_size), sources)
        for number, (status, pixels) in enumerate(read):
            if pixels is None:
                faults[number] = status
            else:
                yield pixels

    with console.quiet_decoders():
        results = iter(list(function(grader, crops())))
    if faults:
        first = min(faults)
        unread = (
            f"{len(faults)} of {len(sources)} photographs were not read, such as number {first}"
        )
        errors.require(len(faults) < len(sources), f"{unread}: {faults[first]}")
        console.say(f"Warning: {unread}: {faults[first]}.")
    return [None if number in faults else next(results) for number in range(len(sources))]


def _embeddings(grader: model.Grader, crops: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for measures in grader.measure_by_batch(crops):
        yield from measures.embedding


def _explanations(grader: model.Grader, crops: Iterable[np.ndarray]) -> Iterator[Explanation]:
    from drjax.graders import marks  # Matplotlib takes a second to import.

    kinds = grader.spec.findings.lesions
    for batch in batching.groups(crops, inspection.heat_map_batch_size(grader)):
        heats = inspection.heat_maps(grader, batch)
        if not kinds:
            for crop, heat in zip(batch, heats, strict=True):
                yield Explanation(crop, heat, {}, marks.heated(crop, heat))
            continue
        found = special.expit(grader.measure(batch).lesions)
        for crop, heat, cells in zip(batch, heats, found, strict=True):
            lesions = dict(zip(marks.legend(grader), np.moveaxis(cells, -1, 0), strict=True))
            picture = marks.outlined(crop, marks.marked(cells, grader.decision.lesion_level), kinds)
            yield Explanation(crop, heat, lesions, picture)


def open_models(
    paths: Sequence[files.PathLike | None], precision: str, function: str | None = None
) -> list[daily.SavedGrader]:
    errors.require(paths, "the list of models is empty; name one or more")
    return [open_model(path, precision, function) for path in paths]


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
