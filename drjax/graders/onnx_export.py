"""A grader as an ONNX file that has been checked against it."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import onnx
from PIL import Image

from drjax import errors, records
from drjax.data import phantom
from drjax.graders import batching, model, onnx_files, onnx_graph, storage
from drjax.models import own
from drjax.runtime import files, mesh
from drjax.screening import engine

_TOLERANCE = 1e-4
_INT8_TOLERANCE = 0.3  # Of the features' length. Rounding moves DINOv2's by under a tenth.


def write(grader: model.Grader, path: Path, for_one_crop: bool = False) -> float:
    """Writes the file only if it agrees with the grader on three phantom eyes.

    Returns by how much their outputs differ, before any int8 quantization. A graph
    `for_one_crop` has a fixed shape, for which OpenVINO compiles faster kernels.
    """
    crops = _phantoms(grader.crop_size)
    measures = batching.join(grader.measure_by_batch(crops))
    expected = mesh.get(model.outputs_from(grader.variables, measures))

    def convert() -> tuple[onnx.ModelProto, model.Outputs]:
        graph = onnx_graph.convert(dataclasses.replace(grader, eight_bits=False))
        return graph, _run(graph, crops)

    is_own = storage.own_parts(grader.spec)  # It may use an operation that ONNX lacks.
    graph, found = own.guarded(convert, "converting your network to ONNX") if is_own else convert()
    # Some outputs are no probabilities, and may be large.
    relative = jax.tree.map(lambda a, b: np.max(abs(a - b) / abs(b).clip(1)), found, expected)
    difference = float(np.max(list(relative.values())))
    _require_close(difference, _TOLERANCE)
    if grader.eight_bits:
        graph = onnx_graph.convert(grader)
        exact, rounded = expected[engine.EMBEDDING], _run(graph, crops)[engine.EMBEDDING]
        shift = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
        _require_close(float(shift), _INT8_TOLERANCE)
    if for_one_crop:
        graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    side = grader.crop_size
    graph.doc_string = (
        f"Diabetic retinopathy grades 0 to 4 for uint8 RGB [batch, {side}, {side}, 3]: each "
        f"photograph's field of view, padded to a square on black. {records.DISCLAIMER}"
    )
    graph.metadata_props.add(key=onnx_files.RECORD, value=onnx_files.record(grader.metadata))
    with files.atomic(path) as partial:
        partial.write_bytes(graph.SerializeToString())
    return difference


def _phantoms(side: int) -> np.ndarray:
    random = np.random.default_rng(0)
    eyes = [phantom.draw(random, grade, phantom.CAMERAS["amber"], False) for grade in (0, 2, 4)]
    return np.stack([np.asarray(Image.fromarray(eye).resize((side, side))) for eye in eyes])


def _run(graph: onnx.ModelProto, crops: np.ndarray) -> model.Outputs:
    return onnx_files.run(onnx_files.session(graph.SerializeToString()), crops)


def _require_close(difference: float, tolerance: float) -> None:
    errors.require(
        difference < tolerance,
        f"the model's ONNX graph is off by {difference:.2g}, so it was not written; try another "
        "version of jax2onnx, or grade with DRJAX_ENGINE=jax",
    )
