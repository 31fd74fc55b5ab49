"""A grader that is still being made, on the int8 graph with which it will grade."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from drjax.data.images import crop, photographs
from drjax.graders import frozen_maps, model, onnx_files, onnx_graph
from drjax.records import Tree
from drjax.runtime import mesh


class Int8Grader(model.Grader):
    """It runs on the CPU's cores, whatever the devices are."""

    def outputs_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[model.Outputs]:
        for measures in self.measure_by_batch(crops):
            yield mesh.get(model.outputs_from(self.variables, measures))

    def measure_by_batch(self, crops: Iterable[np.ndarray]) -> Iterator[model.Measures]:
        for found in _run_each(self._session, crops):
            yield model.Measures._make(map(found.get, model.Measures._fields))

    @functools.cached_property
    def _session(self) -> Any:
        graph = onnx_graph.convert(self, _all_measures)
        return onnx_files.session(graph.SerializeToString(), num_threads=1)


class Int8Maps(frozen_maps.FrozenMaps):
    """Those of a backbone that is frozen whole, so that its heads learn from what they will get."""

    arithmetic = ", with 8-bit products"  # Part of the names of cached folders

    def computed(self, crops: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for found in _run_each(self._session, crops):
            yield found["maps"][0].astype(np.float16)

    @functools.cached_property
    def _session(self) -> Any:
        size, through = self.image_size, functools.partial(self.of_views, mesh.get(self.frozen))
        graph = onnx_graph.of_function(
            lambda views: {"maps": through(views)}, crop.side(size), size, eight_bits=True
        )
        return onnx_files.session(graph.SerializeToString(), num_threads=1)


def of(grader: model.Grader) -> model.Grader:
    if isinstance(grader.frozen_maps, Int8Maps):
        return dataclasses.replace(grader, eight_bits=True)
    values = {field.name: getattr(grader, field.name) for field in dataclasses.fields(grader)}
    return dataclasses.replace(Int8Grader(**values), eight_bits=True)


def _run_each(session: Any, crops: Iterable[np.ndarray]) -> Iterator[model.Outputs]:
    return photographs.in_parallel(lambda one: onnx_files.run(session, one[None]), crops)


def _all_measures(variables: Tree, measures: model.Measures) -> model.Outputs:
    return {name: values for name, values in measures._asdict().items() if values is not None}
