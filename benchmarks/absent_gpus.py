"""GPUs that are not there, for which XLA's own compiler still compiles.

It needs JAX's CUDA plug-in, which the `cuda` extra installs, and neither a card nor a driver.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import jax
from jax.experimental import topologies

from drjax.runtime import mesh, platforms

_JAX_SHARE = 0.75  # Of a card's memory, which JAX takes unless it is told otherwise


class Card(NamedTuple):
    """The limits of a card, as NVIDIA publishes them. Sizes are in bytes."""

    capability: tuple[int, int]
    memory: int
    bandwidth: int
    l2_cache: int
    num_cores: int
    fpus_per_core: int
    threads_per_core: int
    shared_per_core: int
    shared_per_block: int
    clock_ghz: float

    @property
    def usable_memory(self) -> int:
        return int(_JAX_SHARE * self.memory)


class Machine(NamedTuple):
    card: Card
    num_cards: int


H100 = Card((9, 0), 84_942_979_072, 3352 * 10**9, 50 << 20, 132, 128, 2048, 233472, 232448, 1.98)
T4 = Card((7, 5), 15_828_320_256, 320 * 10**9, 4 << 20, 40, 64, 1024, 65536, 65536, 1.59)
MACHINES = {"h100": Machine(H100, 1), "8xh100": Machine(H100, 8), "t4": Machine(T4, 1)}


@contextlib.contextmanager
def assume(machine: Machine) -> Iterator[None]:
    """Inside, drjax chooses its kernels, precision, batches and layout as it would there."""
    jax.devices()  # This loads the plug-in.
    card = machine.card
    topology = topologies.get_topology_desc(
        "absent", "cuda", target_config=_target_config(card), topology=f"1x1x{machine.num_cards}"
    )
    with (
        mesh.assume(topology.devices),
        platforms.assume(platforms.of_nvidia(card.capability[0])),
        mock.patch.object(mesh, "memory", return_value=card.usable_memory),
    ):
        yield


def _target_config(card: Card) -> str:
    """Returns XLA's `GpuTargetConfigProto`, as text."""
    major, minor = card.capability
    extension = "ACCELERATED_FEATURES" if major >= 9 else "NONE"
    return f"""
        platform_name: "CUDA"
        device_description_str: "sm_{major}{minor}"
        runtime_version {{ major: 13 }}
        dnn_version_info {{ major: 9 minor: 12 }}
        gpu_device_info {{
          cuda_compute_capability {{ major: {major} minor: {minor} feature_extension: {extension} }}
          device_memory_size: {card.memory}
          memory_bandwidth: {card.bandwidth}
          l2_cache_size: {card.l2_cache}
          core_count: {card.num_cores}
          fpus_per_core: {card.fpus_per_core}
          clock_rate_ghz: {card.clock_ghz}
          threads_per_core_limit: {card.threads_per_core}
          threads_per_block_limit: 1024
          threads_per_warp: 32
          shared_memory_per_core: {card.shared_per_core}
          shared_memory_per_block_optin: {card.shared_per_block}
          shared_memory_per_block: 49152
          registers_per_core_limit: 65536
          registers_per_block_limit: 65536
          block_dim_limit_x: 2147483647
          block_dim_limit_y: 65535
          block_dim_limit_z: 65535
        }}
    """
