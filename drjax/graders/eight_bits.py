"""A grader that is still being finished, measured on the 8-bit graph with which it will grade."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from drjax.data.images import photographs
from drjax.graders import batching, model, onnx_files, onnx_graph
from drjax.records import Tree
from drjax.runtime import mesh


class EightBitGrader(model.Grader):
    """It runs on the CPU's cores, whatever the devices are."""

    def measure(self, crops: Iterable[np.ndarray]) -> model.Measures:
        return batching.join(self._measure_each(crops))

    def outputs_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[model.Outputs]:
        for measures in self._measure_each(crops):
            yield mesh.get(model.outputs_from(self.variables, measures))

    def _measure_each(self, crops: Iterable[np.ndarray]) -> Iterator[model.Measures]:
        session, absent = self._session, dict.fromkeys(model.Measures._fields)
        for found in photographs.in_parallel(lambda x: onnx_files.run(session, x[None]), crops):
            yield model.Measures(**absent | found)

    @functools.cached_property
    def _session(self) -> Any:
        graph = onnx_graph.convert(self, _all_measures)
        return onnx_files.session(graph.SerializeToString(), num_threads=1)


def of(grader: model.Grader) -> EightBitGrader:
    values = {field.name: getattr(grader, field.name) for field in dataclasses.fields(grader)}
    return dataclasses.replace(EightBitGrader(**values), eight_bits=True)


def _all_measures(variables: Tree, measures: model.Measures) -> model.Outputs:
    return {name: x for name, x in measures._asdict().items() if x is not None}
