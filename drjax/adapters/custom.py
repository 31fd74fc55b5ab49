"""An adapter of the user's own, named as `file.py:function`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from drjax import errors, records
from drjax.adapters import white_box
from drjax.graders import model
from drjax.models import classifier
from drjax.records import Adapted, Adapter, BlackBox, Tree
from drjax.runtime import mesh, user_code

_measure = jax.jit(model.measure, static_argnums=(0, 1, 2))


@dataclasses.dataclass(frozen=True)
class AdapterSetup:
    """What the user's function gets. docs/extending.md describes it."""

    grade: BlackBox
    _grader: model.Grader | None

    @property
    def weights(self) -> dict[str, jax.Array]:
        return white_box.weights(self._open().variables)

    @property
    def num_features(self) -> int:
        grader = self._open()
        return classifier.num_features(model.network(grader.variables, grader.spec))

    def features(self, images: Any) -> jax.Array:
        grader = self._open()
        return _measure(grader.spec, "float32", 0, grader.variables, images).embedding

    def logits(self, weights: Tree, images: Any, valid: Any = None) -> jax.Array:
        grader = self._open()
        return model.logits(
            white_box.replace(grader.variables, weights), images, grader.spec, valid
        )

    def _open(self) -> model.Grader:
        if not self._grader:
            raise errors.DrjaxError("this adapter opens the grader, so model must be a drjax run")
        return self._grader


def make(reference: str, setup: AdapterSetup, options: Mapping[str, Any]) -> Adapter:
    what, function = f"the adapter {reference}", user_code.load(reference, "adapter", "adapter")
    user_code.require_options(function, options, what, "set them as config.options in a config")
    init, advance = user_code.require_pair(function(setup, **options), what, "init and step")

    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        match advance(state, images, valid, key):
            case new_state, (probabilities, dict() as scalars):
                _require_probabilities(probabilities, valid, what)
                errors.require(
                    jax.tree.map(np.shape, new_state) == jax.tree.map(np.shape, state),
                    f"{what} changed the shapes of its state; keep those that init gives",
                )
                return new_state, Adapted(probabilities, scalars)
        raise errors.DrjaxError(f"the step of {what} must return state, (probabilities, scalars)")

    return Adapter(init, step)


def _require_probabilities(probabilities: Any, valid: Any, what: str) -> None:
    values, valid = mesh.get((probabilities, valid))
    shape = len(valid), records.NUM_GRADES
    errors.require(
        np.shape(values) == shape, f"{what} returned the shape {np.shape(values)}, not {shape}"
    )
    rows = np.asarray(values)[valid]
    errors.require(
        (rows >= 0).all() and np.allclose(rows.sum(1), 1, atol=0.025),
        f"{what} returned rows that are not fractions with the sum 1",
    )
