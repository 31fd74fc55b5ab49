"""Gradients through float16, in which small ones would round to zero.

The loss is multiplied by a scale, and the gradients are divided by it. If they overflow, the
step is taken again at a lower scale. So no batch is skipped, and a checkpoint needs no scale.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from drjax.records import Loss, Tree

_FIRST_SCALE, _BACKOFF = 1024.0, 32.0


def value_and_grad(objective: Callable[[Tree], Loss]) -> Callable[[Tree], tuple[Loss, Tree]]:
    """As `jax.value_and_grad` with `has_aux`. It adds `loss_scale` to the scalars."""

    def differentiate(params: Tree) -> tuple[Loss, Tree]:
        # The forward pass does not depend on the scale, so only the backward pass is repeated.
        vjp: Any = jax.vjp  # Its declared types differ between releases.
        loss, pull_back, (carry, scalars) = vjp(objective, params, has_aux=True)

        def attempt(last: tuple[jax.Array, Tree]) -> tuple[jax.Array, Tree]:
            scale = last[0] / _BACKOFF
            return scale, optax.tree.scale(1 / scale, pull_back(scale)[0])

        def should_try(last: tuple[jax.Array, Tree]) -> jax.Array:
            scale, grads = last
            return (scale > 1) & ~jnp.isfinite(optax.tree.norm(grads))

        untried = jnp.float32(_FIRST_SCALE * _BACKOFF), optax.tree.full_like(params, jnp.nan)
        scale, grads = jax.lax.while_loop(should_try, attempt, untried)
        return (loss, (carry, {**scalars, "loss_scale": scale})), grads

    return differentiate
