"""Pretrained backbones from safetensors files, with every tensor accounted for."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from drjax import errors, records
from drjax.models import families, hub, own
from drjax.models.families import family
from drjax.runtime import files, run_folder, tensor_files, user_code

_RECORD = f"{tensor_files.RECORD}."  # The prefix of the tensors that drjax adds to a file
_RANDOM = "random:"
PICKLES = ".pt", ".pth", ".bin", ".ckpt", ".tar"
FILE_NAME = "model.safetensors"
_KNOWN = "a ResNet, ViT, DeiT, DINOv2, DINOv3, SigLIP, ConvNeXt or EfficientNet from timm"


class Backbone(NamedTuple):
    architecture: family.Architecture
    variables: records.Tree  # `params` and any `batch_stats`; empty for a random start
    dropped: tuple[str, ...] = ()  # Tensors of the file that are no part of the backbone
    path: Path | None = None
    heads: records.Tree = None  # What a trained classifier has above the backbone
    head_code: own.Code | None = None  # The user's own head, if one is to go on it


def load(name: str, depth: int = 0) -> Backbone:
    """Loads a hub name, a safetensors file, a folder with one, `random:<architecture>`, or the
    user's own `file.py:function`.

    Unless `depth` is 0, a transformer keeps only so many blocks.
    """
    if name.startswith(_RANDOM):
        backbone = _random(name)
    elif is_code(name):
        backbone = Backbone(*own.load_backbone(name))
    else:
        backbone = _pretrained(name, depth)
    errors.require(
        not depth or getattr(backbone.architecture, "depth", None) == depth,
        f"network.depth shortens a pretrained transformer, and {name} is none; set it to 0",
    )
    return backbone


def to_tensors(variables: records.Tree, architecture: family.Architecture) -> family.Tensors:
    """Returns the backbone among a classifier's variables, in the names and layout of timm."""
    backbone = {name: tree["backbone"] for name, tree in variables.items() if "backbone" in tree}
    return families.of(architecture).to_tensors(backbone, architecture)


def is_code(name: str) -> bool:
    is_other = name.startswith(_RANDOM) or name.endswith((".safetensors", *PICKLES))
    return user_code.is_reference(name) and not is_other and not files.local(name).exists()


def is_hub_name(name: str) -> bool:
    is_file = name.endswith((".safetensors", *PICKLES))
    return bool(hub.NAME.fullmatch(name)) and not is_file


def _random(name: str) -> Backbone:
    choices = {
        _RANDOM + key: untrained
        for member in families.ALL
        for key, untrained in member.untrained.items()
    }
    if name not in choices:
        raise errors.unknown("backbone", name, choices)
    return Backbone(choices[name], {})


def _pretrained(name: str, depth: int) -> Backbone:
    local = _local(name)
    path = local or _download(name, FILE_NAME)
    if not path:
        raise errors.DrjaxError(f"{name} has no {FILE_NAME} on the hub; no other format is read")
    errors.require(
        path.suffix not in PICKLES, f"{path} is a PyTorch file; convert it with drjax import"
    )
    return take(tensor_files.read(path), name, path, depth, is_on_hub=not local)


def take(
    tensors: family.Tensors, name: str, path: Path, depth: int = 0, is_on_hub: bool = False
) -> Backbone:
    """Takes the backbone out of the `tensors` of the file at `path`, and leaves the others."""
    member, signature, prefix = _recognize(tensors, name)
    settings: dict[str, Any] = {}
    for file in member.signatures[signature]:
        beside = _download(name, file) if is_on_hub else path.with_name(file)
        if beside and beside.exists():
            settings |= read_settings(beside)
    for key in [key for key in tensors if key.startswith(_RECORD)]:
        tensor = tensors.pop(key)
        settings[key.removeprefix(_RECORD)] = tensor.item() if tensor.size == 1 else tensor
    architecture, variables = member.take(family.File(name, tensors, prefix, settings, depth))
    return Backbone(architecture, variables, tuple(sorted(tensors)), path)


def settings_beside(path: Path, name: str = "config.json") -> dict[str, Any]:
    """Reads a JSON file of timm or transformers, if there is one beside the file."""
    beside = path.with_name(name)
    return read_settings(beside) if beside.exists() else {}


def read_settings(
    path: Path, fault: str = "is not a JSON object; mend it or remove it"
) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise errors.DrjaxError(f"{path} {fault}") from error


def _recognize(tensors: family.Tensors, name: str) -> tuple[family.Family, str, str]:
    """Returns the family of the file's one backbone, its signature, and its names' prefix."""
    # The later family wins, as transformers gives ConvNeXt's stem the name of DINOv3's.
    matches = {
        key.removesuffix(signature): (member, signature)
        for member in families.ALL
        for signature in member.signatures
        for key in tensors
        if key.endswith(signature)
    }
    prefixes = tuple(matches) or ""
    every_name = "\n".join(key for key in tensors if key.startswith(prefixes))
    for title, pattern in families.LACKING.items():
        if re.search(pattern, every_name):
            raise errors.DrjaxError(f"{name} is {title}, which drjax lacks; use {_KNOWN}")
    errors.require(matches, f"{name} holds no backbone whose names drjax knows; use {_KNOWN}")
    errors.require(
        len(matches) == 1,
        f"{name} holds {len(matches)} backbones, under {' and '.join(map(repr, prefixes))}; it "
        "must hold one, which drjax import --part can take out",
    )
    return *matches[prefixes[0]], prefixes[0]


def _local(name: str) -> Path | None:
    """Returns the file of weights that the name leads to, or None for a name on the hub."""
    path = files.local(name)
    for candidate in (path, path / FILE_NAME, run_folder.find(path, run_folder.BACKBONE)):
        if candidate.is_file():
            return candidate
    errors.require(
        is_hub_name(name) and not path.is_dir(),
        f"no weights at {path}; set network.backbone to a safetensors file, a finished SimCLR run, "
        "or a hub name such as timm/resnet50.a1_in1k",
    )
    return None


def _download(name: str, file: str) -> Path | None:
    return hub.fetch(name, file, remedy="train from a local safetensors file")
