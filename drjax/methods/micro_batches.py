"""Takes a batch through a backbone in parts, so that only one part's activations are in memory.

This is gradient caching (Gao et al. 2021). The forward pass keeps nothing but each part's maps.
The loss then sees the whole batch, as DomAlign and NT-Xent must, and gives the maps' gradients.
The backward pass computes each part again, and carries those gradients on to the weights.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from drjax.records import Tree
from drjax.runtime import mesh

# From BatchNorm's statistics, the inputs, their `valid` and a key, to new statistics and the maps
Backbone = Callable[[Tree, jax.Array, jax.Array, Tree], tuple[Tree, jax.Array]]


def scan(
    backbone: Backbone, size: int, statistics: Tree, x: jax.Array, valid: jax.Array, key: Tree
) -> tuple[Tree, jax.Array]:
    """Calls the backbone on equal parts of at most `size` images, or with size 0 on all at once.

    BatchNorm normalizes each part by itself, and its running statistics move once for each.
    """
    if not size or len(x) <= size:
        return backbone(statistics, x, valid, key)
    per_device = len(x) // mesh.round_up(1)
    count = next(n for n in range(2, per_device + 1) if per_device % n == 0 and len(x) <= n * size)

    def split(array: jax.Array) -> jax.Array:
        """Neighbours go to different parts, so that every device has its share of each part."""
        return array.reshape(-1, count, *array.shape[1:]).swapaxes(0, 1)

    def one(statistics: Tree, part: Tree) -> tuple[Tree, jax.Array]:
        return backbone(statistics, *part)

    keys = None if key is None else jax.random.split(key, count)
    parts = split(x), split(valid), keys
    statistics, maps = jax.lax.scan(jax.checkpoint(one, prevent_cse=False), statistics, parts)
    return statistics, jnp.swapaxes(maps, 0, 1).reshape(-1, *maps.shape[2:])
