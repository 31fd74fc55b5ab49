"""Which engine runs a model's folder, decided without importing JAX where that can be done."""

import importlib.util
import os

from drjax import errors

JAX, ONNX = "jax", "onnx"
_PLUGINS = "jax_plugins", "libtpu"  # Without one of these, JAX has only the CPU.


def engine(prefers_onnx: bool, precision: str) -> str:
    """`DRJAX_ENGINE`, if that is set. Accelerators keep JAX, and so does half precision."""
    wanted = os.environ.get("DRJAX_ENGINE")
    if wanted and wanted not in (JAX, ONNX):
        raise errors.unknown("DRJAX_ENGINE", wanted, [JAX, ONNX])
    is_half = precision not in ("float32", "auto")
    errors.require(
        wanted != ONNX or not is_half, f"only JAX grades in {precision}; unset DRJAX_ENGINE"
    )
    return wanted or (ONNX if prefers_onnx and not is_half and not _has_accelerator() else JAX)


def precision(setting: str) -> str:
    """Returns JAX's type of activations, for a setting that may be `auto`."""
    if setting != "auto":
        return setting
    from drjax.runtime import platforms, startup

    startup.start()
    return platforms.precision(setting)


def _has_accelerator() -> bool:
    named = os.environ.get("JAX_PLATFORMS")
    if named == "cpu" or not (named or any(map(importlib.util.find_spec, _PLUGINS))):
        return False
    from drjax.runtime import platforms, startup

    startup.start()
    return platforms.has_accelerator()
