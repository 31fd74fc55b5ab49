"""The latest checkpoint of a run: a tree of arrays and a JSON record, saved together."""

import contextlib
import logging
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath
from etils.epath import backend

from drjax import errors
from drjax.records import Tree
from drjax.runtime import console, files, hosts, mesh, run_folder, run_mirror

FORMAT_VERSION = 1


def shapes(arrays: Tree) -> Tree:
    """Returns the shapes and shardings of arrays, which is all that restoring needs of them."""
    return jax.tree.map(ocp.utils.to_shape_dtype_struct, arrays)


def remove(workdir: Path) -> None:
    """Deletes the checkpoint of a stage whose result has been written."""
    run_mirror.publish()
    place = epath.Path(_place(workdir))
    if hosts.is_first() and place.exists():
        place.rmtree()


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """orbax logs each failure with a traceback, from several threads, and then raises it again."""
    logs = [logging.getLogger(name) for name in ("absl", "asyncio")]
    levels, usual_hook = [log.level for log in logs], threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        frames = traceback.extract_tb(failure.exc_traceback)
        if not any("orbax" in frame.filename for frame in frames):
            usual_hook(failure)

    threading.excepthook = hook
    for log in logs:
        log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        threading.excepthook = usual_hook
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)


class Checkpoints:
    """Each host writes its own shards, in the background, to a folder or a bucket.

    Two are kept while a run trains, in case the later one is damaged.
    """

    def __init__(self, workdir: Path) -> None:
        self._place = _place(workdir)
        is_common = jax.process_count() == 1 or files.is_bucket(self._place)
        self._is_shared = is_common or hosts.share(Path(self._place))
        options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
        if not self._is_shared:
            console.say("The hosts share no folder, so the first gathers each checkpoint.")
            self._place = str((workdir / run_folder.CHECKPOINTS).absolute())
            host = jax.process_index()
            Path(self._place).mkdir(parents=True, exist_ok=True)
            options.create = False
            options.multiprocessing_options = ocp.options.MultiprocessingOptions(
                primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
            )
        with self._explained("open"):
            if files.is_bucket(self._place):
                # Other threads and hosts write there, so orbax's client must not keep a listing.
                backend.fsspec_backend.fs(self._place).dircache.use_listings_cache = False
                backend.fsspec_backend.fs(self._place).invalidate_cache()
            self._manager = ocp.CheckpointManager(self._place, options=options)

    def save(self, step: int, arrays: Tree, record: dict[str, Any]) -> None:
        if not self._is_shared:
            arrays = mesh.get(arrays)
            if not hosts.is_first():
                return
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(arrays),
            record=ocp.args.JsonSave({"format_version": FORMAT_VERSION, **record}),
        )
        with self._explained("write"):
            self._manager.save(step, args=items)
        run_mirror.publish()  # For the curves

    def has_any(self) -> bool:
        return self._manager.latest_step() is not None

    def restore(self, like: Tree) -> tuple[Tree, dict[str, Any]]:
        """Returns the latest checkpoint, sharded as `like` is, whatever devices saved it."""
        *earlier, latest = sorted(self._manager.all_steps())
        try:
            return self._restore(latest, like)
        except errors.DrjaxError as error:
            # Hosts could disagree on which one can be read.
            if not earlier or not error.__cause__ or jax.process_count() > 1:
                raise
        restored = self._restore(earlier[-1], like)
        console.say(f"Warning: {self._place}/{latest} is damaged; using the checkpoint before it.")
        self._manager.delete(latest)
        return restored

    def keep_latest(self) -> None:
        with self._explained("write"):
            self._manager.wait_until_finished()
            for step in sorted(self._manager.all_steps())[:-1]:
                self._manager.delete(step)

    def close(self) -> None:
        with self._explained("write"):
            self._manager.close()

    def _restore(self, step: int, like: Tree) -> tuple[Tree, dict[str, Any]]:
        def item(name: str, how: Any) -> Any:
            with self._explained("read", f"/{step}"):
                return self._manager.restore(step, args=ocp.args.Composite(**{name: how}))[name]

        record = item("record", ocp.args.JsonRestore())
        files.check_version(self._place, record.pop("format_version"), FORMAT_VERSION)
        return item("arrays", ocp.args.StandardRestore(like)), record

    @contextlib.contextmanager
    def _explained(self, verb: str, step: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Those of orbax, TensorStore and gcsfs share no base.
            cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
            remedy = (
                "restore it, or delete it to train from the start"
                if verb == "read"
                else "check the space and the access; the same command then resumes"
            )
            message = f"cannot {verb} the checkpoint in {self._place}{step} ({cause}); {remedy}"
            raise errors.DrjaxError(message) from error


def _place(workdir: Path) -> str:
    place = run_mirror.original(workdir / run_folder.CHECKPOINTS)
    # orbax fails late on a relative path.
    return place if files.is_bucket(place) else str(Path(place).absolute())
