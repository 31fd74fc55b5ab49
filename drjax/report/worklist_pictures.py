"""The worklist's pictures, as data URLs by each file's `key`. The result cache keeps them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from drjax import records
from drjax.data.images import photographs
from drjax.engines import jax_engine
from drjax.report import plots
from drjax.runtime import batches, console
from drjax.screening import lesion_overlays, result_cache
from drjax.screening.engine import Engine, ModelMetadata
from drjax.screening.results import Result

_SIDE, _REFERRED_SIDE, _QUALITY = 448, 640, 70


def key(result: Result) -> str:
    return result.file_hash[:16]


def plain(shown: list[Result], known: result_cache.ResultCache) -> dict[str, str]:
    """Referred eyes are looked at closely, so theirs are larger."""
    found: dict[str, str] = {}
    for side, is_referred in (_SIDE, False), (_REFERRED_SIDE, True):
        own = [x for x in shown if (x.outcome == records.REFER) == is_referred]
        kind = f"picture {side}"
        for result, crop in _crops([x for x in own if known.get(x.file_hash, kind) is None], side):
            known.put(result.file_hash, kind, plots.picture(Image.fromarray(crop), _QUALITY))
        found |= _kept(own, kind, known)
    return found


def marked(engine: Engine, shown: list[Result], known: result_cache.ResultCache) -> dict[str, str]:
    """The referred eyes under their lesions' outlines, or else under a heat map."""
    metadata, referred = engine.metadata, [x for x in shown if x.outcome == records.REFER]
    kind = f"marked {metadata.digest} {engine.runtime}"
    new = [x for x in referred if known.get(x.file_hash, kind) is None]
    if new and (metadata.lesions or metadata.folder):
        for result, pixels in (_outlined if metadata.lesions else _heated)(metadata, new):
            known.put(result.file_hash, kind, plots.picture(Image.fromarray(pixels), _QUALITY))
    return _kept(referred, kind, known)


def _kept(shown: list[Result], kind: str, known: result_cache.ResultCache) -> dict[str, str]:
    return {key(x): url for x in shown if (url := known.get(x.file_hash, kind))}


def _outlined(
    metadata: ModelMetadata, referred: list[Result]
) -> Iterator[tuple[Result, np.ndarray]]:
    for result, crop in _crops(referred, _REFERRED_SIDE):
        assert result.answer and result.answer.overlay is not None
        yield result, lesion_overlays.outlined(crop, result.answer.overlay, metadata.lesions)


def _heated(metadata: ModelMetadata, referred: list[Result]) -> Iterator[tuple[Result, np.ndarray]]:
    from drjax.graders import explanations, inspection  # Gradients need JAX.

    grader = jax_engine.load(metadata)
    count = inspection.heat_map_batch_size(grader)
    for batch in batches.of(_crops(referred, metadata.crop_size), count):
        results, crops = zip(*batch, strict=True)
        yield from zip(results, explanations.draw(grader, crops, of_referral=True), strict=True)


def _crops(results: list[Result], size: int) -> Iterator[tuple[Result, np.ndarray]]:
    read = photographs.in_parallel(lambda x: photographs.read(Path(x.image), size), results)
    shown = console.progress(read, "Drawing", len(results), "photograph")
    for result, (_, pixels) in zip(results, shown, strict=True):
        if pixels is not None:
            yield result, pixels
