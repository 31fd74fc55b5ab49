"""A grader's folder: `model.safetensors` and `model.json`."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.graders import drift, model
from drjax.graders.decision import RULES, Decision
from drjax.models import classifier, families, low_rank, weights
from drjax.records import Tree
from drjax.runtime import files, mesh, run_folder, tensor_files

FORMAT_VERSION = 3
WEIGHTS, _DESCRIPTION = "model.safetensors", "model.json"
_SUMMARIES = "summaries"  # Among the weights
BUILT_IN_NAME = "builtin"
BUILT_IN = Path(__file__).parents[1] / "builtin"
# What earlier versions had no entries for
_EARLIER: dict[str, Any] = {
    "pooling": "mean",
    "flips": "none",
    "findings": {"oedema": False, "lesions": []},
    "decision": {},
    "backbone": None,
    "sha256": None,
}


def save(grader: model.Grader, folder: Path) -> None:
    """Writes a new folder, which appears only when whole."""
    with files.atomic(folder) as partial:
        write_into(grader, partial)


def write_into(grader: model.Grader, folder: Path) -> None:
    """A grader with a `reference` leaves its backbone's weights out."""
    summaries = {str(number): x._asdict() for number, x in enumerate(grader.summaries)}
    tensors = traverse_util.flatten_dict({**grader.variables, _SUMMARIES: summaries}, sep="/")
    if grader.reference:
        tensors = {key: x for key, x in tensors.items() if not key.startswith("params/backbone/")}
    tensor_files.write(folder / WEIGHTS, tensors)
    member = families.of(grader.spec.architecture)
    description = {
        **dataclasses.asdict(grader.spec),
        "family": member.name,
        "architecture": member.to_json(grader.spec.architecture),
        "findings": grader.spec.findings._asdict(),
        "decision": grader.decision._asdict(),
        "backbone": grader.reference,
        "origin": grader.origin,
        "sha256": files.digest(folder / WEIGHTS),
    }
    files.write_json(folder / _DESCRIPTION, description, FORMAT_VERSION)


def named(name: files.PathLike | None) -> Path:
    """The folder that a user means. One of that name comes before the built-in grader."""
    if name is None or (name == BUILT_IN_NAME and not Path(name).exists()):
        return BUILT_IN
    return files.local(name)


def locate(path: Path) -> Path:
    """The model's own folder, given that or a run's."""
    return run_folder.find(path, run_folder.MODEL)


def digest(path: Path) -> str:
    """What changes whenever the model does."""
    return files.digest_of([files.digest(locate(path) / name) for name in (WEIGHTS, _DESCRIPTION)])


def load(path: Path) -> model.Grader:
    """Opens a model's folder, or a run's folder that holds one."""
    folder = locate(path)
    missing = [name for name in (WEIGHTS, _DESCRIPTION) if not (folder / name).is_file()]
    errors.require(
        len(missing) < 2,
        f"there is no model in {path}; give the folder of a finished run, or its model folder",
    )
    if missing:
        raise errors.DrjaxError(f"{folder / missing[0]} is missing; copy the model again")
    description = _EARLIER | files.read_json(folder / _DESCRIPTION, FORMAT_VERSION, earliest=1)
    errors.require(
        description["sha256"] in (None, files.digest(folder / WEIGHTS)),
        f"{folder / WEIGHTS} is damaged, as its checksum shows; copy the model again",
    )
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
    decision = Decision(**description["decision"])
    summaries = [
        drift.Summary(**{name: x if x.size > 1 else x.item() for name, x in stored.items()})
        for stored in variables.pop(_SUMMARIES, {}).values()
    ]
    spec, origin = model.Spec(**values), description["origin"]
    return model.Grader(spec, variables, origin, decision, reference=reference, summaries=summaries)


def _is_whole(grader: model.Grader) -> bool:
    spec, added = grader.spec, (model.CHECKS, low_rank.COLLECTION)
    stored = {name: tree for name, tree in grader.variables.items() if name not in added}
    expected = classifier.variable_shapes(model.network({"params": {}} | stored, spec))
    return (
        jax.tree.map(np.shape, stored) == jax.tree.map(np.shape, expected)
        and (low_rank.COLLECTION in grader.variables) == bool(grader.origin.get("low_rank"))
        and spec.flips in model.FLIPS
        and grader.decision.rule in RULES
    )
