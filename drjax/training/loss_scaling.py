"""Gradients through float16, in which small ones would round to zero.

The loss is multiplied by a scale, and the gradients are divided by it. If they overflow, the
step is taken again at a lower scale. So no batch is skipped, and a checkpoint needs no scale.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from drjax.records import Loss, Tree

_FIRST_SCALE, _BACKOFF = 1024.0, 32.0


class _Attempt(NamedTuple):
    scale: jax.Array
    loss: Loss
    grads: Tree


def value_and_grad(objective: Callable[[Tree], Loss]) -> Callable[[Tree], tuple[Loss, Tree]]:
    """Works as `jax.value_and_grad` with `has_aux`, and adds `loss_scale` to the scalars."""

    def differentiate(params: Tree) -> tuple[Loss, Tree]:
        # The forward pass is inside the loop, though only the backward pass depends on the scale.
        # What passes into a loop is kept whole and in float32, which nearly doubles the memory.
        def attempt(last: _Attempt) -> _Attempt:
            scale = last.scale / _BACKOFF
            vjp: Any = jax.vjp  # Its declared types differ between releases.
            loss, pull_back, rest = vjp(objective, params, has_aux=True)
            return _Attempt(scale, (loss, rest), optax.tree.scale(1 / scale, pull_back(scale)[0]))

        def should_try(last: _Attempt) -> jax.Array:
            return (last.scale > 1) & ~jnp.isfinite(optax.tree.norm(last.grads))

        untried = _Attempt(
            jnp.float32(_FIRST_SCALE * _BACKOFF),
            optax.tree.zeros_like(jax.eval_shape(objective, params)),
            optax.tree.full_like(params, jnp.nan),
        )
        scale, (loss, (carry, scalars)), grads = jax.lax.while_loop(should_try, attempt, untried)
        return (loss, (carry, {**scalars, "loss_scale": scale})), grads

    return differentiate
