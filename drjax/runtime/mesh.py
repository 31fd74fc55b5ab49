"""The devices: one mesh axis, over which batches are split and weights copied or sharded."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_MIN_SHARDED_SIZE = 2**12  # A smaller array costs more to gather than to copy.
_assumed = jax.make_user_context(None)


def assume(devices: Sequence[jax.Device]) -> AbstractContextManager[None]:
    """What is traced inside this context is laid out for `devices`, which need not exist."""
    return _assumed(tuple(devices))


def _mesh(local: bool = False) -> Mesh:
    devices = _assumed.value or (jax.local_devices() if local else jax.devices())
    # `jax.make_mesh` defaults to explicit axes, which reject batch-wide similarity matrices.
    return Mesh(np.array(devices), ("batch",), axis_types=(jax.sharding.AxisType.Auto,))


def split(local: bool = False) -> NamedSharding:
    """Returns the sharding that splits the first axis, over all hosts' devices or this one's."""
    return NamedSharding(_mesh(local), PartitionSpec("batch"))


def replicated(local: bool = False) -> NamedSharding:
    return NamedSharding(_mesh(local), PartitionSpec())


def gathered(weight: jax.Array) -> jax.Array:
    """Puts a weight that may be sharded whole on every device, inside a compiled function."""
    if _mesh().size == 1:
        return weight
    # Without the barrier, XLA gathers a float32 weight before its cast, at twice the size.
    return jax.lax.with_sharding_constraint(jax.lax.optimization_barrier(weight), replicated())


def pinned(activation: jax.Array) -> jax.Array:
    """Inside a compiled function, keeps an activation split by its batch."""
    if _mesh().size == 1:
        return activation
    return jax.lax.with_sharding_constraint(activation, split())


def put(tree: Any, sharding: Any) -> Any:
    """Does what `jax.device_put` does, without comparing the hosts' values across the network."""

    def one(x: Any, wanted: NamedSharding) -> jax.Array:
        if wanted.is_fully_addressable or not getattr(x, "is_fully_addressable", True):
            return jax.device_put(x, wanted)
        return jax.make_array_from_callback(np.shape(x), wanted, np.asarray(x).__getitem__)

    return jax.tree.map(one, tree, jax.tree.broadcast(sharding, tree))


def read_split(count: int, read: Callable[[np.ndarray], Any], local: bool = False) -> Any:
    """Returns a split batch, of which this host reads its devices' places through `read`."""
    sharding, places = split(local), np.arange(count)
    parts = sharding.addressable_devices_indices_map((count,))
    local_parts = [jax.device_put(read(places[part]), device) for device, part in parts.items()]

    def join(*shards: jax.Array) -> jax.Array:
        shape = count, *shards[0].shape[1:]
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)

    return jax.tree.map(join, *local_parts)


def get(tree: Any) -> Any:
    """Returns whole NumPy arrays. All hosts must call it together."""

    def one(x: Any) -> np.ndarray:
        if isinstance(x, jax.Array) and not (x.is_fully_addressable or x.is_fully_replicated):
            return multihost_utils.process_allgather(x, tiled=True)
        return np.asarray(x)

    return jax.tree.map(one, tree)


def sharded(shape: tuple[int, ...]) -> NamedSharding:
    """Returns the sharding that splits a weight along its longest axis that the devices divide."""
    axes = [axis for axis, side in enumerate(shape) if side % _mesh().size == 0]
    if not axes or np.prod(shape) < _MIN_SHARDED_SIZE:
        return replicated()
    longest = max(axes, key=shape.__getitem__)
    return NamedSharding(_mesh(), PartitionSpec(*[None] * longest, "batch"))


def round_up(batch_size: int) -> int:
    """Returns the smallest batch of at least this size that the devices divide."""
    return batch_size + -batch_size % _mesh().size


def memory() -> int:
    """Returns the bytes that each device has. The CPU reports none."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)


def describe() -> str:
    where = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}{where}, JAX {jax.__version__}"
