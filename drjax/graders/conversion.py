"""A grader as an ONNX file, which takes crops and holds all preprocessing after the crop."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

from drjax import errors, files, platforms, records
from drjax.graders import model, onnx_file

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
    checks = sorted(grader.variables.get(model.CHECKS, ()))
    converted = converter.to_onnx(
        _traced(grader, crops, checks),
        [crops],
        model_name="drjax",
        input_names=["crops"],
        output_names=[onnx_file.PROBABILITIES, *checks],
    )
    converted.doc_string = (
        f"Diabetic retinopathy grades 0 to 4 for uint8 RGB [batch, {side}, {side}, 3]: each "
        f"photograph's field of view, padded to a square on black. {records.DISCLAIMER}"
    )
    record = {
        "format_version": onnx_file.FORMAT_VERSION,
        "decision": grader.decides._asdict(),
        "origin": {key: x for key, x in grader.origin.items() if key != "backbone"},  # Maybe a path
    }
    converted.metadata_props.add(key=onnx_file.RECORD, value=json.dumps(record))
    with files.atomic(path) as partial:
        partial.write_bytes(converted.SerializeToString())
        (theirs,) = onnx_file.session(partial).run([onnx_file.PROBABILITIES], {"crops": samples})
        difference = float(np.abs(theirs - grader.grade_all(samples)).max())
        errors.require(
            difference < _TOLERANCE,
            f"the converted model's probabilities are off by {difference:.2g}, so it was not "
            "written; try another version of jax2onnx",
        )
    return difference


def _traced(grader: model.Grader, crops: Any, checks: list[str]) -> Callable[..., Any]:
    """The grader as JAX's primitives alone.

    The converter replaces Flax's layers while it traces, and not all of them faithfully.
    """
    variables, side = jax.device_get(grader.variables), grader.spec.crop_size
    # As a matrix, since ONNX's own resizing smooths otherwise.
    resize = np.asarray(jax.image.resize(jnp.eye(side), (side, grader.spec.image_size), "bilinear"))

    def outputs(crops: jax.Array) -> list[jax.Array]:
        rows = crops.astype(jnp.float32).transpose(0, 3, 1, 2) @ resize
        resized = (rows.transpose(0, 1, 3, 2) @ resize).transpose(0, 3, 2, 1)
        found = model.answer(grader.spec, "float32", 0, variables, resized)
        return [found.probabilities, *(found.checks[name] for name in checks)]

    stock = platforms.assume(platforms.STOCK)
    with stock, jax.disable_jit(), nn.intercept_methods(_pool_by_slices):
        return jax.extend.core.jaxpr_as_fun(jax.make_jaxpr(outputs)(crops))


def _pool_by_slices(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
    """Stands in for the ResNet's max pooling, whose window and padding the converter gets wrong."""
    if context.method_name != "pool":
        return method(*args, **kwargs)
    (x,) = args
    for _ in range(2):
        pairs = x.reshape(-1, x.shape[1] // 2, 2, *x.shape[2:])
        even, odd = pairs[:, :, 0], pairs[:, :, 1]
        before = jnp.concatenate([even[:, :1], odd[:, :-1]], 1)
        x = jnp.maximum(jnp.maximum(before, even), odd).swapaxes(1, 2)
    return x


def _converter() -> Any:
    onnx_file.silence_runtime()
    for name in "jax2onnx", "onnx_ir":  # They warn of every plugin and value that they skip.
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        import jax2onnx
    except ImportError as error:
        message = 'export needs jax2onnx; install drjax with the extra "export"'
        raise errors.DrjaxError(message) from error
    return jax2onnx
