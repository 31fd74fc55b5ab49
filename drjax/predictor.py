"""Saved graders that take photographs, as `drjax.load` returns them."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from drjax import errors
from drjax.calibration import dust_survey
from drjax.data.images import photographs
from drjax.engines import jax_engine, opening
from drjax.runtime import batches, console, files
from drjax.screening import (
    core,
    dust,
    engine,
    intake,
    items,
    lesion_overlays,
    result_cache,
    tables,
    visits,
)
from drjax.screening.results import Result
from drjax.screening.visits import Visit

if TYPE_CHECKING:
    from drjax.graders import model

_Found = TypeVar("_Found")
_Texts = str | Sequence[str] | None


class Explanation(NamedTuple):
    crop: np.ndarray  # uint8 [S, S, 3], as the grader saw it
    heat: np.ndarray  # Grad-CAM [S, S] in [0, 1]
    lesions: dict[str, np.ndarray]  # If the model names any: probabilities [H, W] for the patches
    picture: np.ndarray  # The crop under its lesions' outlines, or else under its heat map


class Predictor:
    """Its methods take one item or several: files, folders, bytes, Pillow images and arrays."""

    def __init__(
        self,
        path: files.PathLike | Sequence[files.PathLike] | None,
        precision: str = "float32",
        code: files.PathLike | Sequence[files.PathLike] = (),
    ) -> None:
        is_one = path is None or isinstance(path, str | os.PathLike)
        named = [code] if isinstance(code, str | os.PathLike) else code
        self._engine = opening.open_models(
            cast(Sequence, [path] if is_one else path), precision, code=list(map(str, named))
        )
        self._engine.prepare()
        self._last_call = result_cache.ResultCache()

    def predict(
        self,
        paths: items.Items,
        *,
        names: _Texts = None,
        eyes: str | None = None,
        ignore_columns: _Texts = None,
    ) -> pd.DataFrame:
        """Grades photographs, and those anywhere below folders.

        Args:
            paths: the items.
            names: how the paths name patient, visit and eye, such as `"{patient}/{eye}_*"`. Of
                several, the first that fits counts.
            eyes: further words for the eyes, such as `"left=venstre,right=højre"`.
            ignore_columns: the headings of tables' columns that say nothing of who or when.

        Returns:
            One row per photograph: `image`, `status`, `grade`, `p0` to `p4`, `refer`, what is
            known of quality, eye and patient, and `outcome` with its `reason`. Where `status` is
            not `ok` it is the reason, and the photograph's own results are missing.
        """
        return tables.of_results(
            self._engine.metadata, *self._screen(paths, names, eyes, ignore_columns)
        )

    def visits(
        self,
        paths: items.Items,
        *,
        names: _Texts = None,
        eyes: str | None = None,
        ignore_columns: _Texts = None,
    ) -> pd.DataFrame:
        """Returns one row for each patient and visit. It reuses the last call's grades."""
        _, by_visit = self._screen(paths, names, eyes, ignore_columns)
        return tables.of_visits(by_visit)

    def embed(self, paths: items.Items) -> np.ndarray:
        """Returns the features [N, C] that the head reads. An unreadable photograph has NaN."""
        rows = _of_each(self._embeddings, self._engine.metadata, intake.sources(paths))
        missing = np.full_like(next(row for row in rows if row is not None), np.nan)
        return np.stack([missing if row is None else row for row in rows])

    def explain(self, paths: items.Items) -> list[Explanation | None]:
        """Returns what the grader saw in each photograph, or None for one that cannot be read.

        Each has the `crop`, Grad-CAM as `heat`, a map of probabilities for each of the model's
        `lesions`, and the `picture` that a report would show.
        """
        metadata = self._engine.metadata
        errors.require(not metadata.members, "explain shows one model's view; load it alone")
        errors.require(metadata.folder, "explain needs a model's weights; load its folder")
        return _of_each(self._explanations, metadata, intake.sources(paths))

    def _screen(
        self, paths: items.Items, names: _Texts, eyes: str | None, ignore_columns: _Texts
    ) -> tuple[list[Result], list[Visit]]:
        metadata = self._engine.metadata
        with console.quiet_decoders():
            taken = intake.take(paths, names, eyes, ignore_columns)
            for note in taken.notes:
                console.say(note)
            results = core.screen(self._engine, taken.photographs, self._last_call)
            of_dust = dust_survey.warning(metadata, taken.photographs, results, self._last_call)
        self._last_call.keep_only({result.file_hash for result in results})
        by_visit = visits.visits(results)
        warnings = (
            of_dust,
            core.drift_warning(metadata, results),
            *visits.warnings(results, by_visit),
        )
        for warning in filter(None, warnings):
            console.warn(warning)
        return results, by_visit

    @functools.cached_property
    def _grader(self) -> "model.Grader":
        return jax_engine.load(self._engine.metadata)

    def _embeddings(self, crops: Iterable[engine.Crops]) -> Iterator[np.ndarray]:
        for answer in self._engine.answer(crops):
            if answer.embedding is None:
                raise errors.DrjaxError("this file gives no features; export its model again")
            yield answer.embedding

    def _explanations(self, crops: Iterable[engine.Crops]) -> Iterator[Explanation]:
        from drjax.graders import inspection

        grader, metadata = self._grader, self._engine.metadata
        pixels = (crop for (crop,) in crops)
        for batch in batches.of(pixels, inspection.heat_map_batch_size(grader)):
            heats = inspection.heat_maps(grader, batch)
            if not metadata.lesions:
                for crop, heat in zip(batch, heats, strict=True):
                    yield Explanation(crop, heat, {}, inspection.heated(crop, heat))
                continue
            names, found = (
                lesion_overlays.legend(metadata.lesions),
                grader.outputs(batch)[engine.LESIONS],
            )
            for crop, heat, cells in zip(batch, heats, found, strict=True):
                lesions = dict(zip(names, np.moveaxis(cells, -1, 0), strict=True))
                overlay = lesion_overlays.choose(cells, metadata.decision.lesion_level)
                picture = lesion_overlays.outlined(crop, overlay, metadata.lesions)
                yield Explanation(crop, heat, lesions, picture)


def _of_each(
    function: Callable[[Iterable[engine.Crops]], Iterator[_Found]],
    metadata: engine.ModelMetadata,
    sources: Sequence[photographs.Source],
) -> list[_Found | None]:
    """Returns what `function` gives for each source's crops, and None for a source without any."""
    faults: dict[int, str] = {}

    def read(source: photographs.Source) -> list[photographs.Photograph]:
        return [dust.read(source, own.crop_size, own.dust) for own in metadata.graders]

    def readable() -> Iterator[engine.Crops]:
        for number, each in enumerate(photographs.in_parallel(read, sources)):
            crops = [crop.pixels for crop in each if crop.pixels is not None]
            if len(crops) == len(each):
                yield crops
            else:
                faults[number] = next(crop.status for crop in each if crop.pixels is None)

    with console.quiet_decoders():
        found = iter(list(function(readable())))
    if faults:
        first = min(faults)
        unread = (
            f"{len(faults)} of {len(sources)} photographs were not read, such as number {first}"
        )
        errors.require(len(faults) < len(sources), f"{unread}: {faults[first]}")
        console.say(f"Warning: {unread}: {faults[first]}.")
    return [None if number in faults else next(found) for number in range(len(sources))]
