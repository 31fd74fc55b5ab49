"""A graph that drjax made, run by ONNX Runtime on the CPU."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from drjax.data.images import photographs as reading
from drjax.graders import onnx_files
from drjax.runtime import versions
from drjax.screening import engine
from drjax.screening.engine import Answer, Crops, ModelMetadata


class OnnxEngine:
    """Each core grades a photograph of its own, which is faster than all sharing one.

    Threads may share the engine. `open_session` is called once at most.
    """

    def __init__(self, metadata: ModelMetadata, open_session: Callable[[], Any]) -> None:
        self.metadata, self.runtime = metadata, f"onnxruntime {versions.of_package('onnxruntime')}"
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
        outputs = onnx_files.run(self._session(), crops[self.metadata.crop_size][None])
        return next(engine.answers_in(outputs, self.metadata))


def of_file(path: Path) -> OnnxEngine | None:
    """Returns None unless drjax exported the file."""
    session = onnx_files.session(path, num_threads=1)
    metadata = onnx_files.metadata(path, session)
    return OnnxEngine(metadata, lambda: session) if metadata else None
