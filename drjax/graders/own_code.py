"""A model's record of the user's code that it needs, and the check that this is that code.

The record names functions, and nothing runs them until the user names their files. A file may be
edited after training, so the record also has the model's logits for a fixed picture.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from drjax import errors
from drjax.graders import model
from drjax.models import own
from drjax.runtime import mesh

_TOLERANCE = 1e-3  # Devices differ by less in float32.


def parts(spec: model.Spec) -> dict[str, own.Code]:
    """Returns the user's `backbone` and `head`, where the model has them."""
    backbone = spec.architecture.code if isinstance(spec.architecture, own.Architecture) else None
    return {name: code for name, code in (("backbone", backbone), ("head", spec.head_code)) if code}


def record(grader: model.Grader) -> dict[str, Any] | None:
    if not (used := parts(grader.spec)):
        return None
    return {
        "functions": {name: Path(code.reference).name for name, code in used.items()},
        "digests": {name: code.digest for name, code in used.items()},
        "logits": _logits(grader).tolist(),
    }


def spec_values(references: Mapping[str, str], image_size: int) -> dict[str, Any]:
    """Runs the code, and gives the fields of a `Spec` that come from it."""
    loaded = {name: own.load(reference, "--code")[0] for name, reference in references.items()}
    values: dict[str, Any] = {"head_code": loaded.get("head")}
    if "backbone" in loaded:
        values["architecture"] = own.Architecture(loaded["backbone"], image_size)
        own.check_backbone(values["architecture"], {})
    return values


def require_same(grader: model.Grader, stored: Mapping[str, Any], fits_weights: bool) -> None:
    """Code that has been edited will do if it still computes the same."""
    used, digests = parts(grader.spec), stored["digests"]
    edited = [code.reference for name, code in used.items() if code.digest != digests[name]]
    if not edited:
        return
    errors.require(
        fits_weights and np.allclose(_logits(grader), stored["logits"], _TOLERANCE, _TOLERANCE),
        f"{' or '.join(edited)} is not the network that this model was trained with, as its "
        "answers differ; name the file as it was then",
    )


def _logits(grader: model.Grader) -> np.ndarray:
    shape = 1, grader.crop_size, grader.crop_size, 3
    picture = np.random.RandomState(0).randint(0, 256, shape, np.uint8)  # NumPy never changes it.
    logits = jax.jit(model.logits, static_argnums=2)(grader.variables, picture, grader.spec)
    return mesh.get(logits)[0]
