"""How a backbone's residual blocks are trained: rematerialization and stochastic depth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax

from drjax.models import stages


class Training(NamedTuple):
    """None of this changes the weights' names, or what a trained network computes."""

    remat: bool = False  # Whether the backward pass computes each block's activations again
    drop_path: float = 0.0  # The probability that an image skips the last block
    frozen_stages: int = 0  # These are never skipped, as their maps may be stored.

    def block(self, kind: Any, static_argnums: tuple[int, ...] = ()) -> Any:
        """Returns the class of block to build. Argument 0 of its call is `self`."""
        return nn.remat(kind, static_argnums=static_argnums) if self.remat else kind

    def drop_rate(self, name: str, names: Sequence[str], train: bool) -> float:
        """Returns a block's rate, which rises evenly from 0 at the first of all the `names`."""
        if not train or stages.of(name) < self.frozen_stages:
            return 0.0
        return self.drop_path * names.index(name) / max(len(names) - 1, 1)


PLAIN = Training()


def drop_path(branch: jax.Array, rate: float) -> jax.Array:
    """Stochastic depth (Huang et al. 2016): zeroes the residual branch for a share of the images.

    The others' is scaled up, so that the mean stays. Call it inside a compact module.
    """
    if not rate:
        return branch
    return nn.Dropout(rate, broadcast_dims=range(1, branch.ndim), deterministic=False)(branch)


def names(depths: Sequence[int]) -> list[str]:
    """Returns the names of all blocks, in order, for so many in each of the four stages."""
    return [f"layer{stage}_{i}" for stage, depth in enumerate(depths, 1) for i in range(depth)]
