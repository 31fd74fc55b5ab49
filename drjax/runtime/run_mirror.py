"""The local folder that stands in for a run's own, on a further host or for a bucket.

Every host does the whole of a run's program, and so writes its files. Only the first host's
count: the others work in a temporary folder that starts as the run's own did. Checkpoints are
the exception: all hosts write their parts straight to the `original` place.
"""

import contextlib
import contextvars
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.runtime import buckets, files, hosts

_upload = contextvars.ContextVar[Callable[[], None] | None]("upload", default=None)
_stand_in = contextvars.ContextVar[tuple[Path, str] | None]("stand_in", default=None)


@contextlib.contextmanager
def of(place: files.PathLike, is_sweep: bool = False) -> Iterator[Path]:
    """Yields the folder in which this host does the run that is kept at `place`.

    A sweep is too large to copy whole, so it fills its folder itself.
    """
    with contextlib.ExitStack() as stack:
        if hosts.is_first() and not files.is_bucket(place):
            folder = files.local(place)
        else:
            files.cache_folder().mkdir(parents=True, exist_ok=True)
            temporary = tempfile.TemporaryDirectory(prefix="run-", dir=files.cache_folder())
            folder = Path(stack.enter_context(temporary)).resolve()
            kept_at = str(place).rstrip("/") if files.is_bucket(place) else str(files.local(place))
            stack.callback(_stand_in.reset, _stand_in.set((folder, kept_at)))
            if not is_sweep:
                _fill(folder, place, stack)
        if not hosts.is_first():
            stack.enter_context(
                contextlib.redirect_stdout(stack.enter_context(Path(os.devnull).open("w")))
            )
        hosts.require_same(
            files.below(folder),
            f"the hosts find different files in {place}; use a shared folder or a gs:// path",
        )
        try:
            yield folder
        except errors.DrjaxError as error:
            raise errors.DrjaxError(str(error).replace(str(folder), str(place))) from error
        except errors.Stopped as stopped:
            if stopped.is_agreed:  # A host that left first would take the others down mid-save.
                stack.close()
                hosts.wait()
            raise
    hosts.wait()


def original(path: Path) -> str:
    """Returns the folder or `gs://` path for which a path in this host's folder stands."""
    return as_stored(str(path))


def as_stored(value: Any) -> Any:
    """Returns a config's value as it is on every machine, if it is a path in this host's folder."""
    stand_in = _stand_in.get()
    if stand_in and isinstance(value, str) and Path(value).is_relative_to(stand_in[0]):
        folder, kept_at = stand_in
        return "/".join([kept_at, *Path(value).relative_to(folder).parts])
    return value


@contextlib.contextmanager
def in_bucket(folder: Path) -> Iterator[None]:
    """Downloads the run for which an empty folder stands, and uploads what is written there."""
    copy = buckets.RunCopy(original(folder), folder)
    if not hosts.is_first():
        yield
        return
    token = _upload.set(copy.upload)
    try:
        yield
    finally:
        _upload.reset(token)
        copy.upload()


def publish() -> None:
    """Brings a run's bucket, if it has one, up to date with the files so far."""
    if upload := _upload.get():
        upload()


def _fill(folder: Path, place: files.PathLike, stack: contextlib.ExitStack) -> None:
    if files.is_bucket(place):
        stack.enter_context(in_bucket(folder))
    elif (run := files.local(place).absolute()).is_dir():
        # A file is only ever replaced, never changed, so no write passes through a link.
        hidden = shutil.ignore_patterns(".*")
        shutil.copytree(run, folder, ignore=hidden, copy_function=os.symlink, dirs_exist_ok=True)
