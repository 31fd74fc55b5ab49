"""Between a vision transformer's variables and the tensors of timm or transformers."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.models import classifier, vit
from drjax.records import Tree

TIMM_MARK = "patch_embed.proj.weight"  # The end of one name in every file of that layout
TRANSFORMERS_MARK = "embeddings.patch_embeddings.projection.weight"
_REMEDY = "use a whole ViT, DeiT or DINOv2 without gated or rotary layers"
_HEAD_WIDTH = 64
_USUAL_WIDTHS = 192, 384, 768, 1024  # Whose heads have that width
_TOKENS = "cls_token", "dist_token", "reg_token"
_MODULES = {"qkv": "attn.qkv", "proj": "attn.proj", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}
# From the names of transformers to those of timm, in order
_RENAMED = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.distillation_token": "dist_token",
    r"^(embeddings\.)?register_tokens": "reg_token",  # Meta's files have it without a prefix.
    r"^layernorm\.": "norm.",
    r"^encoder\.layer\.": "blocks.",
    r"\.attention\.attention\.": ".attn.",
    r"\.attention\.output\.dense": ".attn.proj",
    r"\.intermediate\.dense": ".mlp.fc1",
    r"\.output\.dense": ".mlp.fc2",
    r"\.layernorm_before": ".norm1",
    r"\.layernorm_after": ".norm2",
    r"\.layer_scale(\d)\.lambda1": r".ls\1.gamma",
}


class _Tensors:
    """A file's transformer under timm's names. What is read leaves the file's own dictionary."""

    def __init__(self, tensors: dict[str, np.ndarray], prefix: str, name: str) -> None:
        self._tensors, self.name = tensors, name
        self.keys = {_renamed(x.removeprefix(prefix)): x for x in tensors if x.startswith(prefix)}

    def shape(self, key: str) -> tuple[int, ...]:
        errors.require(key in self.keys, f"{self.name} lacks the tensor {key}; {_REMEDY}")
        return self._tensors[self.keys[key]].shape

    def pop(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        if ".qkv." in key and key.replace("qkv", "query") in self.keys:
            parts = (key.replace("qkv", part) for part in ("query", "key", "value"))
            return np.concatenate([self.pop(x, (shape[0] // 3, *shape[1:])) for x in parts])
        errors.require(
            self.shape(key) == shape, f"{key} in {self.name} has the wrong shape; {_REMEDY}"
        )
        return self._tensors.pop(self.keys.pop(key)).astype(np.float32)


def take(
    tensors: dict[str, np.ndarray], prefix: str, name: str, settings: Mapping[str, Any], depth: int
) -> tuple[vit.Architecture, Tree]:
    """The architecture and the backbone's variables, which it removes from `tensors`.

    `settings` are those of the JSON files beside the weights. Unless `depth` is 0, the blocks after
    so many are left out.
    """
    is_timm = prefix + TIMM_MARK in tensors
    file = _Tensors(tensors, prefix, name)
    whole = _architecture(file, settings, is_timm)
    errors.require(
        vit.MIN_DEPTH <= (depth or whole.depth) <= whole.depth,
        f"network.depth is {depth}, and {name} has {whole.depth} blocks; use {vit.MIN_DEPTH} or "
        "more, and no more than it has",
    )
    kept = whole._replace(depth=depth or whole.depth)
    variables: Tree = {
        ("embedding", *path): x for path, x in _embedding(file, whole, settings).items()
    }
    last = traverse_util.flatten_dict(vit.last_block_shapes(kept))
    # MAE's fine-tuning moves the final normalization behind the pooling.
    final = "norm" if "norm.weight" in file.keys or "fc_norm.weight" not in file.keys else "fc_norm"
    for index, block in enumerate(vit.blocks(kept.depth)):
        for path in (x for x in last if x[0] != "norm" or index == kept.depth - 1):
            key = re.sub(r"^norm", final, _timm_name(index, path))
            variables[block, *path] = file.pop(key, last[path].shape[::-1]).T
    for key, own in file.keys.items():
        number = re.match(r"blocks\.(\d+)\.", key)
        if number and int(number[1]) >= kept.depth:
            del tensors[own]
        elif number or key.startswith(("norm_pre.", "patch_embed.")):
            raise errors.DrjaxError(f"{name} has the unknown tensor {own}; {_REMEDY}")
    return kept, {"params": traverse_util.unflatten_dict(variables)}


def to_tensors(params: Tree, architecture: vit.Architecture) -> dict[str, np.ndarray]:
    """As timm stores a transformer whose positions are for the patches alone."""
    own, size = params["embedding"], architecture.patch_size
    kernel = np.reshape(own["projection"]["kernel"], (size, size, 3, -1))
    tensors = {
        TIMM_MARK: kernel.transpose(3, 2, 0, 1),
        "patch_embed.proj.bias": own["projection"]["bias"],
        "pos_embed": np.reshape(own["positions"], (1, -1, architecture.width)),
        "cls_token": own["tokens"][None, :1],
    }
    if architecture.num_tokens > 1:
        tensors["reg_token"] = own["tokens"][None, 1:]
    for index, block in enumerate(vit.blocks(architecture.depth)):
        for path, x in traverse_util.flatten_dict(params[block]).items():
            tensors[_timm_name(index, path)] = np.transpose(x)
    return tensors


def _renamed(key: str) -> str:
    for pattern, replacement in _RENAMED.items():
        key = re.sub(pattern, replacement, key)
    return key


def _timm_name(index: int, path: tuple[str, ...]) -> str:
    if len(path) == 1:
        return f"blocks.{index}.ls{path[0][-1]}.gamma"
    module, leaf = path
    place = module if module == "norm" else f"blocks.{index}.{_MODULES.get(module, module)}"
    return f"{place}.{'bias' if leaf == 'bias' else 'weight'}"


def _architecture(file: _Tensors, settings: Mapping[str, Any], is_timm: bool) -> vit.Architecture:
    width, *_, patch_size = file.shape(TIMM_MARK)
    num_heads = settings.get("num_attention_heads")
    errors.require(
        num_heads or width in _USUAL_WIDTHS,
        f"{file.name} has the unusual width {width}; put a config.json beside it that gives "
        "num_attention_heads",
    )
    errors.require(
        settings.get("hidden_act", "gelu") == "gelu", f"{file.name} does not use GELU; {_REMEDY}"
    )
    has_scales, has_registers = "blocks.0.ls1.gamma" in file.keys, "reg_token" in file.keys
    return vit.Architecture(
        width=width,
        depth=len({key.split(".")[1] for key in file.keys if key.startswith("blocks.")}),
        num_heads=int(num_heads or width // _HEAD_WIDTH),
        hidden_width=file.shape("blocks.0.mlp.fc1.weight")[0],
        patch_size=patch_size,
        grid_size=math.isqrt(file.shape("pos_embed")[-2]),
        num_tokens=sum(file.shape(x)[-2] for x in _TOKENS if x == "cls_token" or x in file.keys),
        has_scales=has_scales,
        epsilon=float(settings.get("layer_norm_eps", 1e-6 if is_timm or has_scales else 1e-12)),
        # DINOv2 with registers was trained so.
        antialias=bool(settings.get("interpolate_antialias", has_scales and has_registers)),
    )


def _embedding(file: _Tensors, own: vit.Architecture, settings: Mapping[str, Any]) -> Tree:
    def rows(key: str) -> np.ndarray:
        return file.pop(key, (1, file.shape(key)[-2], own.width))[0]

    tokens = np.concatenate([rows(key) for key in _TOKENS if key in file.keys])
    leading, positions = np.split(rows("pos_embed"), [-(own.grid_size**2)])
    errors.require(
        len(leading) <= len(tokens), f"the positions in {file.name} are not square; {_REMEDY}"
    )
    tokens[: len(leading)] += leading
    kernel = file.pop(TIMM_MARK, (own.width, 3, own.patch_size, own.patch_size))
    # The classifier normalizes as for ImageNet. The projection is linear, so it can make up the
    # difference to the weights' own normalization.
    timm = settings.get("pretrained_cfg", {})
    mean = np.array(settings.get("image_mean", timm.get("mean", classifier.IMAGENET_MEAN)))
    std = np.array(settings.get("image_std", timm.get("std", classifier.IMAGENET_STD)))
    shift = kernel.sum((2, 3)) @ ((classifier.IMAGENET_MEAN - mean) / std)
    kernel = kernel.transpose(2, 3, 1, 0) * (classifier.IMAGENET_STD / std)[:, None]
    return {
        ("tokens",): tokens,
        ("positions",): positions.reshape(own.grid_size, own.grid_size, -1),
        ("projection", "kernel"): np.float32(kernel.reshape(-1, own.width)),
        ("projection", "bias"): np.float32(file.pop("patch_embed.proj.bias", (own.width,)) + shift),
    }
