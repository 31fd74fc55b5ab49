"""The user's own networks as a family. They come from code, and no file of weights holds one."""

from typing import Any, NoReturn

from drjax import errors
from drjax.models import own, stages
from drjax.models.families import family


def _needs_code(*_: Any) -> NoReturn:
    raise errors.DrjaxError("a network of your own cannot be stored or read without its code")


def _bytes_per_image(architecture: own.Architecture, image_size: int) -> int:
    return 4 * 4 * 64 * image_size**2  # A generous guess: four maps of 64 channels, at full size


FAMILY = family.Family(
    name="own",
    architecture_type=own.Architecture,
    untrained={},
    signatures={},
    take=_needs_code,
    to_tensors=_needs_code,
    to_json=lambda architecture: None,  # `graders/storage.py` records it.
    from_json=_needs_code,
    module=own.Backbone,
    has_batch_statistics=True,  # It may have them, or dropout, so its maps are never stored.
    normalization_layers=("BatchNorm", "LayerNorm", "GroupNorm", "RMSNorm", "bn", "norm"),
    heat_map_stages=lambda image_size, pooling: len(stages.ALL),
    is_rectified=False,
    bytes_per_image=_bytes_per_image,
    cpu_batch_size=16,
)
