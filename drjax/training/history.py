"""A run's curves: averaged on the device, kept as rows, and written for TensorBoard."""

import contextlib
import contextvars
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from clu import metrics
from tensorboardX import record_writer, summary
from tensorboardX.proto import event_pb2

from drjax.records import Scalars
from drjax.runtime import files

Row = dict[str, float]  # `step`, and scalars named `train/...` or `validation/...`
Callback = Callable[[str, int, Row], object]  # Of the run's folder, the step and the scalars
_CALLBACK = contextvars.ContextVar[Callback | None]("callback", default=None)


@contextlib.contextmanager
def reporting_to(callback: Callback | None) -> Iterator[None]:
    """Gives `callback` the new rows of every run inside, such as those of a sweep."""
    token = _CALLBACK.set(callback)
    try:
        yield
    finally:
        _CALLBACK.reset(token)


@jax.jit
def _merge(window: dict[str, metrics.Average], scalars: Scalars) -> dict[str, metrics.Average]:
    new = {name: metrics.Average.from_model_output(value) for name, value in scalars.items()}
    return {name: window[name].merge(new[name]) for name in new} if window else new


class History:
    """Continues `rows`. TensorBoard hides the events of a run that died after `step`."""

    def __init__(self, folder: Path, rows: list[Row], step: int) -> None:
        self.rows = rows
        self._window: dict[str, metrics.Average] = {}
        # tensorboardX's own writer has a thread, which dies noisily when the disk is full.
        self._path = folder / f"events.out.tfevents.{time.time_ns() // 1000}.drjax"
        start = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._record({"file_version": "brain.Event:2"}, {"step": step + 1, "session_log": start})

    def add(self, scalars: Scalars) -> None:
        self._window = _merge(self._window, scalars)

    def write(self, step: int, validation: dict[str, float]) -> None:
        """Records the training means since the last row, and any validation scores."""
        row = {f"train/{name}": float(mean.compute()) for name, mean in self._window.items()}
        row |= {f"validation/{name}": score for name, score in validation.items()}
        self._record(*({"step": step, "summary": summary.scalar(*item)} for item in row.items()))
        self.rows.append({"step": step, **row})
        self._window = {}
        if callback := _CALLBACK.get():
            callback(str(self._path.parent), step, row)

    def _record(self, *events: dict[str, Any]) -> None:
        with files.writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                for fields in events:
                    data = event_pb2.Event(wall_time=time.time(), **fields).SerializeToString()
                    for part in struct.pack("<Q", len(data)), data:
                        file.write(part + struct.pack("<I", record_writer.masked_crc32c(part)))
