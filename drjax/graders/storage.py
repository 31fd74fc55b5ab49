"""A grader's folder: `model.safetensors` and `model.json`."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.graders import model
from drjax.graders.decision import RULES, Decision
from drjax.models import classifier, families, weights
from drjax.records import Tree
from drjax.runtime import files, mesh, run_folder, tensor_files

FORMAT_VERSION = 3
WEIGHTS, _DESCRIPTION = "model.safetensors", "model.json"
BUILT_IN = Path(__file__).parents[1] / "builtin"
# What version 1 had no entries for
_VERSION_1: dict[str, Any] = {"pooling": "mean", "flips": "none", "decision": {}, "backbone": None}


def save(grader: model.Grader, folder: Path, backbone: dict[str, str] | None = None) -> None:
    """Writes a new folder, which appears only when whole.

    Given the `name` and `sha256` of an unchanged `backbone`, it leaves those weights out.
    """
    tensors = traverse_util.flatten_dict(grader.variables, sep="/")
    if backbone:
        tensors = {key: x for key, x in tensors.items() if not key.startswith("params/backbone/")}
    member = families.of(grader.spec.architecture)
    description = {
        **dataclasses.asdict(grader.spec),
        "family": member.name,
        "architecture": member.to_json(grader.spec.architecture),
        "decision": grader.decision._asdict(),
        "backbone": backbone,
        "origin": grader.origin,
    }
    with files.atomic(folder) as partial:
        files.write_json(partial / _DESCRIPTION, description, FORMAT_VERSION)
        tensor_files.write(partial / WEIGHTS, tensors)


def locate(path: Path) -> Path:
    """The model's own folder, given that or a run's."""
    return run_folder.find(path, run_folder.MODEL)


def digest(path: Path) -> str:
    """What changes whenever the model does."""
    return files.digest_of([files.digest(locate(path) / name) for name in (WEIGHTS, _DESCRIPTION)])


def load(path: Path) -> model.Grader:
    """Opens a model's folder, or a run's folder that holds one."""
    folder = locate(path)
    errors.require(
        (folder / _DESCRIPTION).is_file() and (folder / WEIGHTS).is_file(),
        f"there is no model in {path}; give the folder of a finished run, or its model folder",
    )
    description = _VERSION_1 | files.read_json(folder / _DESCRIPTION, FORMAT_VERSION, earliest=1)
    variables = traverse_util.unflatten_dict(tensor_files.read(folder / WEIGHTS), sep="/")
    damaged = f"the model in {folder} is damaged; copy it again from its run"
    try:
        grader = _assemble(description, variables)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise errors.DrjaxError(damaged) from error
    errors.require(_is_whole(grader), damaged)
    return dataclasses.replace(grader, variables=mesh.put(variables, mesh.replicated()))


def _assemble(description: dict[str, Any], variables: Tree) -> model.Grader:
    values = {field.name: description[field.name] for field in dataclasses.fields(model.Spec)}
    # Before version 3 there were two families, and only a ResNet's architecture was a name.
    earlier_family = "resnet" if isinstance(values["architecture"], str) else "transformer"
    member = families.by_name(description.get("family", earlier_family))
    values["architecture"] = architecture = member.from_json(values["architecture"])
    if reference := description["backbone"]:
        backbone = weights.load(reference["name"], getattr(architecture, "depth", 0))
        errors.require(
            backbone.path and files.digest(backbone.path) == reference["sha256"],
            f"{reference['name']} is no longer the backbone that this model was trained on, whose "
            f"weights have the SHA-256 {reference['sha256']}; restore them at {backbone.path}",
        )
        variables["params"]["backbone"] = backbone.variables["params"]
        if "family" not in description:  # It saw no registers of a file in Meta's layout.
            embedding = variables["params"]["backbone"]["embedding"]
            embedding["tokens"] = embedding["tokens"][: architecture.num_tokens]
    decision = Decision(**description["decision"])
    return model.Grader(model.Spec(**values), variables, description["origin"], decision)


def _is_whole(grader: model.Grader) -> bool:
    spec, stored = grader.spec, {k: v for k, v in grader.variables.items() if k != model.CHECKS}
    has_encoder = classifier.ENCODER in stored.get("params", {})
    expected = classifier.variable_shapes(spec.architecture, has_encoder, spec.pooling)
    return (
        jax.tree.map(np.shape, stored) == jax.tree.map(np.shape, expected)
        and spec.flips in model.FLIPS
        and grader.decision.rule in RULES
    )
