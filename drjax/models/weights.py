"""Pretrained backbones from safetensors files, with every tensor accounted for."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import huggingface_hub.errors
import numpy as np

from drjax import errors, files, records
from drjax.models import classifier, resnet, resnet_weights, tensor_files, vit, vit_weights

BACKBONE = "backbone.safetensors"  # In the folder of a pretraining run
_OWN = f"{tensor_files.RECORD}."
_RANDOM = "random:"
_FILE_NAME = "model.safetensors"
# The JSON files that describe a transformer, by its layout
_SETTINGS = {
    vit_weights.TIMM_MARK: ("config.json",),
    vit_weights.TRANSFORMERS_MARK: ("config.json", "preprocessor_config.json"),
}
_STORED_SETTINGS = {
    "num_attention_heads": "num_heads",
    "layer_norm_eps": "epsilon",
    "interpolate_antialias": "antialias",
}


class Backbone(NamedTuple):
    architecture: classifier.Architecture
    variables: records.Tree  # `params` and any `batch_stats`; empty for a random start
    dropped: tuple[str, ...] = ()  # Tensors of the file that are no part of the backbone
    path: Path | None = None


def load(name: str, depth: int = 0) -> Backbone:
    """Loads a hub name, a safetensors file, a folder with one, or `random:<architecture>`.

    Unless `depth` is 0, a transformer keeps only so many blocks.
    """
    backbone = _random(name) if name.startswith(_RANDOM) else _pretrained(name, depth)
    errors.require(
        not depth or getattr(backbone.architecture, "depth", None) == depth,
        f"network.depth shortens a pretrained transformer, and {name} is none; set it to 0",
    )
    return backbone


def to_tensors(
    variables: records.Tree, architecture: classifier.Architecture
) -> dict[str, np.ndarray]:
    """The backbone among a classifier's variables, under the names and in the layout of timm."""
    if isinstance(architecture, str):
        return resnet_weights.to_tensors(variables)
    stored = {
        _OWN + key: np.array([getattr(architecture, field)])
        for key, field in _STORED_SETTINGS.items()
    }
    return vit_weights.to_tensors(variables["params"]["backbone"], architecture) | stored


def is_hub_name(name: str) -> bool:
    is_file = name.endswith((".safetensors", ".pt", ".pth", ".bin", ".ckpt"))
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not is_file


def _random(name: str) -> Backbone:
    known: dict[str, classifier.Architecture] = {x: x for x in resnet.ARCHITECTURES}
    known |= vit.ARCHITECTURES
    if name.removeprefix(_RANDOM) not in known:
        raise errors.unknown("backbone", name, [_RANDOM + choice for choice in known])
    return Backbone(known[name.removeprefix(_RANDOM)], {})


def _pretrained(name: str, depth: int) -> Backbone:
    local = _local(name)
    path = local or _download(name, _FILE_NAME)
    if not path:
        raise errors.DrjaxError(f"{name} has no {_FILE_NAME} on the hub; no other format is read")
    tensors = tensor_files.read(path)
    stored = {key: tensors.pop(key) for key in list(tensors) if key.startswith(_OWN)}
    marks = (resnet_weights.MARK, *_SETTINGS)
    found = [(key.removesuffix(x), x) for key in tensors for x in marks if key.endswith(x)]
    errors.require(
        len(found) == 1,
        f"{name} holds {len(found)} ResNets or transformers with the names of timm, torchvision "
        "or transformers; it must hold one",
    )
    ((prefix, mark),) = found
    architecture: classifier.Architecture
    if mark in _SETTINGS:
        # A backbone that drjax stored without this setting was trained without it.
        settings: dict[str, Any] = {"interpolate_antialias": False} if stored else {}
        for file in _SETTINGS[mark]:
            beside = path.with_name(file) if local else _download(name, file)
            settings |= _json(beside) if beside and beside.exists() else {}
        settings |= {key.removeprefix(_OWN): x[0] for key, x in stored.items() if x.size == 1}
        architecture, variables = vit_weights.take(tensors, prefix, name, settings, depth)
    else:
        architecture, variables = resnet_weights.take(tensors, prefix, name)
    return Backbone(architecture, variables, tuple(sorted(tensors)), path)


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise errors.DrjaxError(f"{path} is not a JSON object; mend it or remove it") from error


def _local(name: str) -> Path | None:
    """None for a name on the hub."""
    path = files.local(name)
    for candidate in (path, path / _FILE_NAME, path / BACKBONE, path / "simclr" / BACKBONE):
        if candidate.is_file():
            return candidate
    errors.require(
        is_hub_name(name) and not path.is_dir(),
        f"no weights at {path}; set network.backbone to a safetensors file, a finished SimCLR run, "
        "or a hub name such as timm/resnet50.a1_in1k",
    )
    return None


def _download(name: str, file: str) -> Path | None:
    """None if the hub says that the model has no such file."""
    # A file that is already here is used without a word to the hub, which may be out of reach.
    cached = huggingface_hub.try_to_load_from_cache(name, file)
    if cached is not None:  # Its path, or a mark that it does not exist
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except huggingface_hub.errors.RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise errors.DrjaxError(
            f"cannot fetch {name} from the Hugging Face hub ({file}: {type(error).__name__}); "
            "check the name and the network; offline, copy HF_HOME from another machine, or train "
            "from a local safetensors file"
        ) from error
