"""What screening needs of a grader, whatever runs it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from drjax.screening import drift, lesion_overlays
from drjax.screening.decision import Decision
from drjax.screening.dust import Maps, joined

# The names of a grader's outputs. Any that is one number for a photograph is a score.
PROBABILITIES, LESIONS, EMBEDDING, PROJECTION = "probabilities", "lesions", "embedding", "sketch"
FUNDUS, QUALITY, UNUSUAL = "fundus", "quality", "unusual"  # Scores that fail above 0
OEDEMA = "oedema"  # A score that is a probability
MEMBER_REFERS = "member_refers"  # Of a mean of graders: 1 if any of them refers
CLEANED = "dust_removed"  # In the record of a fit to labels: whether any dust was removed first

Crops = Sequence[np.ndarray]  # One photograph as uint8 [S, S, 3], for each of a model's `graders`


class ModelMetadata(NamedTuple):
    """All that is known of a grader without running it."""

    digest: str  # It changes whenever the grader does.
    crop_size: int
    decision: Decision = Decision()
    origin: Mapping[str, Any] = {}  # How it was trained, and on which domains
    scores: Sequence[str] = ()  # The names of those that it gives
    lesions: Sequence[str] = ()  # Keys of `records.LESIONS`
    summaries: Sequence[drift.Summary] = ()
    folder: Path | None = None  # Of its weights, if JAX can open them
    members: Sequence["ModelMetadata"] = ()  # If it is the mean of several
    code: Sequence[str] = ()  # The user's own functions that its weights need, as they named them
    dust: Maps = ()  # Of the cameras that it was calibrated at

    @property
    def graders(self) -> Sequence["ModelMetadata"]:
        """Its members, or else itself. Each has its own crop size and dust maps."""
        return self.members or [self]

    @property
    def is_fitted_to_labels(self) -> bool:
        """Those of a site, by `drjax calibrate`."""
        return "site" in self.origin

    @property
    def allows_dust_removal(self) -> bool:
        """A threshold that was fitted to dusty photographs would miss disease in cleaned ones."""
        return all(own.origin.get("site", {CLEANED: True}).get(CLEANED) for own in self.graders)

    def with_dust(self, maps: Maps) -> "ModelMetadata":
        """Puts those maps in the place of its own for their sizes. The digest stays the same."""
        members = [member.with_dust(maps) for member in self.members]
        return self._replace(dust=joined(maps, self.dust), members=members)

    @property
    def kinds(self) -> list[str] | None:
        """The kinds of picture that it was trained on, if it has recorded them."""
        recorded = [set(member.kinds) for member in self.members if member.kinds is not None]
        if recorded:
            return sorted(set.intersection(*recorded))
        return self.origin.get("screening", {}).get("kinds")

    @property
    def is_demo(self) -> bool:
        return any(member.origin.get("demo") for member in (self, *self.members))


class Answer(NamedTuple):
    """What a grader makes of one photograph."""

    probabilities: np.ndarray  # float32 [5]
    scores: Mapping[str, float] = {}
    projection: np.ndarray | None = None  # Of the features, for `drift`
    embedding: np.ndarray | None = None  # What the head reads
    overlay: np.ndarray | None = None  # As `lesion_overlays.choose` gives them


class Engine(Protocol):
    """It opens its weights for its first photograph, unless it has been told to `prepare`."""

    @property
    def metadata(self) -> ModelMetadata: ...

    @property
    def runtime(self) -> str:
        """What computes the answers, with its version, since each rounds in its own way."""

    def prepare(self) -> None: ...

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        """Yields in order, holding few at once. No answer depends on another photograph."""


def answer_crops(engine: Engine, crops: Iterable[np.ndarray]) -> Iterator[Answer]:
    """Answers one crop of each photograph, so the engine must be no mean of several."""
    return engine.answer([crop] for crop in crops)


def answers_in(outputs: Mapping[str, np.ndarray], metadata: ModelMetadata) -> Iterator[Answer]:
    """Splits a grader's outputs for a batch."""
    for place in range(len(outputs[PROBABILITIES])):
        own = {name: np.array(values[place]) for name, values in outputs.items()}
        overlay = None
        if LESIONS in own:
            overlay = lesion_overlays.choose(own[LESIONS], metadata.decision.lesion_level)
        scores = {name: float(own[name]) for name in metadata.scores}
        yield Answer(own[PROBABILITIES], scores, own.get(PROJECTION), own.get(EMBEDDING), overlay)
