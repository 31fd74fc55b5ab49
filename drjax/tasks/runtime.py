"""Process-wide settings, made once, before anything is compiled."""

import functools
import warnings

import jax

from drjax import files, platforms


@functools.cache
def start(needs_devices: bool = True) -> None:
    # drjax has its own pixel limit, and a file's status says all that a decoder would warn of.
    warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\b")
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(files.cache_folder() / "xla"))
    if needs_devices:
        platforms.require_devices()
