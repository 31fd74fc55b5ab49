"""The classifier as a method trains it: its three trees, and its pass over augmented images."""

import dataclasses

import jax
import jax.numpy as jnp

from drjax.augment import views
from drjax.models import classifier, families, imagenet, low_rank, stages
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
        layers = fresh["params"]["backbone"]
        names = [name for name in layers if stages.of(name) < self.frozen_stages]
        frozen = {name: layers.pop(name) for name in names}
        if self.rank:
            tunable = families.of(self.network.architecture).low_rank_layers
            draw = jax.jit(low_rank.init, static_argnums=(2, 3))
            fresh["params"][low_rank.COLLECTION] = draw(key, layers, self.rank, tunable)
            frozen, fresh["params"]["backbone"] = frozen | layers, {}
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
        maps, carry = self.maps(params, frozen, carry, x, valid, first)
        logits, features = self.network.bind(variables(params, frozen, carry)).read_out(maps)
        return logits, features, carry

    def maps(
        self, params: Tree, frozen: Tree, carry: Tree, x: jax.Array, valid: jax.Array, first: int
    ) -> tuple[jax.Array, Tree]:
        """The backbone's part of `run`."""
        maps, statistics = self.network.apply(
            variables(params, frozen, carry),
            *(x if first else imagenet.normalize(x), stages.ALL[first:], True, valid),
            method="maps",
            mutable=["batch_stats"],
        )
        return maps, {**carry, **statistics}


def variables(params: Tree, frozen: Tree, carry: Tree) -> Tree:
    """Joins a method's three trees into the classifier's variables."""
    above = {name: params[name] for name in classifier.ABOVE_BACKBONE if name in params}
    joined = {
        "params": {"backbone": {**frozen, **params["backbone"]}, **above},
        "batch_stats": carry["batch_stats"],
    }
    if low_rank.COLLECTION in params:
        joined[low_rank.COLLECTION] = {"backbone": params[low_rank.COLLECTION]}
    return joined
