"""The mean of a grader's probabilities for a photograph and its mirror image.

A mirrored left eye looks like a right one, so both are photographs that the grader should know.
"""

from typing import Any

import jax

from drjax.records import Adapted, Adapter, BlackBox, Tree


def make(grader: BlackBox) -> Adapter:
    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        return state, Adapted((grader(images, valid) + grader(images[:, :, ::-1], valid)) / 2, {})

    return Adapter(lambda key: {}, step)
