"""What all grading methods share: the network's outputs, and the loss on its logits."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from drjax import errors, records
from drjax.augment import views
from drjax.losses import classification
from drjax.methods import findings, network
from drjax.records import Batch, Tree

GradeLoss = Callable[[jax.Array, Batch], jax.Array]
_LOSSES = "focal", "ordinal", "cross_entropy", "weighted_cross_entropy"


class Outputs(NamedTuple):
    logits: jax.Array  # float32 [B, 5]
    features: jax.Array  # float32 [B, C]
    carry: Tree  # With the new BatchNorm statistics
    scalars: records.Scalars

    def total(self, grade_loss: jax.Array, penalty: jax.Array) -> records.Loss:
        """Returns what a method's loss does: the sum of the two terms, which are both logged."""
        scalars = {**self.scalars, "grade_loss": grade_loss, "penalty": penalty}
        return grade_loss + penalty, (self.carry, scalars)


@dataclasses.dataclass(frozen=True)
class GradingSetup(network.NetworkSetup):
    """The parts of a run from which a grading method is made."""

    grade_loss: GradeLoss
    grade_counts: np.ndarray  # Of an epoch as the sampler draws it, [domains, 5]
    num_steps: int
    restart_step: int = 0  # Where the optimizer forgets its momentum; 0 for nowhere

    def forward(
        self,
        params: Tree,
        frozen: Tree,
        carry: Tree,
        batch: Batch,
        key: jax.Array,
        images: jax.Array | None = None,
        *,
        after_stage: network.AfterStage | None = None,
    ) -> Outputs:
        """Runs the network in training mode, on `images` or else on a random view of the batch.

        `after_stage` sees the maps of each of the backbone's stages, and may change them.
        """
        first, shows_the_batch = 0, images is None
        if images is None and batch.maps is not None and not after_stage:
            images, first = batch.maps, self.frozen_stages
        images = self.view(batch, key) if images is None else images
        maps, carry = self.maps(params, frozen, carry, images, batch.valid, first, key, after_stage)
        bound = self.network.bind(network.variables(params, frozen, carry))
        logits, features = bound.read_out(maps)
        if batch.grade is None:
            return Outputs(logits, features, carry, {})
        scalars = {"accuracy": jnp.mean(logits.argmax(-1) == batch.grade)}
        if shows_the_batch:  # A method's own images may be mixed, and so not fit the labels.
            scalars |= findings.graded_losses(*bound.find(maps), batch)
        return Outputs(logits, features, carry, scalars)

    def predict(self, params: Tree, frozen: Tree, carry: Tree, batch: Batch) -> jax.Array:
        """Returns probabilities [B, 5] as in grading: of the plain view, and without a gradient."""
        bound = self.network.bind(network.variables(params, frozen, carry))
        logits, _ = bound(views.plain(batch.image, self.image_size))
        return jax.lax.stop_gradient(jax.nn.softmax(logits))

    @property
    def is_single_source(self) -> bool:
        return len(np.flatnonzero(self.grade_counts.sum(1))) < 2

    def require_domains(self, name: str) -> None:
        errors.require(
            not self.is_single_source,
            f"{name} compares source domains, and there is only one; add one, or use erm",
        )

    def require_linear_head(self, name: str) -> None:
        errors.require(
            not self.network.head_code, f"{name} needs drjax's linear head; unset network.head"
        )


def grade_loss(
    grade_counts: np.ndarray,
    *,
    name: str,
    focal_gamma: float,
    focal_weight: float,
    smoothing: float = 0.0,
) -> GradeLoss:
    """Returns the named loss. `grade_counts` [domains, 5] counts the training split."""
    errors.require(
        not smoothing or name.endswith("cross_entropy"),
        f"loss.smoothing is for cross-entropy, and loss.name is {name}; change one of them",
    )
    weights = classification.domain_grade_weights(grade_counts, grade_counts.sum(1))
    # The mean weight is 1, so that the rate and the penalties keep their meaning.
    weights /= np.average(weights, weights=grade_counts)

    def loss(logits: jax.Array, batch: Batch) -> jax.Array:
        if name == "focal":
            return focal_weight * classification.focal(logits, batch.grade, gamma=focal_gamma)
        if name == "ordinal":
            return classification.ordinal(logits, batch.grade)
        losses = classification.cross_entropies(logits, batch.grade, smoothing)
        if name == "weighted_cross_entropy":
            losses *= jnp.asarray(weights)[batch.domain, batch.grade]
        return losses.mean()

    if name not in _LOSSES:
        raise errors.unknown("loss.name", name, _LOSSES)
    return loss
