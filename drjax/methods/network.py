"""The classifier as a method trains it: its three trees, and its pass over augmented images."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from drjax import records
from drjax.augment import views
from drjax.methods import micro_batches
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
    micro_batch_size: int = dataclasses.field(default=0, kw_only=True)  # 0 for the whole batch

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
        train: bool = True,
    ) -> tuple[jax.Array, Tree]:
        """Returns the backbone's maps and the new carry, by default in training mode.

        `x` is images in [0, 1], or if `first` is not 0, what the stages before it give. The key is
        for stochastic depth, and for any dropout in the user's own network.
        """

        def through(
            chosen: Sequence[int], statistics: Tree, x: jax.Array, valid: jax.Array, key: Tree
        ) -> tuple[Tree, jax.Array]:
            maps, changed = self.network.apply(
                variables(params, frozen, {"batch_stats": statistics}),
                imagenet.normalize(x) if 0 in chosen else x,
                chosen,
                train,
                valid,
                rngs=key,
                method="maps",
                mutable=["batch_stats"],
            )
            return changed["batch_stats"], maps

        statistics, remaining = carry["batch_stats"], stages.ALL[first:]
        for chosen in [[stage] for stage in remaining] if after_stage else [remaining]:
            statistics, x = micro_batches.scan(
                functools.partial(through, chosen), self.micro_batch_size, statistics, x, valid, key
            )
            if after_stage:
                x = after_stage(chosen[0], x)
        return x, {**carry, "batch_stats": statistics}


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
