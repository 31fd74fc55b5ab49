"""Stable Diffusion 1.x from the hub or a diffusers folder, with every tensor accounted for."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.diffusion import components, patches, text, tiny
from drjax.models import hub, weights
from drjax.records import Tree
from drjax.runtime import files, tensor_files

_NUM_LATENTS = 4
_TENSORS = {
    "unet": "unet/diffusion_pytorch_model",
    "autoencoder": "vae/diffusion_pytorch_model",
    "text": "text_encoder/model",
}
# For each file, the settings that the Flax classes would ignore or that need other inputs.
_CONFIGS: dict[str, dict[str, Any]] = {
    "unet/config.json": {
        "act_fn": "silu",
        "addition_embed_type": None,
        "center_input_sample": False,
        "downsample_padding": 1,
        "in_channels": _NUM_LATENTS,
        "mid_block_scale_factor": 1,
        "norm_eps": 1e-5,
        "norm_num_groups": 32,
        "num_attention_heads": None,
    },
    "vae/config.json": {"act_fn": "silu", "latent_channels": _NUM_LATENTS},
    "text_encoder/config.json": {"hidden_act": "quick_gelu"},
    "scheduler/scheduler_config.json": {"prediction_type": "epsilon"},
}
_AUTOENCODER_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out_0": "proj_attn"}
_REMEDY = "set diffusion.model to a whole Stable Diffusion 1.x folder of safetensors"


class DiffusionModel(NamedTuple):
    networks: components.Networks
    tokenizer: text.Tokenizer
    weights: Tree  # float32, on the host


def load(name: str, autoencoder: str = "") -> DiffusionModel:
    """Loads a hub name, a folder in the layout of diffusers, or an untrained model.

    `autoencoder` swaps in one that is published alone, such as stabilityai/sd-vae-ft-mse.
    """
    if name in (tiny.NAME, tiny.SMALL):
        num_channels = _NUM_LATENTS if autoencoder else patches.NUM_CHANNELS
        model = DiffusionModel(*tiny.build(name, num_channels))
    else:
        model = _stable_diffusion(name)
    return _with_autoencoder(model, autoencoder) if autoencoder else model


def _stable_diffusion(name: str) -> DiffusionModel:
    require_files(name)
    unet, vae, encoder, schedule = (
        _config(_find(name, file), fixed) for file, fixed in _CONFIGS.items()
    )
    networks = components.Networks(unet, vae, encoder, schedule)
    tokenizer = _tokenizer(name, networks)
    paths = {part: _find_tensors(name, stem) for part, stem in _TENSORS.items()}
    shapes = networks.weight_shapes()
    converted = {part: _convert(path, part, shapes[part]) for part, path in paths.items()}
    return DiffusionModel(networks, tokenizer, converted)


def require_files(name: str) -> None:
    """Finds or fetches the settings and the weights, the smallest first, and reads none."""
    if name in (tiny.NAME, tiny.SMALL):
        return
    errors.require(
        files.local(name).is_dir() or weights.is_hub_name(name),
        f"there is no folder {name}; {_REMEDY}, or to a hub name such as "
        "CompVis/stable-diffusion-v1-4",
    )
    for file in _CONFIGS:
        _find(name, file)
    for stem in _TENSORS.values():
        _find_tensors(name, stem)


def _with_autoencoder(model: DiffusionModel, name: str) -> DiffusionModel:
    config = _config(_find(name, "config.json"), _CONFIGS["vae/config.json"])
    networks = dataclasses.replace(model.networks, autoencoder=config)
    path, shapes = _find_tensors(name, "diffusion_pytorch_model"), networks.weight_shapes()
    converted = _convert(path, "autoencoder", shapes["autoencoder"])
    return DiffusionModel(networks, model.tokenizer, {**model.weights, "autoencoder": converted})


def _find(name: str, *alternatives: str) -> Path:
    """Returns the first of these files that the folder or the hub's model has."""
    folder = files.local(name)
    if folder.is_dir():
        path = next((folder / file for file in alternatives if (folder / file).is_file()), None)
    else:
        path = hub.fetch(name, *alternatives, remedy=_REMEDY)
    if not path:
        raise errors.DrjaxError(f"there is no file {folder / alternatives[0]}; {_REMEDY}")
    return path


def _find_tensors(name: str, stem: str) -> Path:
    return _find(name, f"{stem}.safetensors", f"{stem}.fp16.safetensors")


def _json(path: Path) -> dict[str, Any]:
    return weights.read_settings(path, f"is damaged; {_REMEDY}")


def _config(path: Path, fixed: dict[str, Any]) -> dict[str, Any]:
    config = _json(path)
    for key, value in fixed.items():
        errors.require(
            config.get(key, value) == value,
            f"{key} is {config.get(key)!r} in {path}, and must be {value!r}; {_REMEDY}",
        )
    return config


def _tokenizer(name: str, networks: components.Networks) -> text.Tokenizer:
    path = _find(name, "tokenizer/tokenizer.json", "tokenizer/vocab.json")
    if path.name == "tokenizer.json":  # All that transformers 5 saves
        content = _json(path).get("model", {})
        vocabulary, merges = content.get("vocab", {}), content.get("merges", [])
    else:
        vocabulary = _json(path)
        lines = _find(name, "tokenizer/merges.txt").read_text("utf-8", "replace").splitlines()
        merges = [line for line in lines if not line.startswith("#version")]
    pairs = (tuple(merge.split() if isinstance(merge, str) else merge) for merge in merges)
    encoder = networks.text_encoder
    errors.require(
        {text.START, text.END} <= set(vocabulary) and len(vocabulary) <= encoder.vocab_size,
        f"{path.parent} is not the text encoder's CLIP tokenizer; {_REMEDY}",
    )
    ranks: dict[Any, int] = {pair: rank for rank, pair in enumerate(pairs)}
    return text.Tokenizer(vocabulary, ranks, encoder.max_position_embeddings, encoder.vocab_size)


def _convert(path: Path, part: str, shapes: Tree) -> Tree:
    tensors = {}
    for key, tensor in tensor_files.read(path).items():
        name = re.sub(r"\.(\d+)", r"_\1", key.removeprefix("text_model."))
        if part == "autoencoder":  # Its attention has been published under two namings.
            name = ".".join(_AUTOENCODER_NAMES.get(word, word) for word in name.split("."))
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
