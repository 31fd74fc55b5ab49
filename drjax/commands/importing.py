"""`drjax import`: turns a checkpoint or a Hugging Face folder into a backbone or a model."""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.config import keys
from drjax.graders import head_outputs, imported, storage
from drjax.models import families, imagenet, torch_files, weights
from drjax.models.families import family
from drjax.runtime import console, files, tensor_files

_HUB_FILES = weights.FILE_NAME, "pytorch_model.bin"
_OF_A_MODEL = "head", "outputs", "classes", "cuts", "pooling", "image-size", "seen"  # Flags
_TIMM_POOLING = {"avg": "mean", "token": "token"}
# A module that holds its loss, as in Lightning, saves that loss's class weights with its own.
_OF_A_LOSS = re.compile(r"(^|\.)(\w+_)?(loss|criterion)(_\w+)?\.")


def main(values: argparse.Namespace) -> None:
    errors.require(not values.out.exists(), f"{values.out} exists; choose another --out")
    files.require_writable(values.out, "choose another --out")
    path = _weights_in(values.checkpoint)
    tensors, beside = _read(path)
    tensors = _without_surplus(_part(tensors, values.part), values.ignore)
    every_name = set(tensors)
    backbone = weights.take(tensors, str(values.checkpoint), path)
    # MAE's fine-tuning, and so RETFound's, normalizes the mean of the patches.
    pools_first = any(key.endswith("fc_norm.weight") for key in every_name - set(tensors))
    if values.head:
        head, beside_head = (
            {f"{values.head.name}.{key}": tensor for key, tensor in part.items()}
            for part in _read(values.head)
        )
        errors.require(imported.heads(head), f"{values.head} has no layer that gives a grade")
        tensors, beside = tensors | head, beside | beside_head
    if imported.heads(tensors) and values.out.suffix != ".safetensors":
        beside |= weights.settings_beside(path)
        _write_model(backbone, tensors, beside, pools_first, path, values)
    else:
        given = [flag for flag in _OF_A_MODEL if getattr(values, flag.replace("-", "_"))]
        errors.require(
            not given,
            f"--{', --'.join(given)}: this is for a model, which needs a head that gives a grade "
            "and a folder as --out; for a backbone, set network.image_size and network.seen in the "
            "run",
        )
        _write_backbone(backbone, values.out)


def _weights_in(path: Path) -> Path:
    """Returns the file itself, or the weights in a Hugging Face folder."""
    if not path.is_dir():
        return path
    found = [path / name for name in _HUB_FILES if (path / name).is_file()]
    errors.require(found, f"{path} has no {' or '.join(_HUB_FILES)}; name the file of weights")
    return found[0]


def _read(path: Path) -> torch_files.Checkpoint:
    errors.require(path.is_file(), f"there is no file {path}; check the path")
    if path.suffix != ".safetensors":
        return torch_files.read(path)
    tensors = tensor_files.read(path)
    return torch_files.Checkpoint({key: tensors[key].astype(np.float32) for key in tensors}, {})


def _without_surplus(tensors: family.Tensors, ignored: list[str]) -> family.Tensors:
    surplus = {key for key in tensors if _OF_A_LOSS.search(key)}
    for name in keys.between_commas(",".join(ignored)):
        named = {key for key in tensors if f"{key}.".startswith(f"{name.rstrip('.')}.")}
        errors.require(named, f"the checkpoint has no tensor {name}; check --ignore")
        surplus |= named
    if surplus:
        console.say(f"Left out: {', '.join(sorted(surplus))}.")
    return {key: tensor for key, tensor in tensors.items() if key not in surplus}


def _part(tensors: family.Tensors, name: str) -> family.Tensors:
    start = f"{name.rstrip('.')}." if name else ""
    chosen = {key: tensor for key, tensor in tensors.items() if key.startswith(start)}
    if name and not chosen:
        raise errors.unknown("part", name, sorted({key.partition(".")[0] for key in tensors}))
    for key, tensor in chosen.items():
        is_finite = tensor.ndim == 0 or np.isfinite(tensor).all()
        errors.require(is_finite, f"the tensor {key} is not finite")
    return chosen


def _write_model(
    backbone: weights.Backbone,
    rest: family.Tensors,
    beside: dict[str, Any],
    pools_first: bool,
    path: Path,
    values: argparse.Namespace,
) -> None:
    meaning = head_outputs.meaning(
        beside, values.checkpoint, outputs=values.outputs, classes=values.classes, cuts=values.cuts
    )
    preprocessor = weights.settings_beside(path, "preprocessor_config.json")
    grader = imported.grader(
        backbone,
        rest,
        meaning,
        pooling=values.pooling or _TIMM_POOLING.get(str(beside.get("global_pool")), ""),
        pools_first=pools_first,
        image_size=values.image_size or imported.usual_size(backbone.architecture, preprocessor),
        origin={
            "method": "imported",
            "backbone": values.checkpoint.name,
            "checkpoint_sha256": files.digest(path),
            "outputs": meaning.kind,
            "domains": keys.between_commas(values.seen),
        },
    )
    storage.save(grader, values.out)
    reads = "the class token" if grader.spec.pooling == "token" else "the mean over the image"
    console.say(
        f"Wrote a model into {values.out}; use it as --model. A checkpoint does not say how it is "
        f"called, so check that this holds: it takes {grader.spec.image_size} px with ImageNet's "
        f"normalization, unless a config.json beside it has another; and its head reads {reads}."
    )
    if meaning.kind == head_outputs.SOFTMAX:
        names = ", ".join(records.GRADE_NAMES[grade] for grade in meaning.order)
        source = "--classes" if values.classes else "the names with the checkpoint"
        console.say(f"By {source}, its outputs were {names}. They are now grades 0 to 4.")
    elif meaning.kind == head_outputs.CUMULATIVE:
        console.say("Its last four outputs say whether the grade is at least 1, 2, 3 and 4.")
    else:
        console.say(
            f"Grades 1 to 4 begin at its outputs {', '.join(map(str, meaning.cuts))}. The "
            "probabilities only show how near a cut is, until drjax calibrate fits them to labels."
        )
    console.say(records.DISCLAIMER)


def _write_backbone(backbone: weights.Backbone, out: Path) -> None:
    member = families.of(backbone.architecture)
    tensors = member.to_tensors(backbone.variables, backbone.architecture)
    # The weights now take ImageNet's normalization, whatever a config.json beside them may say.
    tensors[f"{tensor_files.RECORD}.image_mean"] = np.array(imagenet.MEAN)
    tensors[f"{tensor_files.RECORD}.image_std"] = np.array(imagenet.STD)
    if out.suffix == ".safetensors":
        tensor_files.write(out, tensors)
    else:
        with files.atomic(out) as partial:
            tensor_files.write(partial / weights.FILE_NAME, tensors)
    dropped = backbone.dropped
    left = f" Left out: {len(dropped)} tensors, such as {dropped[0]}." if dropped else ""
    console.say(f"Wrote a backbone.{left} To train with it, add --config.network.backbone={out}")
