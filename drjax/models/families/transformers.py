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
from drjax.models.families.transformer_tensors import PATCH_KERNEL, REMEDY, Tensors
from drjax.records import Tree
from drjax.runtime import tensor_files

# The end of one name in every file of transformers: for ViT and DINOv2, DINOv3, and SigLIP
_TRANSFORMERS_SIGNATURES = (
    "embeddings.patch_embeddings.projection.weight",
    "embeddings.patch_embeddings.weight",
    "embeddings.patch_embedding.weight",
)
# What the tensors' shapes do not say, under the names that `config.json` has for it
_STORED_SETTINGS = {
    "num_attention_heads": "num_heads",
    "layer_norm_eps": "epsilon",
    "interpolate_antialias": "antialias",
    "rope_theta": "rotary_base",
}
_HEAD_WIDTH = 64
_USUAL_WIDTHS = 192, 384, 768, 1024  # Whose heads have that width
# timm's files do not give the number of heads. The key is (width, hidden width, whether gated).
_OTHER_HEADS = {
    (1152, 4304, False): 16,  # SigLIP So400m
    (1536, 6144, False): 16,  # SigLIP 2 giant
    (1536, 4096, True): 24,  # DINOv2-g
    (1280, 5120, True): 20,  # DINOv3-H+
    (4096, 8192, True): 32,  # DINOv3-7B
}
_ACTIVATIONS = {"gelu": "gelu", "gelu_pytorch_tanh": "gelu_tanh", "silu": "silu"}  # By `hidden_act`
_TANH_IN_TIMM = r"(patch32|giantopt_patch16|so400m_patch16)_siglip|large_patch16_siglip.*512"
_TOKENS = "cls_token", "dist_token", "reg_token"
_MODULES = {"qkv": "attn.qkv", "proj": "attn.proj", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}


def _take(source: family.File) -> tuple[vit.Architecture, Tree]:
    name, tensors, prefix, settings, depth = source
    is_timm = prefix + PATCH_KERNEL in tensors
    settings = {**settings, **settings.get("vision_config", {})}
    if str(settings.get("model_type")).startswith("siglip"):  # Its config.json omits its defaults.
        settings = {
            "hidden_act": "gelu_pytorch_tanh",
            "image_mean": 0.5,
            "image_std": 0.5,
        } | settings
    file = Tensors(tensors, prefix, name)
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
    for index, block in enumerate(vit.block_names(kept.depth)):
        for path in (path for path in last if path[0] != "norm" or index == kept.depth - 1):
            key = re.sub(r"^norm", final, _timm_name(index, path))
            variables[block, *path] = file.pop(key, last[path].shape[::-1]).T
    for key, name_in_file in file.keys.items():
        number = re.match(r"blocks\.(\d+)\.", key)
        if number and int(number[1]) >= kept.depth:
            del tensors[name_in_file]
        elif number or key.startswith(("norm_pre.", "pre_layrnorm.", "patch_embed.", "rope")):
            raise errors.DrjaxError(f"{name} has the unknown tensor {name_in_file}; {REMEDY}")
    return kept, {"params": traverse_util.unflatten_dict(variables)}


def _to_tensors(variables: Tree, architecture: vit.Architecture) -> family.Tensors:
    """Returns the tensors as timm stores them, with positions for the patches alone."""
    params = variables["params"]
    embedding, size = params["embedding"], architecture.patch_size
    kernel = np.reshape(embedding["projection"]["kernel"], (size, size, 3, -1))
    tensors = {
        PATCH_KERNEL: kernel.transpose(3, 2, 0, 1),
        "patch_embed.proj.bias": embedding["projection"]["bias"],
    }
    if architecture.grid_size:
        tensors["pos_embed"] = np.reshape(embedding["positions"], (1, -1, architecture.width))
    if architecture.num_tokens:
        tensors["cls_token"] = embedding["tokens"][None, :1]
    if architecture.num_tokens > 1:
        tensors["reg_token"] = embedding["tokens"][None, 1:]
    for index, block in enumerate(vit.block_names(architecture.depth)):
        for path, tensor in traverse_util.flatten_dict(params[block]).items():
            tensors[_timm_name(index, path)] = np.transpose(tensor)
    for key, field in _STORED_SETTINGS.items():
        tensors[f"{tensor_files.RECORD}.{key}"] = np.array([getattr(architecture, field)])
    activation = list(vit.ACTIVATIONS).index(architecture.activation)
    return tensors | {f"{tensor_files.RECORD}.activation": np.array([activation])}


def _timm_name(index: int, path: tuple[str, ...]) -> str:
    if len(path) == 1:
        return f"blocks.{index}.ls{path[0][-1]}.gamma"
    module, leaf = path
    place = module if module == "norm" else f"blocks.{index}.{_MODULES.get(module, module)}"
    return f"{place}.{'bias' if leaf == 'bias' else 'weight'}"


