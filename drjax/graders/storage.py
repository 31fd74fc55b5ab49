"""Saves a grader into its folder, and opens it for JAX.

The record names functions, and nothing runs them until the user names their files. A file may be
edited after training, so the record also has the model's logits for a fixed picture.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.graders import model, model_folder
from drjax.graders.model_folder import SUMMARIES, WEIGHTS
from drjax.models import classifier, families, low_rank, own, weights
from drjax.records import Tree
from drjax.runtime import files, mesh, tensor_files
from drjax.screening import dust
from drjax.screening.engine import ModelMetadata

_SPEC_FIELDS = [field.name for field in dataclasses.fields(model.Spec) if field.name != "head_code"]
_TOLERANCE = 1e-3  # Devices differ by less in float32.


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
    tensor_files.write(folder / WEIGHTS, tensors | dust.to_tensors(grader.dust))
    member = families.of(grader.spec.architecture)
    description = {
        **{name: getattr(grader.spec, name) for name in _SPEC_FIELDS},
        "family": member.name,
        "architecture": member.to_json(grader.spec.architecture),
        "findings": grader.spec.findings._asdict(),
        "decision": grader.decision._asdict(),
        "eight_bits": grader.eight_bits,
        "backbone": grader.reference,
        "code": code_record(grader),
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
    for name in SUMMARIES, dust.TENSORS:  # The metadata has them.
        variables.pop(name, None)
    try:
        from_code = own_spec_values(references, description["image_size"])
        grader = _assemble(description, metadata, variables, from_code)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise model_folder.damaged(folder) from error
    is_whole = _is_whole(grader)
    if references:
        require_same_code(grader, description["code"], is_whole)
    if not is_whole:
        raise model_folder.damaged(folder)
    return dataclasses.replace(grader, variables=mesh.put(variables, mesh.replicated()))


def own_parts(spec: model.Spec) -> dict[str, own.Code]:
    """Returns the user's `backbone` and `head`, where the model has them."""
    backbone = spec.architecture.code if isinstance(spec.architecture, own.Architecture) else None
    return {name: code for name, code in (("backbone", backbone), ("head", spec.head_code)) if code}


def code_record(grader: model.Grader) -> dict[str, Any] | None:
    if not (used := own_parts(grader.spec)):
        return None
    return {
        "functions": {name: Path(code.reference).name for name, code in used.items()},
        "digests": {name: code.digest for name, code in used.items()},
        "logits": _logits(grader).tolist(),
    }


def own_spec_values(references: Mapping[str, str], image_size: int) -> dict[str, Any]:
    """Runs the code, and gives the fields of a `Spec` that come from it."""
    loaded = {name: own.load(reference, "--code")[0] for name, reference in references.items()}
    values: dict[str, Any] = {"head_code": loaded.get("head")}
    if "backbone" in loaded:
        values["architecture"] = own.Architecture(loaded["backbone"], image_size)
        own.check_backbone(values["architecture"], {})
    return values


def require_same_code(grader: model.Grader, stored: Mapping[str, Any], fits_weights: bool) -> None:
    """Code that has been edited will do if it still computes the same."""
    used, digests = own_parts(grader.spec), stored["digests"]
    edited = [code.reference for name, code in used.items() if code.digest != digests[name]]
    if not edited:
        return
    errors.require(
        fits_weights and np.allclose(_logits(grader), stored["logits"], _TOLERANCE, _TOLERANCE),
        f"{' or '.join(edited)} is not the network that this model was trained with, as its "
        "answers differ; name the file as it was then",
    )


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
        if weights.is_code(reference["name"]):  # A model may come from anyone.
            raise ValueError(reference["name"])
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
        dust=metadata.dust,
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


def _logits(grader: model.Grader) -> np.ndarray:
    shape = 1, grader.crop_size, grader.crop_size, 3
    picture = np.random.RandomState(0).randint(0, 256, shape, np.uint8)  # NumPy never changes it.
    logits = jax.jit(model.logits, static_argnums=2)(grader.variables, picture, grader.spec)
    return mesh.get(logits)[0]
