"""Saves a grader into its folder, and opens it for JAX."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.graders import model, model_folder, own_code
from drjax.graders.model_folder import SUMMARIES, WEIGHTS
from drjax.models import classifier, families, low_rank, weights
from drjax.records import Tree
from drjax.runtime import files, mesh, tensor_files
from drjax.screening.engine import ModelMetadata

_SPEC_FIELDS = [field.name for field in dataclasses.fields(model.Spec) if field.name != "head_code"]


def save(grader: model.Grader, folder: Path) -> None:
    """Writes a new folder, which appears only when whole."""
    with files.atomic(folder) as partial:
        write_into(grader, partial)


def write_into(grader: model.Grader, folder: Path) -> None:
    """A grader with a `reference` leaves its backbone's weights out."""
    summaries = {str(number): summary._asdict() for number, summary in enumerate(grader.summaries)}
    tensors = traverse_util.flatten_dict({**grader.variables, SUMMARIES: summaries}, sep="/")
    if grader.reference:
        tensors = {key: tensors[key] for key in tensors if not key.startswith("params/backbone/")}
    tensor_files.write(folder / WEIGHTS, tensors)
    member = families.of(grader.spec.architecture)
    description = {
        **{name: getattr(grader.spec, name) for name in _SPEC_FIELDS},
        "family": member.name,
        "architecture": member.to_json(grader.spec.architecture),
        "findings": grader.spec.findings._asdict(),
        "decision": grader.decision._asdict(),
        "eight_bits": grader.eight_bits,
        "backbone": grader.reference,
        "code": own_code.record(grader),
        "origin": grader.origin,
        "sha256": files.digest(folder / WEIGHTS),
    }
    files.write_json(folder / model_folder.DESCRIPTION, description, model_folder.FORMAT_VERSION)


def load(path: Path, code: Sequence[str] = ()) -> model.Grader:
    """Opens a model's folder, or a run's folder that holds one.

    `code` has the user's files that may be run, if the model needs any.
    """
    folder, description = model_folder.locate(path), model_folder.description(path)
    metadata = model_folder.metadata(folder, description)
    references = model_folder.needed_code(folder, description, code)
    variables = traverse_util.unflatten_dict(tensor_files.read(folder / WEIGHTS), sep="/")
    variables.pop(SUMMARIES, None)
    try:
        from_code = own_code.spec_values(references, description["image_size"])
        grader = _assemble(description, metadata, variables, from_code)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise model_folder.damaged(folder) from error
    is_whole = _is_whole(grader)
    if references:
        own_code.require_same(grader, description["code"], is_whole)
    if not is_whole:
        raise model_folder.damaged(folder)
    return dataclasses.replace(grader, variables=mesh.put(variables, mesh.replicated()))


def _assemble(
    description: dict[str, Any], metadata: ModelMetadata, variables: Tree, from_code: dict[str, Any]
) -> model.Grader:
    values = {name: description[name] for name in _SPEC_FIELDS} | from_code
    # Before version 3 there were two families, and only a ResNet's architecture was a name.
    earlier_family = "resnet" if isinstance(values["architecture"], str) else "transformer"
    member = families.by_name(description.get("family", earlier_family))
    if "architecture" not in from_code:
        values["architecture"] = member.from_json(values["architecture"])
    architecture = values["architecture"]
    oedema, lesions = (values["findings"][name] for name in classifier.Findings._fields)
    values["findings"] = classifier.Findings(oedema, tuple(lesions))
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
    return model.Grader(
        model.Spec(**values),
        variables,
        description["origin"],
        metadata.decision,
        reference=reference,
        summaries=metadata.summaries,
        eight_bits=description["eight_bits"],
    )


def _is_whole(grader: model.Grader) -> bool:
    spec, added = grader.spec, (model.CHECKS, low_rank.COLLECTION)
    stored = {name: tree for name, tree in grader.variables.items() if name not in added}
    expected = classifier.variable_shapes(model.network({"params": {}} | stored, spec))
    return (
        jax.tree.map(np.shape, stored) == jax.tree.map(np.shape, expected)
        and (low_rank.COLLECTION in grader.variables) == bool(grader.origin.get("low_rank"))
        and spec.flips in model.FLIPS
    )
