"""The processes of one run. All run the same program, and take each step here together."""

import hashlib
import re
import uuid
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from drjax import errors

_PATIENCE_SECONDS = 60  # For a host that has died or failed alone


def join(hosts: str) -> None:
    """`auto` asks the TPU pod or Slurm; `ADDRESS:PORT,COUNT,INDEX` contacts that address alone."""
    given: dict[str, Any] = {}
    if hosts != "auto":
        match = re.fullmatch(r"(([^,\s]+):\d+), *(\d+), *(\d+)", hosts)
        if not match or int(match[4]) >= int(match[3]):
            raise errors.DrjaxError(
                f"--hosts is {hosts!r}; use auto, or ADDRESS:PORT,COUNT,INDEX with the first "
                "host's address and an INDEX from 0, as in 10.0.0.2:8476,4,0"
            )
        address, machine, count, index = match.groups()
        is_loopback = machine in ("127.0.0.1", "localhost")
        given = {
            "coordinator_address": address,
            "coordinator_bind_address": address if is_loopback else None,
            "num_processes": int(count),
            "process_id": int(index),
            "cluster_detection_method": "deactivate",
        }
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            heartbeat_timeout_seconds=_PATIENCE_SECONDS,
            shutdown_timeout_seconds=_PATIENCE_SECONDS,
            **given,
        )
    except (RuntimeError, ValueError) as error:
        raise errors.DrjaxError(
            f"cannot join the hosts ({error}); --hosts=auto needs a TPU pod or a Slurm job"
        ) from error


def suit_compilation_cache() -> None:
    """Sets how GPUs use JAX's cache of compiled programs, before anything is compiled."""
    if jax.default_backend() != "gpu":
        return
    # cuDNN's attention on several GPUs would put an address in the key, so that it never recurs.
    jax.config.update("jax_remove_custom_partitioning_ptr_from_cache_key", True)
    if jax.process_count() > 1:
        # Hosts share out their autotuning, and only the first writes the cache. One that finds a
        # program there skips its share, for which the others would wait a day.
        jax.config.update("jax_enable_compilation_cache", False)


def is_first() -> bool:
    """Returns whether this is the host that writes the run's folder."""
    return jax.process_index() == 0


def gather(array: np.ndarray) -> np.ndarray:
    """Returns every host's array, stacked."""
    return multihost_utils.process_allgather(array)


def wait() -> None:
    gather(np.zeros(()))


def share(folder: Path) -> bool:
    """Returns whether every host finds a new file that the first one puts into the folder."""
    token = gather(np.frombuffer(uuid.uuid4().bytes, np.uint8))[0]
    probe = folder / f".probe-{token.tobytes().hex()}"
    if is_first():
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
    wait()
    is_shared = bool(gather(np.array(probe.exists())).all())
    if is_first():
        probe.unlink()
    return is_shared


def require_same(value: object, message: str) -> None:
    """Hosts that disagree would wait for each other for ever, or learn from a muddle."""
    if jax.process_count() > 1:
        digests = gather(np.frombuffer(hashlib.sha256(ascii(value).encode()).digest(), np.uint8))
        errors.require((digests == digests[0]).all(), message)
