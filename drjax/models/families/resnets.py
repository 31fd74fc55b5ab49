"""ResNets, with the tensors of timm, torchvision and transformers. An architecture is a name."""

from drjax import errors
from drjax.models import resnet
from drjax.models.families import convolutional, family
from drjax.records import Tree

_SIGNATURE = "layer1.0.conv1.weight"
_TRANSFORMERS_SIGNATURE = "embedder.embedder.convolution.weight"
_REMEDY = "use a whole ResNet-18 or ResNet-50"
# From the names of transformers, which count from 0, to those of timm, in order
_RENAMED = {
    r"^embedder\.embedder\.": "layer.0.",
    **{rf"^encoder\.stages\.{n}\.layers\.": f"layer{n + 1}." for n in range(4)},
    **{rf"layer\.{n}\.convolution": f"conv{n + 1}" for n in range(3)},
    **{rf"layer\.{n}\.normalization": f"bn{n + 1}" for n in range(3)},
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


def _take(file: family.File) -> tuple[str, Tree]:
    tensors, prefix = file.tensors, file.prefix
    if prefix + _TRANSFORMERS_SIGNATURE in tensors:
        _rename(file)
    architecture = "resnet50" if f"{prefix}layer1.0.conv3.weight" in tensors else "resnet18"
    if convolutional.shape(file, _SIGNATURE, _REMEDY)[0] == resnet.ARCHITECTURES["tiny"].width:
        architecture = "tiny"  # From the SimCLR demo
    variables = convolutional.take(file, resnet.ResNet(architecture), _layout(architecture))
    return architecture, variables


def _rename(file: family.File) -> None:
    errors.require(
        not file.settings.get("downsample_in_bottleneck")
        and file.settings.get("hidden_act", "relu") == "relu",
        f"{file.name} is no ResNet v1.5, as its config.json shows; {_REMEDY}",
    )
    convolutional.rename(file, _RENAMED)


def _layout(architecture: str) -> convolutional.Layout:
    return convolutional.Layout(
        title=architecture,
        remedy=_REMEDY,
        torch_name=lambda layers: ".".join(layers).replace("_", "."),
        own_names=r"(layer\d|conv1|bn1)\.",
    )


def _from_json(name: str) -> str:
    if name not in resnet.ARCHITECTURES:
        raise errors.unknown("architecture", name, resnet.ARCHITECTURES)
    return name


def _bytes_per_image(architecture: str, image_size: int) -> int:
    return 4 * 4 * 256 * (image_size // 4) ** 2  # Four maps of ResNet-50's first stage


FAMILY = family.Family(
    name="resnet",
    architecture_type=str,
    untrained={name: name for name in resnet.ARCHITECTURES},
    signatures={
        _SIGNATURE: (),
        _TRANSFORMERS_SIGNATURE: ("config.json", "preprocessor_config.json"),
    },
    take=_take,
    to_tensors=lambda variables, name: convolutional.to_tensors(variables, _layout(name)),
    to_json=str,
    from_json=_from_json,
    module=resnet.ResNet,
    size_multiple=4,
    has_batch_statistics=True,
    normalization_layers=("bn", "downsample_1"),
    heat_map_stages=convolutional.heat_map_stages,
    is_rectified=True,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=16,
)
