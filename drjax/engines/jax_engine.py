"""A model's folder, run by JAX on all devices."""

import dataclasses
import itertools
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from drjax.runtime import files
from drjax.screening import engine
from drjax.screening.engine import Answer, Crops, ModelMetadata

if TYPE_CHECKING:
    from drjax.graders import model


class JaxEngine:
    """`grader` is the metadata's, if that is open already."""

    def __init__(
        self, metadata: ModelMetadata, precision: str, grader: "model.Grader | None" = None
    ) -> None:
        self.metadata, self.runtime = metadata, f"jax {files.package_version('jaxlib')} {precision}"
        self._precision, self._grader, self._opening = precision, grader, threading.Lock()

    def prepare(self) -> None:
        self._open()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        crops = (crop for (crop,) in photographs)
        if (first := next(crops, None)) is None:
            return
        for outputs in self._open().outputs_by_batch(itertools.chain([first], crops)):
            yield from engine.answers_in(outputs, self.metadata)

    def _open(self) -> "model.Grader":
        with self._opening:
            if not self._grader:
                self._grader = dataclasses.replace(load(self.metadata), precision=self._precision)
            return self._grader


def load(metadata: ModelMetadata) -> "model.Grader":
    """Returns the weights behind metadata that has a `folder`."""
    from drjax.graders import storage
    from drjax.runtime import platforms

    assert metadata.folder
    platforms.start()
    return storage.load(metadata.folder, metadata.code)
