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
from drjax.graders import batching, model_folder, unusual
from drjax.graders.frozen_maps import FrozenMaps
from drjax.models import classifier, imagenet, low_rank, own, stages
from drjax.models.families import family
from drjax.records import Tree
from drjax.runtime import batches
from drjax.screening import drift, engine
from drjax.screening.decision import Decision
from drjax.screening.dust import Maps

CHECKS = model_folder.CHECKS  # The collection of variables that holds those of `calibration.checks`
Outputs = dict[str, Any]  # Arrays for a batch, by the names in `screening.engine`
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
    head_code: own.Code | None = None


class Measures(NamedTuple):
    logits: Any  # [N, 5]
    features: Any  # [N, C], of length 1; the checks read them.
    embedding: Any  # [N, E]; what the head reads, as a mean over the mirror images
    oedema: Any  # Logits [N], or None
    lesions: Any  # Logits [N, H, W, L], or None
    cells: Any = None  # The backbone's, [N, H * W, C]. They are large, so `measure` drops them.


@dataclasses.dataclass(frozen=True, eq=False)
class Grader:
    spec: Spec
    variables: Tree = dataclasses.field(repr=False)
    origin: dict[str, Any]  # How it was trained, and on which domains
    decision: Decision = dataclasses.field(default_factory=Decision)
    frozen_maps: FrozenMaps | None = None  # In a run, what the frozen stages give
    precision: str = "float32"  # Of the backbone's activations. In float32 all devices agree.
    reference: dict[str, str] | None = None  # The `name` and `sha256` of a backbone kept elsewhere
    summaries: Sequence[drift.Summary] = ()  # Of each domain that it was trained or calibrated on
    eight_bits: bool = False  # Whether it was validated with int8 quantization, and so uses it
    dust: Maps = ()  # Screening removes it from a photograph before the grader gets the crop.

    def __call__(self, images: Any) -> jax.Array:
        """Returns probabilities [B, 5] for cropped photographs, uint8 [B, S, S, 3]."""
        return _outputs(self.spec, self.precision, 0, self._folded, images)[engine.PROBABILITIES]

    def outputs(self, crops: Iterable[np.ndarray]) -> Outputs:
        """Needs one crop or more."""
        return batching.join(self.outputs_by_batch(crops))

    def outputs_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[Outputs]:
        return self._each(_outputs, crops)

    def grade_all(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        """Returns the probabilities of any number of crops."""
        parts = [outputs[engine.PROBABILITIES] for outputs in self.outputs_by_batch(crops)]
        return np.concatenate([np.empty((0, records.NUM_GRADES), np.float32), *parts])

    def measure(self, crops: Iterable[np.ndarray]) -> Measures:
        return batching.join(batch._replace(cells=None) for batch in self.measure_by_batch(crops))

    def measure_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[Measures]:
        return self._each(_measure, crops)

    @property
    def metadata(self) -> engine.ModelMetadata:
        """It has no digest and no folder. `model_folder.metadata` gives those of a saved grader."""
        scores = sorted(self.variables.get(CHECKS, ()))
        if self.spec.findings.oedema:
            scores.append(engine.OEDEMA)
        return engine.ModelMetadata(
            digest="",
            crop_size=self.crop_size,
            decision=self.decision,
            origin=self.origin,
            scores=scores,
            lesions=self.spec.findings.lesions,
            summaries=self.summaries,
            dust=self.dust,
        )

    @property
    def has_linear_head(self) -> bool:
        """Whether the logits are linear in the embedding."""
        layers = self.variables["params"].keys()
        return not (self.spec.head_code or layers & {classifier.ENCODER, classifier.CUMULATIVE})

    @property
    def crop_size(self) -> int:
        return self.spec.crop_size

    @property
    def batch_size(self) -> int:
        return batching.size(self.spec.architecture, self.spec.image_size)

    def mirror_images(self, crop: np.ndarray) -> list[np.ndarray]:
        """Returns the views of a crop over which the logits are averaged."""
        return [np.flip(crop[None], axes)[0] for axes in FLIPS[self.spec.flips]]

    def _each(self, function: Callable[..., Tree], crops: Iterable[np.ndarray]) -> Iterator[Tree]:
        first = self.frozen_maps.num_stages if self.frozen_maps else 0
        if self.frozen_maps:
            maps = self.frozen_maps.each(
                view for crop in crops for view in self.mirror_images(crop)
            )
            crops = map(np.stack, batches.of(maps, len(FLIPS[self.spec.flips])))
        bound = functools.partial(function, self.spec, self.precision, first, self._folded)
        return batching.each(bound, crops, self.batch_size)

    @functools.cached_property
    def _folded(self) -> Tree:
        with jax.ensure_compile_time_eval():  # The first call may come from a traced function.
            return low_rank.folded(self.variables)


def network(variables: Tree, spec: Spec, precision: str = "float32") -> classifier.Classifier:
    has_encoder = classifier.ENCODER in variables["params"]
    return classifier.Classifier(
        spec.architecture,
        precision,
        has_encoder,
        spec.pooling,
        spec.findings,
        spec.head_code,
        is_cumulative=classifier.CUMULATIVE in variables["params"],
    )


def without_extras(variables: Tree, spec: Spec) -> Tree:
    """Returns the variables without any entries that a method has added for its own use."""

    def keep(given: Tree, expected: Tree) -> Tree:
        if not isinstance(expected, dict):
            return given
        return {name: keep(given[name], part) for name, part in expected.items()}

    kept = keep(variables, classifier.variable_shapes(network(variables, spec)))
    return {**variables, "batch_stats": {}, **kept}


def logits(variables: Tree, images: Any, spec: Spec, valid: jax.Array | None = None) -> jax.Array:
    """Given `valid`, BatchNorm uses the statistics of those images in place of the stored ones."""
    return measure(spec, "float32", 0, variables, images, valid).logits


def outputs_from(variables: Tree, measures: Measures) -> Outputs:
    """Returns all that screening reads of a grader, in the order of an exported file's outputs."""
    features = measures.features
    found = {engine.PROBABILITIES: jax.nn.softmax(measures.logits)}
    for name, check in sorted(variables.get(CHECKS, {}).items()):
        found[name] = _score(check, measures)
    if measures.oedema is not None:
        found[engine.OEDEMA] = jax.nn.sigmoid(measures.oedema)
    if measures.lesions is not None:
        found[engine.LESIONS] = jax.nn.sigmoid(measures.lesions)
    if measures.embedding is not None:
        found[engine.EMBEDDING] = measures.embedding
    folding = drift.folding(features.shape[1])
    return found | {engine.PROJECTION: jnp.matmul(features, folding, precision="highest")}


def _score(check: Tree, measures: Measures) -> jax.Array:
    features = measures.features
    if "bank" in check:
        return unusual.distance(check["bank"], measures.cells) + check["bias"]
    if "basis" in check:
        within = jnp.matmul(features, check["basis"], precision="highest")
        return check["bias"] - jnp.sum(within * within, 1)
    return jnp.sum(features * check["kernel"], 1) + check["bias"]


def measure(
    spec: Spec,
    precision: str,
    first: int,
    variables: Tree,
    inputs: Any,
    valid: jax.Array | None = None,
) -> Measures:
    """Reads crops, or if `first` is not 0, the maps [B, flips, ...] of the stages before it."""
    if not first:
        inputs = imagenet.normalize(views.plain(inputs, spec.image_size))
    return measure_views(spec, precision, first, variables, inputs, valid)


def measure_views(
    spec: Spec,
    precision: str,
    first: int,
    variables: Tree,
    inputs: Any,
    valid: jax.Array | None = None,
) -> Measures:
    """Does as `measure`, with resized and normalized images in the place of crops."""
    bound = network(variables, spec, precision).bind(variables, mutable="batch_stats")
    flips = FLIPS[spec.flips]
    if first:
        starts = [inputs[:, number] for number in range(len(flips))]
    else:
        starts = [jnp.flip(inputs, axes) if axes else inputs for axes in flips]
    maps = [bound.maps(start, stages.ALL[first:], valid is not None, valid) for start in starts]
    features = bound.summary(maps[0])
    length = jnp.sqrt(jnp.sum(features * features, 1, keepdims=True))
    logits, embedding = map(_mean, zip(*map(bound.read_out, maps), strict=True))
    oedemas, lesions = zip(*map(bound.find, maps), strict=True)
    oedema = _mean(oedemas) if spec.findings.oedema else None
    cells = bound.cells(maps[0]).astype(jnp.float32)
    cells = cells.reshape(-1, cells.shape[1] * cells.shape[2], cells.shape[3])
    unit = features / jnp.maximum(length, 1e-12)
    return Measures(logits, unit, embedding, oedema, lesions[0], cells)


def _mean(per_view: Sequence[jax.Array]) -> jax.Array:
    return sum(per_view[1:], per_view[0]) / len(per_view)


def outputs(spec: Spec, precision: str, first: int, variables: Tree, inputs: Any) -> Outputs:
    return outputs_from(variables, measure(spec, precision, first, variables, inputs))


_outputs = jax.jit(outputs, static_argnums=(0, 1, 2))
_measure = jax.jit(measure, static_argnums=(0, 1, 2))
