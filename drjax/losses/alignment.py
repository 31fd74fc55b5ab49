"""The losses on features' cosine similarities: DG-ADR's DomAlign, and SimCLR's NT-Xent."""

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike


def domain_alignment(
    features: ArrayLike,
    grades: ArrayLike,
    domains: ArrayLike,
    *,
    margin: float = 0.1,
    num_neighbors: int = 5,
) -> jax.Array:
    """Returns the mean over anchors of `max(0, positive distance - negative distance + margin)`.

    Each distance is the mean cosine distance to the `num_neighbors` nearest candidates, or
    to those that there are, and is 0 with none. Positives share the anchor's grade, in any
    domain. Negatives share its domain and have another grade.

    Args:
        features: [B, C], of any length.
        grades: integers [B].
        domains: integers [B].
    """
    grades, domains = jnp.asarray(grades), jnp.asarray(domains)
    same_grade = grades[:, None] == grades
    same_domain = domains[:, None] == domains
    others = ~jnp.eye(len(grades), dtype=bool)
    return triplet(features, same_grade & others, same_domain & ~same_grade, margin, num_neighbors)


def triplet(
    features: ArrayLike, positives: jax.Array, negatives: jax.Array, margin: float, count: int
) -> jax.Array:
    """Returns the mean hinge on each anchor's `count` nearest candidates in the masks [B, B]."""
    distance = 1 - _cosine_similarities(features)
    positive, negative = (_mean_nearest(distance, mask, count) for mask in (positives, negatives))
    return jax.nn.relu(positive - negative + margin).mean()


def nt_xent(first: jax.Array, second: jax.Array, temperature: float) -> tuple[jax.Array, jax.Array]:
    """Each of two views [B, C] must pick the other out of all 2B - 1 by cosine similarity.

    Returns the mean cross-entropy, and the share of views that do.
    """
    count = 2 * len(first)
    # The views of one image are neighbours, so that they stay on its device.
    similarity = _cosine_similarities(jnp.stack([first, second], 1).reshape(count, -1))
    logits = jnp.where(jnp.eye(count, dtype=bool), -jnp.inf, similarity / temperature)
    partners = jnp.arange(count) ^ 1
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, partners).mean()
    return loss, jnp.mean(logits.argmax(-1) == partners)


def _cosine_similarities(features: ArrayLike) -> jax.Array:
    """Returns the similarity of every pair of rows [B, C], as float32 [B, B]."""
    x = jnp.asarray(features, jnp.float32)
    # The floor is inside the root, so that an all-zero feature has a finite gradient.
    unit = x * jax.lax.rsqrt(jnp.maximum(jnp.sum(x * x, -1, keepdims=True), 1e-16))
    return jnp.matmul(unit, unit.T, precision="highest")


def _mean_nearest(distance: jax.Array, candidate: jax.Array, count: int) -> jax.Array:
    negated, _ = jax.lax.top_k(jnp.where(candidate, -distance, -jnp.inf), min(count, len(distance)))
    is_candidate = negated != -jnp.inf
    return -jnp.where(is_candidate, negated, 0).sum(-1) / jnp.maximum(is_candidate.sum(-1), 1)
