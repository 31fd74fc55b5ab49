"""The ONNX graphs of models' folders. Each is built from the Flax model once, and then kept."""

import contextlib
import os
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.engines import jax_engine
from drjax.graders import onnx_files
from drjax.runtime import console, files, versions
from drjax.screening.engine import ModelMetadata

_NUM_KEPT = 8  # Those used last
_READ_BY_SCREENING = "decision", "origin"  # The parts of `model.json` that no graph depends on


def session(metadata: ModelMetadata, description: dict[str, Any]) -> Any:
    """Opens the graph for one photograph at a time on each core. `description` is the model's."""
    network = {key: value for key, value in description.items() if key not in _READ_BY_SCREENING}
    key = files.digest_of([network, versions.of_code("models", "graders")])
    path = files.cache_folder() / "graphs" / f"{key[:32]}.onnx"
    with contextlib.suppress(errors.DrjaxError):  # It is not there yet, or has been cut short.
        opened = onnx_files.session(path, num_threads=1)
        with contextlib.suppress(OSError):  # A cache may be shared, and read-only.
            path.touch()
        return opened
    _build(metadata, path)
    return onnx_files.session(path, num_threads=1)


def _build(metadata: ModelMetadata, path: Path) -> None:
    files.require_writable(path, "point DRJAX_CACHE at another folder")
    console.say("Building this model's graph for ONNX Runtime. That is done once.")
    from drjax.graders import onnx_export

    onnx_export.write(jax_engine.load(metadata), path)
    by_use = sorted(path.parent.glob("*.onnx"), key=os.path.getmtime)
    for old in by_use[:-_NUM_KEPT]:
        old.unlink(missing_ok=True)
