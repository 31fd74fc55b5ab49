"""What the devices are good at. Kernels, augmentation and precision all follow from this."""

import functools
import os
from contextlib import AbstractContextManager
from typing import NamedTuple

import jax

from drjax import errors
from drjax.runtime import files, hosts


class Platform(NamedTuple):
    kernels: str  # `cpu`, `cuda`, `onnx` or `stock`, for `drjax.models.kernels`
    has_fast_lookups: bool  # Whether it can gather and scatter pixel by pixel
    precision: str  # The fastest for activations
    int8: bool = False  # Whether a transformer is quantized to int8, as only ONNX can do


CPU = Platform("cpu", True, "float32")
TPU = Platform("stock", False, "bfloat16")
CUDA = Platform("cuda", True, "bfloat16")  # From compute capability 8.0
STOCK = Platform("stock", True, "float32")
ONNX = Platform("onnx", True, "float32")  # For export
ONNX_INT8 = ONNX._replace(int8=True)
_IMITABLE = {"cpu": CPU, "tpu": TPU}
# Unlike a variable, this is part of the key under which `jax.jit` keeps what it has traced.
_assumed = jax.make_user_context(None)


def current() -> Platform:
    """Returns the assumed platform, or else the one in `DRJAX_IMITATE`, or else the devices'."""
    if _assumed.value:
        return _assumed.value
    name = os.environ.get("DRJAX_IMITATE")
    if not name:
        return of(jax.local_devices()[0])
    if name not in _IMITABLE:
        raise errors.unknown("DRJAX_IMITATE", name, _IMITABLE)
    return _IMITABLE[name]


def assume(platform: Platform) -> AbstractContextManager[None]:
    """What is traced inside this context is traced for `platform`."""
    return _assumed(platform)


def of(device: jax.Device) -> Platform:
    if device.platform == "cpu":
        return CPU
    if device.platform == "tpu":
        return TPU
    if "cuda" not in device.client.platform_version:
        return STOCK._replace(precision="bfloat16")
    return of_nvidia(int(device.compute_capability.split(".")[0]))


def of_nvidia(generation: int) -> Platform:
    """`generation` is the first number of the card's compute capability."""
    if generation >= 8:
        return CUDA
    # The V100 and the T4 have matrix units for float16 alone, and older cards have none.
    return STOCK._replace(precision="float16") if generation == 7 else STOCK


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def precision(setting: str) -> str:
    """Returns the type of activations, for a setting that may be `auto`."""
    return current().precision if setting == "auto" else setting


def require_devices() -> None:
    """Starts JAX's backend, which fails with a long traceback if its devices are absent."""
    try:
        jax.devices()
    except (AssertionError, RuntimeError) as error:  # It asserts if it finds no NVIDIA card.
        wanted = jax.config.values["jax_platforms"]
        cause = str(error).partition("\n")[0] or "none was found"
        raise errors.DrjaxError(
            f"JAX cannot use the devices{f' of JAX_PLATFORMS={wanted}' if wanted else ''} "
            f"({cause}); install drjax with the extra cuda, cuda12 or tpu on a machine that has "
            "them, or set JAX_PLATFORMS=cpu"
        ) from error
    current()


@functools.cache
def start() -> None:
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(files.cache_folder() / "xla"))
    require_devices()
    hosts.suit_compilation_cache()
