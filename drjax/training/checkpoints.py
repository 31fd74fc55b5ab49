"""The latest checkpoint of a run: a tree of arrays and a JSON record, saved together."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from drjax import files, hosts, mesh
from drjax.data import mirror
from drjax.records import Tree

FORMAT_VERSION = 1


def shapes(arrays: Tree) -> Tree:
    """The shapes and shardings of arrays, which is all that restoring needs of them."""
    return jax.tree.map(ocp.utils.to_shape_dtype_struct, arrays)


class Checkpoints:
    """Saves in the background. The last checkpoint goes only once the next one is whole.

    The first host writes all of it, so the hosts need no file system in common to save.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()  # orbax fails late on a relative path.
        self._folder.mkdir(parents=True, exist_ok=True)
        own = jax.process_index()
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            cleanup_tmp_directories=True,
            create=False,
            multiprocessing_options=ocp.options.MultiprocessingOptions(own, {own}, f"host{own}"),
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def save(self, step: int, arrays: Tree, record: dict[str, Any]) -> None:
        if jax.process_count() > 1:
            arrays = mesh.get(arrays)
        if not hosts.is_first():
            return
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(arrays),
            record=ocp.args.JsonSave({"format_version": FORMAT_VERSION, **record}),
        )
        self._manager.save(step, args=items)
        mirror.publish(self._manager.wait_until_finished)

    def has_any(self) -> bool:
        return self._manager.latest_step() is not None

    def restore(self, like: Tree) -> tuple[Tree, dict[str, Any]]:
        """The latest checkpoint, sharded as `like` is, whatever devices it was saved from."""
        step = self._manager.latest_step()
        record = self._restore(step, record=ocp.args.JsonRestore())
        files.check_version(self._folder, record.pop("format_version"), FORMAT_VERSION)
        return self._restore(step, arrays=ocp.args.StandardRestore(like)), record

    def close(self) -> None:
        self._manager.close()

    def _restore(self, step: int | None, **item: Any) -> Any:
        (name,) = item
        return self._manager.restore(step, args=ocp.args.Composite(**item))[name]
