"""A trained grader: the one definition of what it answers for a crop."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from drjax import records
from drjax.augment import views
from drjax.graders import batching, drift
from drjax.graders.decision import Decision
from drjax.graders.frozen_maps import FrozenMaps
from drjax.models import classifier, imagenet, low_rank, stages
from drjax.models.families import family
from drjax.records import Tree

CHECKS = "checks"  # The collection of variables that holds those of `calibration`
CHECK_NAMES = FUNDUS, QUALITY, OEDEMA = "fundus", "quality", "oedema"
# The axes of a batch to reverse, for each view
FLIPS: dict[str, list[tuple[int, ...]]] = {
    "none": [()],
    "horizontal": [(), (2,)],
    "both": [(), (2,), (1,), (1, 2)],
}


@dataclasses.dataclass(frozen=True)
class Spec:
    architecture: family.Architecture
    image_size: int  # The network's input
    crop_size: int  # The square to which a photograph is cropped first
    pooling: str = "mean"
    flips: str = "none"  # The mirror images over which the logits are averaged
    findings: classifier.Findings = classifier.GRADE_ONLY


class Measures(NamedTuple):
    logits: Any  # [N, 5]
    features: Any  # [N, C], of length 1; the checks read them.
    embedding: Any  # [N, E]; what the head reads, as a mean over the mirror images
    oedema: Any  # Logits [N], or None
    lesions: Any  # Logits [N, H, W, L], or None


class Answers(NamedTuple):
    probabilities: Any  # [N, 5]
    checks: dict[str, Any]  # For each of the grader's `check_names`, scores [N] that fail above 0
    sketches: Any = None  # Of the features, for `drift`


@dataclasses.dataclass(frozen=True, eq=False)
class Grader:
    spec: Spec
    variables: Tree = dataclasses.field(repr=False)
    origin: dict[str, Any]  # How it was trained, and on which domains
    decision: Decision = dataclasses.field(default_factory=Decision)
    frozen_maps: FrozenMaps | None = None  # In a run, what the frozen stages give
    precision: str = "float32"  # Of the backbone's activations. In float32 all devices agree.
    reference: dict[str, str] | None = (
        None  # The `name` and `sha256` of a backbone stored elsewhere
    )
    summaries: Sequence[drift.Summary] = ()  # Of each domain that it was trained or calibrated on

    def __call__(self, images: Any) -> jax.Array:
        """Probabilities [B, 5] for cropped photographs, uint8 [B, S, S, 3]."""
        return _answer(self.spec, self.precision, 0, self.variables, images).probabilities

    def answer(self, crops: Iterable[np.ndarray]) -> Answers:
        """For any number of crops."""
        nothing = {name: np.empty(0) for name in self.check_names}
        empty = Answers(
            np.empty((0, records.NUM_GRADES), np.float32), nothing, np.empty((0, drift.SKETCH_SIZE))
        )
        return batching.join([empty, *self.answer_by_batch(crops)])

    def answer_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[Answers]:
        return self._each(_answer, crops)

    def grade_all(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        return self.answer(crops).probabilities

    def measure(self, crops: Iterable[np.ndarray]) -> Measures:
        return batching.join(self.measure_by_batch(crops))

    def measure_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[Measures]:
        return self._each(_measure, crops)

    @property
    def check_names(self) -> list[str]:
        """Those fitted after training, and oedema, whose score is its log odds."""
        return [*sorted(self.variables.get(CHECKS, ())), *[OEDEMA] * self.spec.findings.oedema]

    @property
    def kinds(self) -> list[str] | None:
        """The kinds of picture that it was trained on, if it has recorded them."""
        return self.origin.get("screening", {}).get("kinds")

    @property
    def crop_size(self) -> int:
        return self.spec.crop_size

    @property
    def batch_size(self) -> int:
        return batching.size(self.spec.architecture, self.spec.image_size)

    def mirror_images(self, crop: np.ndarray) -> list[np.ndarray]:
        """The views of a crop over which the logits are averaged."""
        return [np.flip(crop[None], axes)[0] for axes in FLIPS[self.spec.flips]]

    def _each(self, function: Callable[..., Tree], crops: Iterable[np.ndarray]) -> Iterator[Tree]:
        first = self.frozen_maps.num_stages if self.frozen_maps else 0
        if self.frozen_maps:
            maps = self.frozen_maps.each(
                view for crop in crops for view in self.mirror_images(crop)
            )
            crops = map(np.stack, batching.groups(maps, len(FLIPS[self.spec.flips])))
        bound = functools.partial(function, self.spec, self.precision, first, self._folded)
        return batching.each(bound, crops, self.batch_size)

    @functools.cached_property
    def _folded(self) -> Tree:
        return low_rank.folded(self.variables)


def network(variables: Tree, spec: Spec, precision: str = "float32") -> classifier.Classifier:
    has_encoder = classifier.ENCODER in variables["params"]
    return classifier.Classifier(
        spec.architecture, precision, has_encoder, spec.pooling, spec.findings
    )


def logits(variables: Tree, images: Any, spec: Spec, valid: jax.Array | None = None) -> jax.Array:
    """Given `valid`, BatchNorm uses the statistics of those images in place of the stored ones."""
    return _forward(spec, "float32", 0, variables, images, valid).logits


def measure(spec: Spec, precision: str, first: int, variables: Tree, inputs: Any) -> Measures:
    """For crops, or if `first` is not 0, for the maps [B, flips, ...] of the stages before it."""
    return _forward(spec, precision, first, variables, inputs)


def answers_from(variables: Tree, measures: Measures) -> Answers:
    checks = {
        name: _score(check, measures.features) for name, check in variables.get(CHECKS, {}).items()
    }
    if measures.oedema is not None:
        checks[OEDEMA] = measures.oedema
    return Answers(jax.nn.softmax(measures.logits), checks, drift.sketch(measures.features))


def _score(check: Tree, features: jax.Array) -> jax.Array:
    if "basis" in check:
        within = jnp.matmul(features, check["basis"], precision="highest")
        return check["bias"] - jnp.sum(within * within, 1)
    return jnp.sum(features * check["kernel"], 1) + check["bias"]


def _forward(
    spec: Spec,
    precision: str,
    first: int,
    variables: Tree,
    inputs: Any,
    valid: jax.Array | None = None,
) -> Measures:
    bound, flips = (
        network(variables, spec, precision).bind(variables, mutable="batch_stats"),
        FLIPS[spec.flips],
    )
    if first:
        starts = [inputs[:, number] for number in range(len(flips))]
    else:
        view = imagenet.normalize(views.plain(inputs, spec.image_size))
        starts = [jnp.flip(view, axes) if axes else view for axes in flips]
    maps = [bound.maps(x, stages.ALL[first:], valid is not None, valid) for x in starts]
    features = bound.summary(maps[0])
    length = jnp.sqrt(jnp.sum(features * features, 1, keepdims=True))
    logits, embedding = map(_mean, zip(*map(bound.read_out, maps), strict=True))
    oedemas, lesions = zip(*map(bound.find, maps), strict=True)
    oedema = _mean(oedemas) if spec.findings.oedema else None
    return Measures(logits, features / jnp.maximum(length, 1e-12), embedding, oedema, lesions[0])


def _mean(per_view: Sequence[jax.Array]) -> jax.Array:
    return sum(per_view[1:], per_view[0]) / len(per_view)


def answer(spec: Spec, precision: str, first: int, variables: Tree, inputs: Any) -> Answers:
    return answers_from(variables, measure(spec, precision, first, variables, inputs))


_answer = jax.jit(answer, static_argnums=(0, 1, 2))
_measure = jax.jit(measure, static_argnums=(0, 1, 2))
