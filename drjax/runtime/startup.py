"""Process-wide settings, made once, before anything is compiled."""

import functools

import jax

from drjax.runtime import files, hosts, platforms


@functools.cache
def start() -> None:
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(files.cache_folder() / "xla"))
    platforms.require_devices()
    hosts.suit_compilation_cache()
