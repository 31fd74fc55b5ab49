"""The families of backbones. A new one is a module with a `FAMILY`, which is listed here."""

from drjax import errors
from drjax.models.families import (
    convnexts,
    efficientnets,
    family,
    own_networks,
    resnets,
    transformers,
)

ALL = (
    resnets.FAMILY,
    transformers.FAMILY,
    convnexts.FAMILY,
    efficientnets.FAMILY,
    own_networks.FAMILY,
)
# Those that drjax lacks, each with a pattern that is found in one of its tensors' names
LACKING = {
    "a Swin transformer": r"layers[._]0\.blocks\.0\.att|features\.1\.0\.attn\.",
    "a BEiT": r"relative_position_bias",
    "an EfficientNetV2": r"\.conv_exp\.",
    "a DenseNet": r"denseblock1\.",
    "an Inception network": r"[Mm]ixed_5b\.",
    "a RegNet": r"s1\.b1\.conv1\.",
    "a ConvNeXt in torchvision's layout": r"features\.1\.0\.layer_scale",
    "a MobileNet": r"features\.1\.(block|conv)\.",
    "a VGG": r"features\.0\.weight",
}


def of(architecture: family.Architecture) -> family.Family:
    return next(member for member in ALL if isinstance(architecture, member.architecture_type))


def by_name(name: str) -> family.Family:
    for candidate in ALL:
        if candidate.name == name:
            return candidate
    raise errors.unknown("family of backbones", name, [member.name for member in ALL])