def _architecture(file: Tensors, settings: Mapping[str, Any], is_timm: bool) -> vit.Architecture:
    width, *_, patch_size = file.shape(PATCH_KERNEL)
    hidden_width = file.shape("blocks.0.mlp.fc2.weight")[1]
    is_packed = file.shape("blocks.0.mlp.fc1.weight")[0] == 2 * hidden_width
    is_gated = is_packed or "blocks.0.mlp.fc1_g.weight" in file.keys
    num_heads = settings.get(
        "num_attention_heads", _OTHER_HEADS.get((width, hidden_width, is_gated))
    )
    errors.require(
        num_heads or width in _USUAL_WIDTHS,
        f"{file.name} has the unusual width {width}; put a config.json beside it that gives "
        "num_attention_heads",
    )
    has_scales, has_registers = "blocks.0.ls1.gamma" in file.keys, "reg_token" in file.keys
    num_tokens = sum(file.shape(key)[-2] for key in _TOKENS if key in file.keys)
    errors.require(
        "cls_token" in file.keys or not num_tokens, f"{file.name} has no class token; {REMEDY}"
    )
    if file.is_dinov3:
        epsilon, antialias = 1e-5, False
    elif not num_tokens:  # SigLIP
        epsilon, antialias = 1e-6, is_timm
    else:
        epsilon = 1e-6 if is_timm or has_scales else 1e-12
        # DINOv2 with registers was trained so. What drjax pretrained was not, unless it says so.
        antialias = has_scales and has_registers and "fingerprints" not in settings
    return vit.Architecture(
        width=width,
        depth=len({key.split(".")[1] for key in file.keys if key.startswith("blocks.")}),
        num_heads=int(num_heads or width // _HEAD_WIDTH),
        hidden_width=hidden_width,
        patch_size=patch_size,
        grid_size=0 if file.is_dinov3 else math.isqrt(file.shape("pos_embed")[-2]),
        num_tokens=num_tokens,
        has_scales=has_scales,
        epsilon=float(settings.get("layer_norm_eps", epsilon)),
        antialias=bool(settings.get("interpolate_antialias", antialias)),
        rotary_base=float(settings.get("rope_theta", 100)) if file.is_dinov3 else 0.0,
        activation=_activation(file.name, settings, is_packed, is_gated),
        is_gated=is_gated,
    )


def _activation(name: str, settings: Mapping[str, Any], is_packed: bool, is_gated: bool) -> str:
    if "activation" in settings:  # drjax wrote the file.
        return list(vit.ACTIVATIONS)[settings["activation"]]
    if is_packed:  # DINOv2-g, whose config.json says GELU all the same
        return "silu"
    if re.search(_TANH_IN_TIMM, str(settings.get("architecture"))):
        return "gelu_tanh"
    stated = settings.get("hidden_act", "silu" if is_gated else "gelu")
    errors.require(stated in _ACTIVATIONS, f"{name} uses the activation {stated}; {REMEDY}")
    return _ACTIVATIONS[stated]


def _embedding(file: Tensors, architecture: vit.Architecture, settings: Mapping[str, Any]) -> Tree:
    width, grid = architecture.width, architecture.grid_size

    def rows(key: str) -> np.ndarray:
        return file.pop(key, (*file.shape(key)[:-1], width)).reshape(-1, width)

    listed = [rows(key) for key in _TOKENS if key in file.keys]
    tokens = np.concatenate([np.empty((0, width), np.float32), *listed])
    found: Tree = {("tokens",): tokens} if listed else {}
    if grid:
        leading, positions = np.split(rows("pos_embed"), [-(grid**2)])
        errors.require(
            len(leading) <= len(tokens), f"the positions in {file.name} are not square; {REMEDY}"
        )
        tokens[: len(leading)] += leading
        found["positions",] = positions.reshape(grid, grid, width)
    size = architecture.patch_size
    kernel = file.pop(PATCH_KERNEL, (architecture.width, 3, size, size))
    # The classifier normalizes as for ImageNet. The projection is linear, so it can make up the
    # difference to the weights' own normalization.
    mean, std = family.pixel_statistics(settings)
    shift = kernel.sum((2, 3)) @ ((imagenet.MEAN - mean) / std)
    kernel = kernel.transpose(2, 3, 1, 0) * (np.array(imagenet.STD) / std)[:, None]
    bias = file.pop("patch_embed.proj.bias", (architecture.width,)) + shift
    return found | {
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
        PATCH_KERNEL: ("config.json",),
        **dict.fromkeys(_TRANSFORMERS_SIGNATURES, ("config.json", "preprocessor_config.json")),
    },
    take=_take,
    to_tensors=_to_tensors,
    to_json=vit.Architecture._asdict,
    from_json=lambda fields: vit.Architecture(**fields),
    module=vit.Transformer,
    cells=vit.patches,
    has_class_token=lambda architecture: architecture.num_tokens > 0,
    has_batch_statistics=False,
    normalization_layers=("norm",),
    low_rank_layers=vit.LINEAR_LAYERS,
    heat_map_stages=_heat_map_stages,
    is_rectified=False,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=1,  # One image keeps a CPU busy, and padding would waste seconds.
    in_place=vit.in_place,
)
