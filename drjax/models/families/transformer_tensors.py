"""A file's vision transformer under timm's names, whichever library wrote it."""

import numpy as np

from drjax import errors
from drjax.models.families import family

REMEDY = "use a whole ViT, DeiT, DINOv2, DINOv3 or SigLIP"
PATCH_KERNEL = "patch_embed.proj.weight"
# From the names of transformers and of Meta's files to those of timm, in order
_RENAMED = {
    r"^embeddings\.patch_embeddings?(\.projection)?": "patch_embed.proj",
    r"^embeddings\.position_embedding(s|\.weight)$": "pos_embed",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.distillation_token": "dist_token",
    r"^(embeddings\.)?register_tokens": "reg_token",
    r"^(post_)?layernorm\.": "norm.",
    r"^(encoder\.|model\.)?layers?\.": "blocks.",
    r"^blocks\.\d+\.(\d+)\.": r"blocks.\1.",  # DINOv2's training, and so RETFound's, has groups.
    r"\.attention\.output\.dense": ".attn.proj",
    r"\.(attention\.attention|attention|self_attn)\.": ".attn.",
    r"\.q_proj": ".query",
    r"\.k_proj": ".key",
    r"\.v_proj": ".value",
    r"\.(o|out)_proj": ".proj",
    r"\.intermediate\.dense": ".mlp.fc1",
    r"\.output\.dense": ".mlp.fc2",
    r"\.mlp\.(up_proj|weights_in|w12|fc1_x)": ".mlp.fc1",
    r"\.mlp\.(down_proj|weights_out|w3)": ".mlp.fc2",
    r"\.mlp\.gate_proj": ".mlp.fc1_g",
    r"\.(layernorm_before|layer_norm1)": ".norm1",
    r"\.(layernorm_after|layer_norm2)": ".norm2",
    r"\.layer_scale(\d)\.lambda1": r".ls\1.gamma",
}
# timm builds DINOv3 from EVA's parts. In any other file, these names show a network that has
# rotary positions of another kind, which no tensor describes.
_RENAMED_IN_DINOV3 = {
    r"\.gamma_(\d)": r".ls\1.gamma",
    r"\.q_bias": ".query.bias",
    r"\.v_bias": ".value.bias",
}


class Tensors:
    """What is read leaves the file's own dictionary."""

    def __init__(self, tensors: family.Tensors, prefix: str, name: str) -> None:
        self._tensors, self.name = tensors, name
        own = [key for key in tensors if key.startswith(prefix)]
        self.keys = {family.renamed(key.removeprefix(prefix), _RENAMED): key for key in own}
        self.is_dinov3 = (
            "pos_embed" not in self.keys and {"cls_token", "reg_token"} <= self.keys.keys()
        )
        if self.is_dinov3:
            self.keys = {family.renamed(k, _RENAMED_IN_DINOV3): v for k, v in self.keys.items()}

    def shape(self, key: str) -> tuple[int, ...]:
        errors.require(key in self.keys, f"{self.name} lacks the tensor {key}; {REMEDY}")
        return self._tensors[self.keys[key]].shape

    def pop(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        """Joins the tensors that a file keeps apart, and drjax as one."""
        parts = [key]
        if ".qkv." in key and key not in self.keys:
            parts = [key.replace("qkv", part) for part in ("query", "key", "value")]
        elif ".fc1." in key and key.replace("fc1", "fc1_g") in self.keys:
            parts = [key.replace("fc1", "fc1_g"), key]
        each = shape[0] // len(parts), *shape[1:]
        return np.concatenate([self._pop_one(part, each) for part in parts])

    def _pop_one(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        may_lack = self.is_dinov3 and key.endswith(("query.bias", "key.bias", "value.bias"))
        if may_lack and key not in self.keys:
            return np.zeros(shape, np.float32)
        errors.require(
            self.shape(key) == shape, f"{key} in {self.name} has the wrong shape; {REMEDY}"
        )
        return self._tensors.pop(self.keys.pop(key)).astype(np.float32)
