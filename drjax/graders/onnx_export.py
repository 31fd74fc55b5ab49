"""A grader as an ONNX file, which takes crops and holds all preprocessing after the crop."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

from drjax import errors, records
from drjax.graders import model, onnx_files
from drjax.models import low_rank
from drjax.runtime import files, platforms

_MAX_BYTES = 2 * 10**9  # Of one protocol buffer
_TOLERANCE = 1e-4


def write(grader: model.Grader, path: Path, samples: np.ndarray) -> float:
    """Writes the file only if it agrees with the grader on some crops, and returns by how much."""
    errors.require(
        sum(x.nbytes for x in jax.tree.leaves(grader.variables)) < _MAX_BYTES,
        "the model is over 2 GB, which one ONNX file cannot hold",
    )
    converter, side = _converter(), grader.spec.crop_size
    crops = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), side, side, 3), jnp.uint8)
    ours = model.outputs_from(grader.variables, grader.measure(samples))
    names = list(ours)
    converted = converter.to_onnx(
        _traced(grader, crops),
        [crops],
        model_name="drjax",
        input_names=["crops"],
        output_names=names,
    )
    converted.doc_string = (
        f"Diabetic retinopathy grades 0 to 4 for uint8 RGB [batch, {side}, {side}, 3]: each "
        f"photograph's field of view, padded to a square on black. {records.DISCLAIMER}"
    )
    record = onnx_files.record(
        grader.spec.findings.lesions, grader.decision, grader.origin, grader.summaries
    )
    converted.metadata_props.add(key=onnx_files.RECORD, value=record)
    with files.atomic(path) as partial:
        partial.write_bytes(converted.SerializeToString())
        session = onnx_files.session(partial)
        theirs = session.run(names, {"crops": samples})
        # The checks' scores are no probabilities, and may be large.
        gaps = (
            np.abs(a - b) / np.maximum(np.abs(b), 1)
            for a, b in zip(theirs, ours.values(), strict=True)
        )
        difference = max(float(gap.max()) for gap in gaps)
        errors.require(
            difference < _TOLERANCE,
            f"the converted model's outputs are off by {difference:.2g}, so it was not "
            "written; try another version of jax2onnx",
        )
    return difference


def _traced(grader: model.Grader, crops: Any) -> Callable[..., Any]:
    """The grader as JAX's primitives alone.

    The converter replaces Flax's layers while it traces, and not all of them faithfully.
    """
    variables, side = jax.device_get(low_rank.folded(grader.variables)), grader.spec.crop_size
    # As a matrix, since ONNX's own resizing smooths otherwise.
    resize = np.asarray(jax.image.resize(jnp.eye(side), (side, grader.spec.image_size), "bilinear"))

    def outputs(crops: jax.Array) -> list[jax.Array]:
        rows = crops.astype(jnp.float32).transpose(0, 3, 1, 2) @ resize
        resized = (rows.transpose(0, 1, 3, 2) @ resize).transpose(0, 3, 2, 1)
        measures = model.measure(grader.spec, "float32", 0, variables, resized)
        return list(model.outputs_from(variables, measures).values())

    with platforms.assume(platforms.ONNX), jax.disable_jit():
        return jax.extend.core.jaxpr_as_fun(jax.make_jaxpr(outputs)(crops))


def _converter() -> Any:
    onnx_files.silence_runtime()
    for name in "jax2onnx", "onnx_ir":  # They warn of every plugin and value that they skip.
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        import jax2onnx
    except ImportError as error:
        message = 'export needs jax2onnx; install drjax with the extra "export"'
        raise errors.DrjaxError(message) from error
    return jax2onnx
