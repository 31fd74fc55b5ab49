"""The folder of DR-Aug's tuned models.

`models/origin.safetensors` is written last. It names the base model, and the grades of each model.
Each has a folder, with `dreambooth/` and `inversion/` if those stages were on.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from flax import traverse_util

from drjax.data import provenance, synthetic
from drjax.diffusion import text
from drjax.methods import textual_inversion
from drjax.models import low_rank
from drjax.records import Tree
from drjax.runtime import run_folder, tensor_files

WEIGHTS = "weights.safetensors"


class Tuned(NamedTuple):
    """A finished folder of models."""

    folder: Path
    seen: provenance.Seen
    base: str
    grades: dict[str, list[int]]  # By model
    stages: list[str]

    def weights(self, name: str, base: Tree) -> Tree:
        for stage in self.stages:
            base = low_rank.merge(base, read(self.folder / name / stage))
        return base

    def prompts(self, name: str, tokenizer: text.Tokenizer) -> np.ndarray:
        learned = self.grades[name] if "inversion" in self.stages else []
        return textual_inversion.prompts(tokenizer, learned)


def load(run: Path) -> Tuned | None:
    """The models of a DR-Aug run or a pipeline, if they are finished."""
    folder = run_folder.find(run, run_folder.TUNED_MODELS)
    origin = folder / synthetic.ORIGIN
    record = provenance.read(origin) if folder != run and origin.is_file() else None
    if not record:
        return None
    seen, details = record
    return Tuned(folder, seen, **details)


def read(place: Path) -> Tree:
    return traverse_util.unflatten_dict(tensor_files.read(place / WEIGHTS), sep="/")
