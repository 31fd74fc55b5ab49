"""Low-rank updates (Hu et al. 2021), for graders' transformers and for Stable Diffusion.

A layer's update is a pair of factors, `down` and `up`, whose product adds to its kernel.
"""

import functools

import jax
import jax.numpy as jnp
from flax import traverse_util

from drjax.models import kernels
from drjax.records import Tree

COLLECTION = "low_rank"  # Of a classifier's variables


@functools.partial(jax.jit, static_argnums=(2, 3))
def init(key: jax.Array, weights: Tree, rank: int, layers: tuple[str, ...]) -> Tree:
    """Returns factors for the kernel of each of the `layers`. Their product starts at 0."""
    factors = {}
    for number, (path, kernel) in enumerate(sorted(traverse_util.flatten_dict(weights).items())):
        if path[-1] == "kernel" and path[-2].rpartition(".")[2] in layers:
            inputs, outputs = kernel.shape
            draws = jax.random.normal(jax.random.fold_in(key, number), (inputs, rank))
            factors[*path[:-1], "down"] = draws / rank
            factors[*path[:-1], "up"] = jnp.zeros((rank, outputs))
    return traverse_util.unflatten_dict(factors)


def update(x: jax.Array, factors: Tree) -> jax.Array:
    """Returns what the factors add to a layer's output, without needing a kernel's gradient."""
    return kernels.linear(kernels.linear(x, factors["down"]), factors["up"])


def folded(variables: Tree) -> Tree:
    """Adds any factors among a classifier's variables to their kernels, which grades faster."""
    if COLLECTION not in variables:
        return variables
    others = {name: tree for name, tree in variables.items() if name != COLLECTION}
    with jax.default_matmul_precision("highest"):
        return {**others, "params": jax.jit(merge)(variables["params"], variables[COLLECTION])}


def merge(weights: Tree, trained: Tree) -> Tree:
    """Puts the trained weights in their places, and adds any factors to their kernels."""
    if not isinstance(trained, dict):
        return trained
    if "down" in trained:
        return {**weights, "kernel": weights["kernel"] + trained["down"] @ trained["up"]}
    return weights | {name: merge(weights.get(name, {}), part) for name, part in trained.items()}
