"""The results for a held-out domain, whose crops are in the cache of prepared photographs."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd

from drjax import records
from drjax.runtime import console, files
from drjax.screening import engine as engines
from drjax.screening import examination, result_cache, results
from drjax.screening.engine import Engine, ModelMetadata
from drjax.screening.examination import Examined


def screen(engine: Engine, inventory: pd.DataFrame, pixels: np.ndarray) -> list[results.Result]:
    """Screens as `core.screen` does, but every photograph that was read keeps its grade.

    The inventory has each one's `image`, `source`, `sha256`, `status`, and `row` in `pixels`.
    """
    read = inventory[inventory["status"] == records.OK]
    examined = iter(_examine(engine.metadata, list(read["source"]), list(read["sha256"])))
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


def _examine(metadata: ModelMetadata, sources: Sequence, digests: list[str]) -> list[Examined]:
    """The runs of a sweep share their targets, so the defects are kept in the cache."""
    key = files.digest_of([result_cache.edition(), metadata.crop_size, metadata.kinds, digests])
    path = files.cache_folder() / "flaws" / f"{key[:32]}.json"
    if not path.exists():
        found = examination.examine_all(sources, metadata.crop_size, metadata.kinds)
        files.write_text(path, json.dumps(found))
    return [Examined(*fields) for fields in json.loads(path.read_bytes())]
