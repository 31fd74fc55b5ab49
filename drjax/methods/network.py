"""The classifier as a method trains it: its three trees, and its pass over augmented images."""

import dataclasses

import jax
import jax.numpy as jnp

from drjax.augment import views
from drjax.models import classifier, imagenet, stages
from drjax.records import Batch, Tree
from drjax.runtime import platforms


@dataclasses.dataclass(frozen=True)
class NetworkSetup:
    """A method may add entries of its own to `params` and `carry`.

    They are trained and checkpointed, and left out of the saved model.
    """

    network: classifier.Classifier
    pretrained: Tree  # The backbone's variables; empty for a random start
    frozen_stages: int  # 1 freezes the stem, 2 also the first stage, 5 the whole backbone
    image_size: int
    policy: views.Policy

    def init(self, key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        del batch

        @jax.jit  # So that random values which pretrained ones replace are never drawn.
        def start(key: jax.Array, pretrained: Tree) -> Tree:
            with platforms.assume(platforms.STOCK):  # It is the quickest to trace.
                fresh = self.network.init(key, jnp.zeros((1, 32, 32, 3)))
            for collection, backbone in pretrained.items():
                fresh[collection]["backbone"] = backbone
            return fresh

        fresh = start(key, self.pretrained)
        layers = fresh["params"]["backbone"]
        names = [name for name in layers if stages.of(name) < self.frozen_stages]
        frozen = {name: layers.pop(name) for name in names}
        return fresh["params"], frozen, {"batch_stats": fresh.get("batch_stats", {})}

    def view(self, batch: Batch, key: jax.Array) -> jax.Array:
        """A random view of each image: [B, S, S, 3] in [0, 1]."""
        return views.random(key, batch.image, self.image_size, self.policy)

    def run(
        self,
        params: Tree,
        frozen: Tree,
        carry: Tree,
        x: jax.Array,
        valid: jax.Array,
        first: int = 0,
    ) -> tuple[jax.Array, jax.Array, Tree]:
        """Logits, features and the new carry, in training mode.

        `x` is images in [0, 1], or if `first` is not 0, what the stages before it give.
        """
        (logits, features), statistics = self.network.apply(
            variables(params, frozen, carry),
            *(x if first else imagenet.normalize(x), first, True, valid),
            method="from_stage",
            mutable=["batch_stats"],
        )
        return logits, features, {**carry, **statistics}


def variables(params: Tree, frozen: Tree, carry: Tree) -> Tree:
    """Joins a method's three trees into the classifier's variables."""
    above = {name: params[name] for name in classifier.ABOVE_BACKBONE if name in params}
    return {
        "params": {"backbone": {**frozen, **params["backbone"]}, **above},
        "batch_stats": carry["batch_stats"],
    }
