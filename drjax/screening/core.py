"""The one way from photographs to results: examine, grade, decide."""

import collections
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import records
from drjax.data.images import photographs as reading
from drjax.runtime import console, files
from drjax.screening import (
    anchoring,
    drift,
    dust,
    examination,
    groups,
    quality,
    result_cache,
    results,
)
from drjax.screening import engine as engines
from drjax.screening.engine import Answer, Crops, Engine, ModelMetadata
from drjax.screening.examination import Examined
from drjax.screening.intake import Photograph
from drjax.screening.results import Result

_CHANGED = "changed while being read"


class _Seen(NamedTuple):
    examined: Examined
    answer: Answer | None = None


def screen(
    engine: Engine,
    photographs: Sequence[Photograph],
    known: result_cache.ResultCache | None = None,
    *,
    keeps_embeddings: bool = False,
) -> list[Result]:
    """Returns a result for each photograph. Only what is not `known` is graded, and is added.

    Embeddings are large, so they are left out of the answers unless they are asked for.
    """
    known = known or result_cache.ResultCache()
    kind = f"answer {engine.metadata.digest} {engine.runtime}"
    wanted = [place for place, photograph in enumerate(photographs) if not photograph.status]
    digests = dict(
        zip(wanted, known.digests([photographs[place].source for place in wanted]), strict=True)
    )
    found: dict[int, Result] = {}

    def add(place: int, seen: _Seen, is_new: bool) -> None:
        answer, photograph = seen.answer, photographs[place]
        if answer and not keeps_embeddings:
            answer = answer._replace(embedding=None)
        found[place] = results.decide(engine.metadata, seen.examined, answer)._replace(
            image=photograph.image,
            who=photograph.who,
            file_hash=digests.get(place, ""),
            is_new=is_new,
        )

    for place, photograph in enumerate(photographs):
        if photograph.status:
            add(place, _Seen(Examined(photograph.status)), is_new=False)
        elif entry := known.get(digests[place], kind):
            examined, answer = entry
            add(place, _Seen(Examined(*examined), answer and Answer(*answer)), is_new=False)
    new = {place: photographs[place].source for place in wanted if place not in found}
    for place, seen in _look_at(engine, new):
        # A file that could not be read may be next time.
        if seen.examined.status in (records.OK, *quality.REMEDIES):
            if known.has_changed(new[place], digests[place]):
                seen = _Seen(Examined(_CHANGED))
            else:
                known.put(digests[place], kind, seen)
        add(place, seen, is_new=True)
    return groups.adopt_copies([found[place] for place in range(len(photographs))])


def examine(source: reading.Source, metadata: ModelMetadata) -> tuple[Examined, Crops]:
    """There are no crops unless the status is OK."""
    first, *others = metadata.graders
    examined, pixels = examination.examine(source, first.crop_size, metadata.kinds, first.dust)
    crops = []
    if pixels is not None:
        crops.append(pixels)
        for own in others:
            status, pixels = dust.read(source, own.crop_size, own.dust)
            if pixels is None:
                return Examined(status), []
            crops.append(pixels)
    return examined, crops


def drift_warning(metadata: ModelMetadata, screened: list[Result]) -> str:
    """Looks at the new photographs if they are enough, as old ones would hide a change."""
    for some in [result for result in screened if result.is_new], screened:
        if batch := results.summarize(some):
            return drift.warning(metadata.summaries, batch, _num_regraded(metadata, some))
    return ""


def screen_benchmark(
    engine: Engine, inventory: pd.DataFrame, pixels: np.ndarray
) -> list[results.Result]:
    """Screens as `core.screen` does, but every photograph that was read keeps its grade.

    The inventory has each one's `image`, `source`, `sha256`, `status`, and `row` in `pixels`.
    """
    read = inventory[inventory["status"] == records.OK]
    examined = iter(_examine_once(engine.metadata, list(read["source"]), list(read["sha256"])))
    rows = console.progress(read["row"], "Grading", len(read), "photograph")
    answers = engines.answer_crops(engine, (pixels[row] for row in rows))
    screened = []
    for image, status in zip(inventory["image"], inventory["status"], strict=True):
        if status == records.OK:
            answer = next(answers)._replace(embedding=None, overlay=None)
            result = results.decide_for_benchmark(engine.metadata, next(examined), answer)
        else:
            result = results.decide(engine.metadata, Examined(status), None)
        screened.append(result._replace(image=image))
    return screened


def _num_regraded(metadata: ModelMetadata, screened: list[Result]) -> int:
    if metadata.is_fitted_to_labels:  # Its anchor rests on few eyes, and would raise false alarms.
        return 0
    probabilities = np.array([result.answer.probabilities for result in screened if result.answer])
    return anchoring.num_regraded(probabilities, metadata.decision)


def _look_at(engine: Engine, sources: dict[int, reading.Source]) -> Iterator[tuple[int, _Seen]]:
    """Examines on all cores while the engine grades, and gives each as soon as it is done."""
    waiting: collections.deque[tuple[int, Examined]] = collections.deque()
    ungraded: collections.deque[tuple[int, _Seen]] = collections.deque()

    def gradable() -> Iterator[Crops]:
        each = reading.in_parallel(
            lambda source: examine(source, engine.metadata), sources.values()
        )
        shown = console.progress(each, "Grading", len(sources), "photograph")
        for place, (examined, crops) in zip(sources, shown, strict=True):
            if crops:
                waiting.append((place, examined))
                yield crops
            else:
                ungraded.append((place, _Seen(examined)))

    for answer in engine.answer(gradable()):
        place, examined = waiting.popleft()
        yield place, _Seen(examined, answer)
        while ungraded:
            yield ungraded.popleft()
    yield from ungraded


def _examine_once(metadata: ModelMetadata, sources: Sequence, digests: list[str]) -> list[Examined]:
    """The runs of a sweep share their targets, so the defects are kept in the cache."""
    key = files.digest_of([result_cache.edition(), metadata.crop_size, metadata.kinds, digests])
    path = files.cache_folder() / "flaws" / f"{key[:32]}.json"
    if not path.exists():
        found = examination.examine_all(sources, metadata.crop_size, metadata.kinds)
        files.write_text(path, json.dumps(found))
    return [Examined(*fields) for fields in json.loads(path.read_bytes())]
