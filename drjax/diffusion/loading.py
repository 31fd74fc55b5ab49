"""Stable Diffusion 1.x from the hub or a diffusers folder, with every tensor accounted for."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.diffusion import components, text, tiny
from drjax.models import weights
from drjax.records import Tree
from drjax.runtime import files, tensor_files

_TENSORS = {
    "unet": "unet/diffusion_pytorch_model.safetensors",
    "autoencoder": "vae/diffusion_pytorch_model.safetensors",
    "text": "text_encoder/model.safetensors",
}
# For each file, the settings that the Flax classes would ignore or that need other inputs.
_CONFIGS: dict[str, dict[str, Any]] = {
    "unet/config.json": {
        "act_fn": "silu",
        "addition_embed_type": None,
        "center_input_sample": False,
        "downsample_padding": 1,
        "in_channels": 4,
        "mid_block_scale_factor": 1,
        "norm_eps": 1e-5,
        "norm_num_groups": 32,
        "num_attention_heads": None,
    },
    "vae/config.json": {"act_fn": "silu", "latent_channels": 4},
    "text_encoder/config.json": {"hidden_act": "quick_gelu"},
    "scheduler/scheduler_config.json": {"prediction_type": "epsilon"},
}
_AUTOENCODER_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out_0": "proj_attn"}
_REMEDY = "set diffusion.model to a whole Stable Diffusion 1.x folder of safetensors"


class DiffusionModel(NamedTuple):
    networks: components.Networks
    tokenizer: text.Tokenizer
    weights: Tree  # float32, on the host


def load(name: str) -> DiffusionModel:
    """Loads a hub name, a folder in the layout of diffusers, or `random:tiny`."""
    if name == tiny.NAME:
        return DiffusionModel(*tiny.build())
    folder = _locate(name)
    paths = {part: _find(folder / file) for part, file in _TENSORS.items()}
    unet, vae, encoder, schedule = (_config(folder / file, x) for file, x in _CONFIGS.items())
    networks = components.Networks(unet, vae, encoder, schedule)
    tokenizer = _tokenizer(folder / "tokenizer", networks)
    shapes = networks.weight_shapes()
    return DiffusionModel(
        networks, tokenizer, {part: _convert(paths[part], shapes[part]) for part in paths}
    )


def _locate(name: str) -> Path:
    if files.local(name).is_dir():
        return files.local(name)
    errors.require(
        weights.is_hub_name(name),
        f"there is no folder {name}; {_REMEDY}, or to a hub name such as "
        "CompVis/stable-diffusion-v1-4",
    )
    wanted = [*_TENSORS.values(), *_CONFIGS, "tokenizer/*.json", "tokenizer/merges.txt"]
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise errors.DrjaxError(
            f"cannot fetch {name} from the Hugging Face hub ({type(error).__name__}); check the "
            f"name and the network, or {_REMEDY}"
        ) from error


def _find(path: Path) -> Path:
    """The file, or else its half-precision variant."""
    half = path.with_suffix(f".fp16{path.suffix}")
    errors.require(path.is_file() or half.is_file(), f"there is no file {path}; {_REMEDY}")
    return path if path.is_file() else half


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_find(path).read_bytes()))
    except (ValueError, TypeError) as error:
        raise errors.DrjaxError(f"{path} is damaged; {_REMEDY}") from error


def _config(path: Path, fixed: dict[str, Any]) -> dict[str, Any]:
    config = _json(path)
    for key, value in fixed.items():
        errors.require(
            config.get(key, value) == value,
            f"{key} is {config.get(key)!r} in {path}, and must be {value!r}; {_REMEDY}",
        )
    return config


def _tokenizer(folder: Path, networks: components.Networks) -> text.Tokenizer:
    if (folder / "tokenizer.json").is_file():  # All that transformers 5 saves
        content = _json(folder / "tokenizer.json").get("model", {})
        vocabulary, merges = content.get("vocab", {}), content.get("merges", [])
    else:
        vocabulary = _json(folder / "vocab.json")
        lines = _find(folder / "merges.txt").read_text("utf-8", "replace").splitlines()
        merges = [line for line in lines if not line.startswith("#version")]
    pairs = (tuple(merge.split() if isinstance(merge, str) else merge) for merge in merges)
    encoder = networks.text_encoder
    errors.require(
        {text.START, text.END} <= set(vocabulary) and len(vocabulary) <= encoder.vocab_size,
        f"{folder} is not the text encoder's CLIP tokenizer; {_REMEDY}",
    )
    ranks: dict[Any, int] = {pair: rank for rank, pair in enumerate(pairs)}
    return text.Tokenizer(vocabulary, ranks, encoder.max_position_embeddings, encoder.vocab_size)


def _convert(path: Path, shapes: Tree) -> Tree:
    tensors = {}
    for key, tensor in tensor_files.read(path).items():
        name = re.sub(r"\.(\d+)", r"_\1", key.removeprefix("text_model."))
        if path.parent.name == "vae":  # Its attention has been published under two namings.
            name = ".".join(_AUTOENCODER_NAMES.get(part, part) for part in name.split("."))
        tensors[name] = tensor
    tensors.pop("embeddings.position_ids", None)
    converted = {}
    for (*layers, leaf), expected in traverse_util.flatten_dict(shapes).items():
        name = ".".join([*layers, "bias" if leaf == "bias" else "weight"])
        errors.require(name in tensors, f"{path} lacks the tensor {name}; {_REMEDY}")
        tensor = tensors.pop(name)
        if leaf == "kernel":
            tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
        errors.require(
            tensor.shape == expected.shape, f"{name} in {path} has the wrong shape; {_REMEDY}"
        )
        converted[*layers, leaf] = np.ascontiguousarray(tensor, np.float32)
    if tensors:
        raise errors.DrjaxError(f"{path} has the unknown tensor {min(tensors)}; {_REMEDY}")
    return traverse_util.unflatten_dict(converted)
