"""Losses on a grader's logits."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike


def cross_entropies(logits: ArrayLike, grades: ArrayLike, smoothing: float = 0.0) -> jax.Array:
    """Returns `-log p` of each true grade: [B], from logits [B, 5] and integer grades [B].

    With `smoothing`, that share of each label is spread over all grades.
    """
    logits = jnp.asarray(logits, jnp.float32)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.asarray(grades))
    if not smoothing:
        return losses
    return (1 - smoothing) * losses - smoothing * jax.nn.log_softmax(logits).mean(-1)


def focal(logits: ArrayLike, grades: ArrayLike, *, gamma: float = 2.0) -> jax.Array:
    """Returns the mean of `-(1 - p) ** gamma * log p`, with `p` the true grade's probability.

    Args:
        logits: [B, 5].
        grades: integers [B].
    """
    losses = cross_entropies(logits, grades)
    # The floor keeps the gradient finite at p = 1 when gamma is under 1.
    miss = jnp.maximum(-jnp.expm1(-losses), 1e-12)
    return jnp.mean(miss**gamma * losses)


def ordinal(logits: jax.Array, grades: jax.Array) -> jax.Array:
    """Returns the batch mean of four binary cross-entropies: is the grade at least 1, 2, 3 and 4?

    A miss by three grades is wrong three times. The true probabilities still minimize it.
    """
    scale = jnp.arange(logits.shape[-1])
    is_above = scale >= scale[1:, None]
    is_true_side = is_above == (grades[:, None] >= scale[1:])[..., None]
    logs = jax.nn.log_softmax(logits.astype(jnp.float32))[:, None]
    return -jax.nn.logsumexp(jnp.where(is_true_side, logs, -jnp.inf), -1).sum(1).mean()


def domain_grade_weights(grade_counts: np.ndarray, domain_sizes: np.ndarray) -> np.ndarray:
    """Returns the weights [domains, 5] of DG-ADR's supplement, section 8.

    Each is the inverse frequency of the grade in its domain times the inverse frequency of
    the domain, both scaled to a maximum of 1. A grade that a domain lacks gets 0.
    """
    counts = np.where(grade_counts > 0, grade_counts, np.inf)
    return counts.min(1, keepdims=True) / counts * (domain_sizes.min() / domain_sizes)[:, None]
