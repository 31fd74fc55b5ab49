"""Vision transformers as a family, with the tensors of timm and of transformers."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from drjax import errors
from drjax.models import imagenet, stages, vit
from drjax.models.families import family
from drjax.records import Tree
from drjax.runtime import tensor_files

_TIMM_SIGNATURE = "patch_embed.proj.weight"  # The end of one name in every file of that layout
_TRANSFORMERS_SIGNATURE = "embeddings.patch_embeddings.projection.weight"
# What the tensors' shapes do not say, under the names that `config.json` has for it
_STORED_SETTINGS = {
    "num_attention_heads": "num_heads",
    "layer_norm_eps": "epsilon",
    "interpolate_antialias": "antialias",
}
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
        own = [key for key in tensors if key.startswith(prefix)]
        self.keys = {_renamed(key.removeprefix(prefix)): key for key in own}

    def shape(self, key: str) -> tuple[int, ...]:
        errors.require(key in self.keys, f"{self.name} lacks the tensor {key}; {_REMEDY}")
        return self._tensors[self.keys[key]].shape

    def pop(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        if ".qkv." in key and key.replace("qkv", "query") in self.keys:
            parts = (key.replace("qkv", part) for part in ("query", "key", "value"))
            return np.concatenate([self.pop(part, (shape[0] // 3, *shape[1:])) for part in parts])
        errors.require(
            self.shape(key) == shape, f"{key} in {self.name} has the wrong shape; {_REMEDY}"
        )
        return self._tensors.pop(self.keys.pop(key)).astype(np.float32)


def _take(source: family.File) -> tuple[vit.Architecture, Tree]:
    name, tensors, prefix, settings, depth = source
    is_timm = prefix + _TIMM_SIGNATURE in tensors
    file = _Tensors(tensors, prefix, name)
    whole = _architecture(file, settings, is_timm)
    errors.require(
        vit.MIN_DEPTH <= (depth or whole.depth) <= whole.depth,
        f"network.depth is {depth}, and {name} has {whole.depth} blocks; use {vit.MIN_DEPTH} or "
        "more, and no more than it has",
    )
    kept = whole._replace(depth=depth or whole.depth)
    variables: Tree = {
        ("embedding", *path): tensor for path, tensor in _embedding(file, whole, settings).items()
    }
    last = traverse_util.flatten_dict(vit.last_block_shapes(kept))
    # MAE's fine-tuning moves the final normalization behind the pooling.
    final = "norm" if "norm.weight" in file.keys or "fc_norm.weight" not in file.keys else "fc_norm"
    for index, block in enumerate(vit.blocks(kept.depth)):
        for path in (path for path in last if path[0] != "norm" or index == kept.depth - 1):
            key = re.sub(r"^norm", final, _timm_name(index, path))
            variables[block, *path] = file.pop(key, last[path].shape[::-1]).T
    for key, name_in_file in file.keys.items():
        number = re.match(r"blocks\.(\d+)\.", key)
        if number and int(number[1]) >= kept.depth:
            del tensors[name_in_file]
        elif number or key.startswith(("norm_pre.", "patch_embed.")):
            raise errors.DrjaxError(f"{name} has the unknown tensor {name_in_file}; {_REMEDY}")
    return kept, {"params": traverse_util.unflatten_dict(variables)}


def _to_tensors(variables: Tree, architecture: vit.Architecture) -> family.Tensors:
    """Returns the tensors as timm stores them, with positions for the patches alone."""
    params = variables["params"]
    embedding, size = params["embedding"], architecture.patch_size
    kernel = np.reshape(embedding["projection"]["kernel"], (size, size, 3, -1))
    tensors = {
        _TIMM_SIGNATURE: kernel.transpose(3, 2, 0, 1),
        "patch_embed.proj.bias": embedding["projection"]["bias"],
        "pos_embed": np.reshape(embedding["positions"], (1, -1, architecture.width)),
        "cls_token": embedding["tokens"][None, :1],
    }
    if architecture.num_tokens > 1:
        tensors["reg_token"] = embedding["tokens"][None, 1:]
    for index, block in enumerate(vit.blocks(architecture.depth)):
        for path, tensor in traverse_util.flatten_dict(params[block]).items():
            tensors[_timm_name(index, path)] = np.transpose(tensor)
    for key, field in _STORED_SETTINGS.items():
        tensors[f"{tensor_files.RECORD}.{key}"] = np.array([getattr(architecture, field)])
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
    width, *_, patch_size = file.shape(_TIMM_SIGNATURE)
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
    # DINOv2 with registers was trained so. What drjax pretrained was not, unless it says so.
    usually_antialiased = has_scales and has_registers and "fingerprints" not in settings
    return vit.Architecture(
        width=width,
        depth=len({key.split(".")[1] for key in file.keys if key.startswith("blocks.")}),
        num_heads=int(num_heads or width // _HEAD_WIDTH),
        hidden_width=file.shape("blocks.0.mlp.fc1.weight")[0],
        patch_size=patch_size,
        grid_size=math.isqrt(file.shape("pos_embed")[-2]),
        num_tokens=sum(
            file.shape(key)[-2] for key in _TOKENS if key == "cls_token" or key in file.keys
        ),
        has_scales=has_scales,
        epsilon=float(settings.get("layer_norm_eps", 1e-6 if is_timm or has_scales else 1e-12)),
        antialias=bool(settings.get("interpolate_antialias", usually_antialiased)),
    )


def _embedding(file: _Tensors, architecture: vit.Architecture, settings: Mapping[str, Any]) -> Tree:
    def rows(key: str) -> np.ndarray:
        return file.pop(key, (1, file.shape(key)[-2], architecture.width))[0]

    tokens = np.concatenate([rows(key) for key in _TOKENS if key in file.keys])
    leading, positions = np.split(rows("pos_embed"), [-(architecture.grid_size**2)])
    errors.require(
        len(leading) <= len(tokens), f"the positions in {file.name} are not square; {_REMEDY}"
    )
    tokens[: len(leading)] += leading
    size = architecture.patch_size
    kernel = file.pop(_TIMM_SIGNATURE, (architecture.width, 3, size, size))
    # The classifier normalizes as for ImageNet. The projection is linear, so it can make up the
    # difference to the weights' own normalization.
    mean, std = family.pixel_statistics(settings)
    shift = kernel.sum((2, 3)) @ ((imagenet.MEAN - mean) / std)
    kernel = kernel.transpose(2, 3, 1, 0) * (imagenet.STD / std)[:, None]
    bias = file.pop("patch_embed.proj.bias", (architecture.width,)) + shift
    return {
        ("tokens",): tokens,
        ("positions",): positions.reshape(architecture.grid_size, architecture.grid_size, -1),
        ("projection", "kernel"): np.float32(kernel.reshape(-1, architecture.width)),
        ("projection", "bias"): np.float32(bias),
    }


def _heat_map_stages(image_size: int, pooling: str) -> int:
    """A head on the class token alone has no gradient for the last stage's patches."""
    return stages.LAST if pooling == "token" else len(stages.ALL)


def _bytes_per_image(architecture: vit.Architecture, image_size: int) -> int:
    num_tokens = (image_size // architecture.patch_size) ** 2
    per_token = architecture.num_heads * num_tokens + 2 * architecture.hidden_width
    return 4 * 2 * num_tokens * per_token


FAMILY = family.Family(
    name="transformer",
    architecture_type=vit.Architecture,
    untrained=vit.ARCHITECTURES,
    signatures={
        _TIMM_SIGNATURE: ("config.json",),
        _TRANSFORMERS_SIGNATURE: ("config.json", "preprocessor_config.json"),
    },
    take=_take,
    to_tensors=_to_tensors,
    to_json=vit.Architecture._asdict,
    from_json=lambda fields: vit.Architecture(**fields),
    module=vit.Transformer,
    cells=vit.patches,
    has_class_token=True,
    has_batch_statistics=False,
    normalization_layers=("norm",),
    low_rank_layers=vit.LINEAR_LAYERS,
    heat_map_stages=_heat_map_stages,
    is_rectified=False,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=1,  # One image keeps a CPU busy, and padding would waste seconds.
    in_place=vit.in_place,
)
