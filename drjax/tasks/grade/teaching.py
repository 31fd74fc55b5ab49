"""The teacher of a distillation run: any model that `drjax predict` opens, or the mean of several.

It grades each photograph once, at its own crop size and without augmentation. Training then needs
neither its weights nor its time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys, settings
from drjax.data import provenance
from drjax.data.images import photographs
from drjax.engines import opening
from drjax.graders import model_folder
from drjax.runtime import console
from drjax.screening import result_cache
from drjax.screening.engine import Crops, Engine


class Teacher(NamedTuple):
    name: str
    engine: Engine
    seen: provenance.Seen


def is_distillation(config: ConfigDict) -> bool:
    return config.method.name == "distill"


def trains_its_own(config: ConfigDict) -> bool:
    """Returns whether the run is a demo that must first train a teacher on the phantoms."""
    return is_distillation(config) and settings.is_demo(config) and not config.method.teacher


def load(config: ConfigDict, trained: str = "") -> Teacher | None:
    """Returns None if the run has no teacher, or the demo has not yet `trained` its own."""
    if not is_distillation(config) or (trains_its_own(config) and not trained):
        return None
    name = trained or config.method.teacher or model_folder.BUILT_IN_NAME
    code = keys.between_commas(config.method.code)
    engine = opening.open_models(keys.between_commas(name), code=code)
    errors.require(
        settings.is_demo(config) or not engine.metadata.is_demo,
        f"the teacher {name} has seen only phantom eyes; name a model that grades real ones",
    )
    members = engine.metadata.graders
    seen = provenance.joined(*(provenance.of_model(own.folder, own.origin) for own in members))
    return Teacher(name, engine, seen)


def probabilities(teacher: Teacher, sources: Sequence[photographs.Source]) -> np.ndarray:
    """Returns the teacher's probabilities [N, 5]. Other runs with this teacher reuse them."""
    engine, metadata = teacher.engine, teacher.engine.metadata
    kind = f"teacher {metadata.digest} {engine.runtime}"

    def crops(source: photographs.Source) -> Crops:
        read = [photographs.read(source, own.crop_size).pixels for own in metadata.graders]
        found = [pixels for pixels in read if pixels is not None]
        errors.require(len(found) == len(read), f"{source} can no longer be read; restore it")
        return found

    with result_cache.opened() as known:
        digests = known.digests(sources)
        by_digest = dict(zip(digests, sources, strict=True))
        new = [digest for digest in by_digest if known.get(digest, kind) is None]
        read = photographs.in_parallel(crops, (by_digest[digest] for digest in new))
        answers = engine.answer(console.progress(read, "Teacher", len(new), "photograph"))
        for digest, answer in zip(new, answers, strict=True):
            known.put(digest, kind, metadata.decision.anchored(answer.probabilities[None])[0])
        taught = np.array([known.get(digest, kind) for digest in digests], np.float32)
    errors.require(np.isfinite(taught).all(), f"the teacher {teacher.name} gave NaN; use another")
    return taught.reshape(-1, records.NUM_GRADES)
