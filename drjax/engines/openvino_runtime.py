"""Runs an ONNX graph with OpenVINO on the CPU, in bfloat16 where the processor has it.

On such a processor that is as fast as int8 quantization, and five times as close to float32.
"""

import functools
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from drjax import errors
from drjax.data.images import photographs

Run = Callable[[np.ndarray], dict[str, np.ndarray]]  # From one crop [1, S, S, 3] to all outputs
_CONVERTER = "openvino.tools.ovc"
_FIRST_CALL, _HAS_RUN = threading.Lock(), threading.Event()


def load() -> Any:
    """Imports OpenVINO without its model converter, whose import reports to its makers."""
    if "openvino" not in sys.modules:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            del sys.modules[_CONVERTER]
    import openvino

    return openvino


def open_graph(path: Path) -> Run:
    """Each core runs one call at a time, and threads may share the result."""
    core, count = load().Core(), photographs.num_cores()
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 else "f32",
        "NUM_STREAMS": count,
        "INFERENCE_NUM_THREADS": count,
        "ENABLE_CPU_PINNING": False,  # The same cores also decode the photographs.
        "CACHE_DIR": str(path.with_suffix("")),  # Compiling takes longer than grading one eye.
    }
    try:
        compiled = core.compile_model(path, "CPU", settings)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise errors.DrjaxError(
            f"OpenVINO cannot open {path} ({cause}); grade with DRJAX_ENGINE=onnx"
        ) from error

    def run(crops: np.ndarray) -> dict[str, np.ndarray]:
        found = compiled.create_infer_request().infer([crops])
        return {name: values for output, values in found.items() for name in output.get_names()}

    return functools.partial(first_alone, run)


def first_alone(run: Run, crops: np.ndarray) -> dict[str, np.ndarray]:
    """Calls `run`, but holds other threads back until the process's first call has ended.

    That call fills tables in OpenVINO's bindings, and two threads that do so at once deadlock.
    """
    with _FIRST_CALL:
        if not _HAS_RUN.is_set():
            outputs = run(crops)
            _HAS_RUN.set()
            return outputs
    return run(crops)
