"""A graph that drjax made, run by ONNX Runtime on the CPU."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.data.images import photographs as reading
from drjax.engines import jax_engine
from drjax.graders import onnx_files
from drjax.runtime import console, files
from drjax.screening import engine
from drjax.screening.engine import Answer, Crops, ModelMetadata

_NUM_KEPT = 8  # Those used last
_READ_BY_SCREENING = "decision", "origin"  # The parts of `model.json` that no graph depends on


class OnnxEngine:
    """Each core grades a photograph of its own, which is faster than all sharing one.

    Threads may share the engine. `open_session` is called once at most.
    """

    def __init__(self, metadata: ModelMetadata, open_session: Callable[[], Any]) -> None:
        self.metadata, self.runtime = (
            metadata,
            f"onnxruntime {files.package_version('onnxruntime')}",
        )
        self._session, self._opening = functools.cache(open_session), threading.Lock()

    def prepare(self) -> None:
        with self._opening:
            self._session()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        return reading.in_parallel(self._answer, self._opened_for(photographs))

    def _opened_for(self, photographs: Iterable[Crops]) -> Iterator[Crops]:
        """Opens the graph in the caller's thread, where Ctrl-C can end the building of it."""
        for crops in photographs:
            self.prepare()
            yield crops

    def _answer(self, crops: Crops) -> Answer:
        outputs = onnx_files.run(self._session(), crops[0][None])
        return next(engine.answers_in(outputs, self.metadata))


def of_file(path: Path) -> OnnxEngine | None:
    """Returns None unless drjax exported the file."""
    session = onnx_files.session(path, num_threads=1)
    metadata = onnx_files.metadata(path, session)
    return OnnxEngine(metadata, lambda: session) if metadata else None


def cached_session(metadata: ModelMetadata, description: dict[str, Any]) -> Any:
    """Opens the graph for one photograph at a time on each core. `description` is the model's."""
    network = {key: value for key, value in description.items() if key not in _READ_BY_SCREENING}
    key = files.digest_of([network, files.code_version("models", "graders")])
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
