"""A graph that drjax made, run on the CPU by ONNX Runtime or by OpenVINO."""

import contextlib
import functools
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.data.images import photographs as reading
from drjax.engines import jax_engine, openvino_runtime
from drjax.engines.openvino_runtime import Run
from drjax.graders import onnx_files
from drjax.runtime import console, files
from drjax.screening import engine
from drjax.screening.engine import Answer, Crops, ModelMetadata

ONNX_RUNTIME, OPENVINO = "onnxruntime", "openvino"  # The packages' names
_NUM_KEPT = 8  # Those used last
_READ_BY_SCREENING = "decision", "origin"  # The parts of `model.json` that no graph depends on


class OnnxEngine:
    """Each core grades a photograph of its own, which is faster than all sharing one.

    Threads may share the engine. `open_graph` is called once at most.
    """

    def __init__(
        self, metadata: ModelMetadata, package: str, open_graph: Callable[[], Run]
    ) -> None:
        self.metadata, self.runtime = metadata, f"{package} {files.package_version(package)}"
        self._graph, self._opening = functools.cache(open_graph), threading.Lock()

    def prepare(self) -> None:
        with self._opening:
            self._graph()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        return reading.in_parallel(self._answer, self._opened_for(photographs))

    def _opened_for(self, photographs: Iterable[Crops]) -> Iterator[Crops]:
        """Opens the graph in the caller's thread, where Ctrl-C can end the building of it."""
        for crops in photographs:
            self.prepare()
            yield crops

    def _answer(self, crops: Crops) -> Answer:
        outputs = self._graph()(crops[0][None])
        return next(engine.answers_in(outputs, self.metadata))


def of_file(path: Path) -> OnnxEngine | None:
    """Returns None unless drjax exported the file."""
    session = onnx_files.session(path, num_threads=1)
    metadata = onnx_files.metadata(path, session)
    run = functools.partial(onnx_files.run, session)
    return OnnxEngine(metadata, ONNX_RUNTIME, lambda: run) if metadata else None


def of_folder(metadata: ModelMetadata, description: dict[str, Any], package: str) -> OnnxEngine:
    """Runs a graph of the model that `description` describes. It is built once, into the cache."""
    open_graph = openvino_runtime.open_graph if package == OPENVINO else _open_with_onnx_runtime
    return OnnxEngine(metadata, package, lambda: _cached(metadata, description, open_graph))


def _open_with_onnx_runtime(path: Path) -> Run:
    return functools.partial(onnx_files.run, onnx_files.session(path, num_threads=1))


def _cached(
    metadata: ModelMetadata, description: dict[str, Any], open_graph: Callable[[Path], Run]
) -> Run:
    network = {key: value for key, value in description.items() if key not in _READ_BY_SCREENING}
    key = files.digest_of([network, files.code_version("models", "graders")])
    path = files.cache_folder() / "graphs" / f"{key[:32]}.onnx"
    with contextlib.suppress(errors.DrjaxError):  # It is not there yet, or has been cut short.
        opened = open_graph(path)
        with contextlib.suppress(OSError):  # A cache may be shared, and read-only.
            # OpenVINO would compile a file again if its time of change moved.
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        return opened
    _build(metadata, path)
    return open_graph(path)


def _build(metadata: ModelMetadata, path: Path) -> None:
    files.require_writable(path, "point DRJAX_CACHE at another folder")
    console.say("Building this model's graph for the CPU. That is done once.")
    from drjax.graders import onnx_export

    onnx_export.write(jax_engine.load(metadata), path, for_one_crop=True)
    by_use = sorted(path.parent.glob("*.onnx"), key=os.path.getatime)
    for old in by_use[:-_NUM_KEPT]:
        old.unlink(missing_ok=True)
        shutil.rmtree(old.with_suffix(""), ignore_errors=True)  # What OpenVINO compiled of it
