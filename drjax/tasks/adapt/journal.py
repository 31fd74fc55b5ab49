"""What a stream has come to: every grade so far, and the adapter's state after them.

`journal/` has a JSON file for each save, named for its first batch. `adapter.safetensors` is
replaced after that file is written, and a file counts only once the state has passed its start.
So a run that is killed between the two repeats those batches, and no others.
"""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors

from drjax import errors
from drjax.records import Adapter, Tree
from drjax.runtime import files, mesh, run_folder, run_mirror, tensor_files
from drjax.screening import dust

FORMAT_VERSION = 1
_NUM_EXAMPLES = 4


class Journal:
    """Opens the stream in `folder`, or starts one. `grader` identifies the grader's weights."""

    def __init__(self, folder: Path, adapter: Adapter, key: jax.Array, grader: str) -> None:
        self._folder, self._grader = folder, grader
        self.step = 0
        self.rows: list[dict[str, Any]] = []  # One per photograph, in the stream's order
        self.history: list[dict[str, float]] = []
        self.examples: dict[str, np.ndarray] = {}  # The last few `images` and their `overlays`
        self.maps: dust.Maps = ()  # Those of the adapter `dust`
        self.num_mapped = 0  # How many photographs the stream had when they were made
        self._saved = 0, 0, 0
        if (folder / run_folder.JOURNAL).exists():
            self.state = self._restore(jax.eval_shape(adapter.init, key))
            self._saved = self.step, len(self.rows), len(self.history)
        else:
            self.state = adapter.init(key)
            self._write_state()
        self.state = mesh.put(self.state, mesh.replicated())

    def add(self, state: Tree, rows: list[dict[str, Any]], **examples: np.ndarray) -> None:
        for name, new in examples.items():
            kept = self.examples.get(name, new[:0])
            self.examples[name] = np.concatenate([kept, new])[-_NUM_EXAMPLES:]
        self.state, self.step = state, self.step + 1
        self.rows += rows

    def save(self) -> None:
        step, num_rows, num_logged = self._saved
        if self.step > step:
            new = {
                "end": self.step,
                "rows": self.rows[num_rows:],
                "history": self.history[num_logged:],
            }
            files.write_json(self._entry(step), new, FORMAT_VERSION)
            self._write_state()
            self._saved = self.step, len(self.rows), len(self.history)
            run_mirror.publish()

    def _entry(self, step: int) -> Path:
        return self._folder / run_folder.JOURNAL / f"{step:08}.json"

    def _write_state(self) -> None:
        tensors = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(self.state)}
        tensors |= {f"examples/{name}": array for name, array in self.examples.items()}
        tensors |= dust.to_tensors(self.maps)
        record = {"format_version": FORMAT_VERSION, "step": self.step, "grader": self._grader}
        record["mapped"] = self.num_mapped
        metadata = {tensor_files.RECORD: json.dumps(record)}
        tensor_files.write(self._folder / run_folder.ADAPTER, tensors, metadata)

    def _restore(self, like: Tree) -> Tree:
        path, remedy = self._folder / run_folder.ADAPTER, "restore it, or choose another --workdir"
        errors.require(path.exists(), f"the stream's state {path} is missing; {remedy}")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                record = json.loads(file.metadata()[tensor_files.RECORD])
            files.check_version(path, record["format_version"], FORMAT_VERSION)
            tensors = tensor_files.read(path)
            self.maps, self.num_mapped = dust.from_tensors(tensors), record.get("mapped", 0)
            state = jax.tree.map_with_path(
                lambda at, leaf: tensors[_name(at)].reshape(leaf.shape), like
            )
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise errors.DrjaxError(f"{path} is damaged; {remedy}") from error
        errors.require(
            record["grader"] in ("", self._grader),  # A function's may not have been recorded.
            f"the grader's weights or code have changed since the stream in {self._folder} began; "
            f"{remedy}",
        )
        while self.step < record["step"]:
            entry = self._entry(self.step)
            errors.require(entry.exists(), f"{entry} is missing; {remedy}")
            content = files.read_json(entry, FORMAT_VERSION)
            self.rows += content["rows"]
            self.history += content["history"]
            self.step = content["end"]
        for name in tensors:
            if name.startswith("examples/"):
                self.examples[name.removeprefix("examples/")] = tensors[name]
        return state


def _name(path: jax.tree_util.KeyPath) -> str:
    return "state/" + jax.tree_util.keystr(path, simple=True, separator="/")
