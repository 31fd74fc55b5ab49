"""The worklist: one page of visits, the most urgent first, with their photographs."""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from drjax import records
from drjax.data.images import photographs
from drjax.engines import jax_engine, opening
from drjax.report import page, text
from drjax.runtime import batches, console
from drjax.screening import decision, dust, lesion_overlays, results
from drjax.screening.engine import OEDEMA, Engine, ModelMetadata
from drjax.screening.result_cache import ResultCache
from drjax.screening.results import Result
from drjax.screening.visits import Visit

MAX_PICTURES = 500  # For each outcome, which keeps the page under about 60 MB
_SIDE, _REFERRED_SIDE, _QUALITY = 448, 640, 70  # Referred eyes are looked at more closely.
_KEY_LENGTH = 16  # Of a file's hash, which names its pictures
Drawn = Iterator[tuple[Result, np.ndarray]]


def render(
    engine: Engine,
    screened: list[Result],
    by_visit: list[Visit],
    notes: Sequence[str],
    known: ResultCache,
) -> str:
    metadata, has_patients = engine.metadata, any(visit.patient for visit in by_visit)
    if not has_patients:
        by_visit = [_as_its_photograph(visit, screened[visit.members[0]]) for visit in by_visit]
    by_visit = sorted(by_visit, key=lambda visit: rank(visit, screened))
    by_outcome: dict[str, list[Result]] = collections.defaultdict(list)
    for visit in by_visit:
        members = (screened[place] for place in visit.members)
        by_outcome[visit.outcome] += [result for result in members if result.file_hash]
    shown = [result for own in by_outcome.values() for result in own[:MAX_PICTURES]]
    referred = [result for result in shown if result.outcome == records.REFER]
    others = [result for result in shown if result.outcome != records.REFER]
    pictures: dict[str, str] = {}
    for own, side in (others, _SIDE), (referred, _REFERRED_SIDE):
        pictures |= _urls(own, f"picture {side}", functools.partial(_crops, side), known)
    overlaid = {}
    if metadata.lesions or metadata.folder:
        kind = f"overlaid {metadata.digest} {engine.runtime}"
        overlaid = _urls(referred, kind, functools.partial(_overlaid, metadata), known)
    outcomes = [visit.outcome for visit in by_visit]
    facts = text.screening(metadata.origin)
    if count := len(metadata.members):
        facts = [f"The grades are the mean of {count} models. The overlays are the first one's."]
    return page.template("worklist.html").render(
        title="graded photographs",
        facts=facts,
        demo=opening.DEMO if metadata.is_demo else "",
        warnings=[
            note for note in notes if note.startswith(("Warning", "Dust", "Drift", "No patient"))
        ],
        counts={name: outcomes.count(name) for name in records.OUTCOMES},
        num_urgent=sum(visit.urgency == records.URGENT for visit in by_visit),
        has_patients=has_patients,
        has_oedema=OEDEMA in metadata.scores,
        lesions=lesion_overlays.legend(metadata.lesions),
        max_pictures=MAX_PICTURES if len(shown) < sum(map(len, by_outcome.values())) else 0,
        content={
            "visits": [describe(visit, screened) for visit in by_visit],
            "pictures": pictures,
            "marked": overlaid,
            "gradeNames": records.GRADE_NAMES,
        },
    )


def rank(visit: Visit, screened: Sequence[Result]) -> tuple[float, ...]:
    """Sorts the most urgent first: by outcome, urgency, grade, oedema and risk."""
    own = [screened[place] for place in visit.members]
    return (
        records.OUTCOMES.index(visit.outcome),
        visit.urgency != records.URGENT,
        -(visit.grade or 0),
        not any(result.answer and results.has_oedema(result.answer) for result in own),
        -max(_risk(result) or 0 for result in own),
    )


def describe(visit: Visit, screened: Sequence[Result]) -> dict[str, Any]:
    """Returns a visit as the page's script reads it. A photograph's `key` names its pictures."""
    wanted = "patient", "visit", "scope", "outcome", "urgency", "grade", "reason", "remedies"
    photos = [_photograph(screened[place]) for place in visit.members]
    return {name: getattr(visit, name) for name in wanted} | {"photos": photos}


def _photograph(result: Result) -> dict[str, Any]:
    wanted = "image", "outcome", "urgency", "grade", "reason", "field", "fault"
    return {name: getattr(result, name) for name in wanted} | {
        "eye": result.who.eye,
        "isGradable": result.is_gradable,
        "risk": _risk(result),
        "key": result.file_hash[:_KEY_LENGTH],
    }


def _as_its_photograph(visit: Visit, result: Result) -> Visit:
    """Without patients, each photograph stands for itself."""
    remedies = visit.remedies if result.outcome == records.RETAKE else {}
    return visit._replace(
        outcome=result.outcome, grade=result.grade, reason=result.reason, remedies=remedies
    )


def _risk(result: Result) -> float | None:
    if result.answer is None:
        return None
    return round(float(decision.risk(result.answer.probabilities[None])[0]), 3)


def _urls(
    shown: list[Result], kind: str, draw: Callable[[list[Result]], Drawn], known: ResultCache
) -> dict[str, str]:
    """Returns pictures as data URLs by key, and draws only those that the result cache lacks."""
    if new := [result for result in shown if known.get(result.file_hash, kind) is None]:
        for result, pixels in draw(new):
            known.put(result.file_hash, kind, page.picture(Image.fromarray(pixels), _QUALITY))
    urls = {result.file_hash[:_KEY_LENGTH]: known.get(result.file_hash, kind) for result in shown}
    return {key: url for key, url in urls.items() if url}


def _overlaid(metadata: ModelMetadata, referred: list[Result]) -> Drawn:
    """Yields each eye under its lesions' outlines, or else under a heat map."""
    if metadata.lesions:
        for result, crop in _crops(_REFERRED_SIDE, referred):
            assert result.answer and result.answer.overlay is not None
            yield result, lesion_overlays.outlined(crop, result.answer.overlay, metadata.lesions)
        return
    from drjax.graders import inspection

    grader = jax_engine.load(metadata)
    count = inspection.heat_map_batch_size(grader)
    for batch in batches.of(_crops(metadata.crop_size, referred, metadata.dust), count):
        own, crops = zip(*batch, strict=True)
        yield from zip(
            own, inspection.draw_explanations(grader, crops, of_referral=True), strict=True
        )


def _crops(size: int, wanted: list[Result], maps: dust.Maps = ()) -> Drawn:
    read = photographs.in_parallel(lambda own: dust.read(Path(own.image), size, maps), wanted)
    shown = console.progress(read, "Drawing", len(wanted), "photograph")
    for result, found in zip(wanted, shown, strict=True):
        if found.pixels is not None:
            yield result, found.pixels
