"""A grader's folder, `model.safetensors` and `model.json`, as far as it is read without JAX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors

from drjax import errors
from drjax.runtime import files, run_folder, user_code
from drjax.screening import drift, dust, engine
from drjax.screening.decision import Decision

FORMAT_VERSION = 5
WEIGHTS, DESCRIPTION = "model.safetensors", "model.json"
CHECKS, SUMMARIES = "checks", "summaries"  # Among the weights
BUILT_IN_NAME = "builtin"
ON_HUB = "hf:"  # Before a model's name
BUILT_IN = Path(__file__).parents[1] / "builtin"
# What earlier versions had no entries for
_EARLIER: dict[str, Any] = {
    "pooling": "mean",
    "flips": "none",
    "findings": {"oedema": False, "lesions": []},
    "decision": {},
    "backbone": None,
    "sha256": None,
    "eight_bits": False,
    "code": None,
}


def named(name: files.PathLike | None) -> Path:
    """Returns the path that a user means. A folder of that name beats the built-in grader."""
    if name is None or (name == BUILT_IN_NAME and not Path(name).exists()):
        return BUILT_IN
    if isinstance(name, str) and name.startswith(ON_HUB):
        from drjax.models import (
            hub,
        )  # Its client takes longer to import than a photograph to grade.

        return hub.folder(name.removeprefix(ON_HUB), DESCRIPTION, WEIGHTS)
    return files.local(name)


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def locate(path: Path) -> Path:
    """Returns the model's own folder, given that or a run's."""
    return run_folder.find(path, run_folder.MODEL)


def description(path: Path) -> dict[str, Any]:
    """Checks the weights, and returns what `model.json` says as the present version would."""
    errors.require(
        not is_onnx(path), f"this needs the weights of {path}; name the model that it came from"
    )
    folder = locate(path)
    missing = [name for name in (WEIGHTS, DESCRIPTION) if not (folder / name).is_file()]
    errors.require(
        len(missing) < 2,
        f"there is no model in {path}; give the folder of a finished run, or its model folder",
    )
    errors.require(
        missing != [DESCRIPTION],
        f"{folder / DESCRIPTION} is missing. A backbone cannot grade, and another library's model "
        "needs drjax import first; if this was a drjax model, copy it again",
    )
    if missing:
        raise errors.DrjaxError(f"{folder / missing[0]} is missing; copy the model again")
    content = _EARLIER | files.read_json(folder / DESCRIPTION, FORMAT_VERSION, earliest=1)
    checksum = files.digest(folder / WEIGHTS)
    errors.require(
        content["sha256"] in (None, checksum),
        f"{folder / WEIGHTS} is damaged, as its checksum shows; copy the model again",
    )
    return content | {"sha256": checksum}


def metadata(path: Path, content: dict[str, Any] | None = None) -> engine.ModelMetadata:
    """`content` is the folder's `description`, if that has been read."""
    folder, content = locate(path), content or description(path)
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as weights:
            keys = [key.split("/") for key in weights.keys()]  # noqa: SIM118, as it is no dict
            summaries = [
                _summary(weights, number)
                for number in sorted({key[1] for key in keys if key[0] == SUMMARIES})
            ]
            names = ["/".join(key) for key in keys if key[0] == dust.TENSORS]
            maps = dust.from_tensors({name: weights.get_tensor(name) for name in names})
        scores = sorted({key[1] for key in keys if key[0] == CHECKS})
        return engine.ModelMetadata(
            files.digest_of([content["sha256"], files.digest(folder / DESCRIPTION)]),
            crop_size=content["crop_size"],
            decision=Decision.from_json(content["decision"]),
            origin=dict(content["origin"]),
            scores=[*scores, engine.OEDEMA] if content["findings"]["oedema"] else scores,
            lesions=tuple(content["findings"]["lesions"]),
            summaries=summaries,
            folder=folder,
            dust=maps,
        )
    except (AttributeError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise damaged(folder) from error


def needed_code(folder: Path, content: dict[str, Any], given: Sequence[str]) -> dict[str, str]:
    """Returns the user's functions that the model needs, by part, among the `given` files.

    A model's folder can come from anyone, so the names in it never lead to a file.
    """
    by_name, references = {}, {}
    for name in map(str, given):
        place = name.rpartition(":")[0] if user_code.is_reference(name) else name
        by_name[Path(place).name] = place
    for part, reference in (content["code"] or {}).get("functions", {}).items():
        name, _, function = reference.rpartition(":")
        errors.require(
            name in by_name,
            f"the model in {folder} needs the code in {name}, which drjax runs only if you name "
            f"it; add --code PATH/{name} (in Python, code=; for a stream, grader.code; for a warm "
            f"start, network.{part})",
        )
        references[part] = f"{by_name[name]}:{function}"
    return references


def damaged(folder: Path) -> errors.DrjaxError:
    return errors.DrjaxError(f"the model in {folder} is damaged; copy it again from its run")


def _summary(weights: Any, number: str) -> drift.Summary:
    stored = {}
    for field in drift.Summary._fields:
        value = weights.get_tensor(f"{SUMMARIES}/{number}/{field}")
        stored[field] = value if value.size > 1 else value.item()
    return drift.Summary(**stored)
