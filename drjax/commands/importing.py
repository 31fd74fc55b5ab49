"""`drjax import`: turns a PyTorch checkpoint into a backbone, or into a model."""

import argparse
from pathlib import Path

import numpy as np

from drjax import errors, records
from drjax.config import keys
from drjax.graders import imported, storage
from drjax.models import families, imagenet, torch_files, weights
from drjax.models.families import family
from drjax.runtime import console, files, tensor_files


def main(values: argparse.Namespace) -> None:
    errors.require(not values.out.exists(), f"{values.out} exists; choose another --out")
    files.require_writable(values.out, "choose another --out")
    tensors, beside = torch_files.read(values.checkpoint)
    tensors = _part(tensors, values.part)
    every_name = set(tensors)
    backbone = weights.take(tensors, str(values.checkpoint), values.checkpoint)
    # MAE's fine-tuning, and so RETFound's, normalizes the mean of the patches.
    pools_first = any(key.endswith("fc_norm.weight") for key in every_name - set(tensors))
    if values.head:
        head, beside_head = (
            {f"{values.head.name}.{key}": tensor for key, tensor in part.items()}
            for part in torch_files.read(values.head)
        )
        errors.require(imported.heads(head), f"{values.head} has no layer with five outputs")
        tensors, beside = tensors | head, beside | beside_head
    if imported.heads(tensors) and values.out.suffix != ".safetensors":
        beside |= weights.settings_beside(values.checkpoint)
        order = imported.class_order(beside, values.classes, values.checkpoint)
        _write_model(backbone, tensors, pools_first, order, values)
    else:
        errors.require(
            not (values.head or values.image_size or values.seen or values.classes),
            "--head, --classes, --image-size and --seen are for a model, which needs a five-grade "
            "head and a folder as --out; for a backbone, set network.image_size and network.seen "
            "in the run",
        )
        _write_backbone(backbone, values.out)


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
    pools_first: bool,
    order: list[int] | None,
    values: argparse.Namespace,
) -> None:
    origin = {
        "method": "imported",
        "backbone": values.checkpoint.name,
        "checkpoint_sha256": files.digest(values.checkpoint),
        "domains": keys.between_commas(values.seen),
    }
    grader = imported.grader(backbone, rest, pools_first, order, values.image_size, origin)
    storage.save(grader, values.out)
    reads = "the class token" if grader.spec.pooling == "token" else "the mean over the image"
    console.say(
        f"Wrote a model into {values.out}; use it as --model. A checkpoint does not say how it is "
        f"called, so check that this holds: it takes {grader.spec.image_size} px with ImageNet's "
        f"normalization, unless a config.json beside it has another; and its head reads {reads}."
    )
    if order:
        names = ", ".join(records.GRADE_NAMES[grade] for grade in order)
        source = "--classes" if values.classes else "the names with the checkpoint"
        console.say(f"By {source}, its outputs were {names}. They are now grades 0 to 4.")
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
