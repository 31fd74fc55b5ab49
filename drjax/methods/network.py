"""The classifier as a method trains it: its three trees, and its pass over augmented images."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from drjax import records
from drjax.augment import views
from drjax.models import classifier, families, imagenet, low_rank, own, stages
from drjax.records import Batch, Tree
from drjax.runtime import platforms

AfterStage = Callable[[int, jax.Array], jax.Array]  # From a stage and its maps, those to go on with


@dataclasses.dataclass(frozen=True)
class NetworkSetup:
    """A method may add entries of its own to `params`, `frozen` and `carry`.

    They are left out of the saved model.
    """

    network: classifier.Classifier
    pretrained: Tree  # The backbone's variables; empty for a random start
    frozen_stages: int  # 1 freezes the stem, 2 also the first stage, 5 the whole backbone
    image_size: int
    policy: views.Policy
    rank: int = dataclasses.field(default=0, kw_only=True)  # Of low-rank tuning; 0 tunes in full.
    heads: Tree = dataclasses.field(default=None, kw_only=True)  # Those of a warm start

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
        for name, head in (self.heads or {}).items():
            if jax.tree.map(jnp.shape, head) == jax.tree.map(jnp.shape, fresh["params"].get(name)):
                fresh["params"][name] = jax.tree.map(jnp.array, head)
        if self.network.head_code:
            del fresh["params"]["head"]  # It stays the identity, which `variables` adds.
        layers = fresh["params"]["backbone"]
        names = [name for name in layers if stages.of(name) < self.frozen_stages]
        frozen = {name: layers.pop(name) for name in names}
        if self.rank:
            tunable = families.of(self.network.architecture).low_rank_layers
            fresh["params"][low_rank.COLLECTION] = low_rank.init(key, layers, self.rank, tunable)
            frozen, fresh["params"]["backbone"] = frozen | layers, {}
        return fresh["params"], frozen, {"batch_stats": fresh.get("batch_stats", {})}

    def view(self, batch: Batch, key: jax.Array) -> jax.Array:
        """Returns a random view of each image: [B, S, S, 3] in [0, 1]."""
        return views.random(key, batch.image, self.image_size, self.policy)

    def maps(
        self,
        params: Tree,
        frozen: Tree,
        carry: Tree,
        x: jax.Array,
        valid: jax.Array,
        first: int,
        key: jax.Array | None = None,
        after_stage: AfterStage | None = None,
    ) -> tuple[jax.Array, Tree]:
        """Returns the backbone's maps and the new carry, in training mode.

        `x` is images in [0, 1], or if `first` is not 0, what the stages before it give. The key is
        for any dropout in the user's own network.
        """

        def through(network: classifier.Classifier, x: jax.Array) -> jax.Array:
            if not after_stage:
                return network.maps(x, stages.ALL[first:], True, valid)
            for stage in stages.ALL[first:]:
                x = after_stage(stage, network.maps(x, [stage], True, valid))
            return x

        maps, statistics = self.network.apply(
            variables(params, frozen, carry),
            x if first else imagenet.normalize(x),
            rngs=key,
            method=through,
            mutable=["batch_stats"],
        )
        return maps, {**carry, **statistics}


def variables(params: Tree, frozen: Tree, carry: Tree) -> Tree:
    """Joins a method's three trees into the classifier's variables."""
    above = {name: params[name] for name in classifier.ABOVE_BACKBONE if name in params}
    if own.HEAD in params:
        above["head"] = {
            "kernel": jnp.eye(records.NUM_GRADES),
            "bias": jnp.zeros(records.NUM_GRADES),
        }
    joined = {
        "params": {"backbone": {**frozen, **params["backbone"]}, **above},
        "batch_stats": carry["batch_stats"],
    }
    if low_rank.COLLECTION in params:
        joined[low_rank.COLLECTION] = {"backbone": params[low_rank.COLLECTION]}
    return joined
