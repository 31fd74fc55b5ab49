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

from drjax import errors
from drjax.runtime import buckets, files, hosts

_upload = contextvars.ContextVar[Callable[[], None] | None]("upload", default=None)
_stand_in = contextvars.ContextVar[tuple[Path, str] | None]("stand_in", default=None)


@contextlib.contextmanager
def of(place: files.PathLike) -> Iterator[Path]:
    """Yields the folder in which this host does the run that is kept at `place`."""
    with contextlib.ExitStack() as stack:
        if hosts.is_first() and not files.is_bucket(place):
            folder = files.local(place)
        else:
            files.cache_folder().mkdir(parents=True, exist_ok=True)
            temporary = tempfile.TemporaryDirectory(prefix="run-", dir=files.cache_folder())
            folder = Path(stack.enter_context(temporary))
            _fill(folder, place, stack)
            kept_at = str(place).rstrip("/") if files.is_bucket(place) else str(files.local(place))
            stack.callback(_stand_in.reset, _stand_in.set((folder, kept_at)))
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
    if stand_in := _stand_in.get():
        folder, kept_at = stand_in
        return f"{kept_at}/{path.relative_to(folder).as_posix()}"
    return str(path)


def publish() -> None:
    """Brings a run's bucket, if it has one, up to date with the files so far."""
    if upload := _upload.get():
        upload()


def _fill(folder: Path, place: files.PathLike, stack: contextlib.ExitStack) -> None:
    if files.is_bucket(place):
        copy = buckets.RunCopy(str(place), folder)
        if hosts.is_first():
            stack.callback(_upload.reset, _upload.set(copy.upload))
            stack.callback(copy.upload)
    elif (run := files.local(place).absolute()).is_dir():
        # A file is only ever replaced, never changed, so no write passes through a link.
        hidden = shutil.ignore_patterns(".*")
        shutil.copytree(run, folder, ignore=hidden, copy_function=os.symlink, dirs_exist_ok=True)
