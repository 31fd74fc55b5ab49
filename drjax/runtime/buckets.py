"""Moves data sets and runs to and from Cloud Storage, when the user names a `gs://` path."""

import contextlib
import json
import posixpath
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from drjax import errors
from drjax.runtime import console, files, run_folder

FORMAT_VERSION = 1
_CONTENTS = "drjax-files.json"


class RunCopy:
    """A run in a bucket, or `only` some of its files, downloaded into `folder`.

    A bucket cannot rename. So only the files that `_CONTENTS` lists count, and they are listed
    once they are there: an upload that is cut short leaves no half of a model. Checkpoints are
    no part of the copy, as orbax reads and writes them in the bucket.
    """

    def __init__(self, url: str, folder: Path, only: Collection[str] = ()) -> None:
        self._url, self._folder = url.rstrip("/"), folder
        with _connect(self._url) as (store, top):

            def listed() -> list[str]:
                contents = json.loads(store.cat_file(f"{top}/{_CONTENTS}"))
                files.check_version(url, contents["format_version"], FORMAT_VERSION)
                return contents["files"]

            self._exists = _has_begun(store, top, url, _CONTENTS, "run")
            names = listed() if self._exists else []
            names = [name for name in names if run_folder.CHECKPOINTS not in name.split("/")[:-1]]
            names = [name for name in names if name in only or not only]
            for name in console.progress(names, "Downloading", len(names), "file"):
                try:
                    _download(store, top, name, folder)
                except FileNotFoundError:
                    if name in listed():  # If not, the run's own machine has just removed it.
                        raise
        self._uploaded = self._stamps()

    def upload(self) -> None:
        old, new = self._uploaded, self._stamps()
        if new == old:
            return
        changed = sorted((name for name in new if new[name] != old.get(name)), key=new.__getitem__)
        with _connect(self._url) as (store, top):

            def list_only(names: Iterable[str]) -> None:
                contents = {"format_version": FORMAT_VERSION, "files": sorted(names)}
                store.pipe_file(f"{top}/{_CONTENTS}", json.dumps(contents).encode())

            def put(names: Iterable[str]) -> None:
                for name in names:
                    store.put_file(str(self._folder / name), f"{top}/{name}")

            if not self._exists:
                list_only([])
            put(name for name in changed if name not in old)
            list_only(new)
            put(name for name in changed if name in old)  # Last, as they may refer to new files
            self._exists, self._uploaded = True, new
            for name in old.keys() - new.keys():
                store.rm_file(f"{top}/{name}")

    def _stamps(self) -> dict[str, tuple[int, int]]:
        stats = {name: (self._folder / name).stat() for name in files.below(self._folder)}
        return {name: (stat.st_mtime_ns, stat.st_size) for name, stat in stats.items()}


class SweepCopy:
    """A sweep's own files in a bucket. Each of its runs is a `RunCopy` below it."""

    def __init__(self, url: str, folder: Path) -> None:
        self._url, self._folder = url.rstrip("/"), folder
        with _connect(self._url) as (store, top):
            if _has_begun(store, top, url, run_folder.CONFIG, "sweep"):
                kept = store.find(f"{top}/{run_folder.RESAMPLES}")
                for name in run_folder.CONFIG, *(posixpath.relpath(path, top) for path in kept):
                    _download(store, top, name, folder)
        self._uploaded = self._stamps()

    def upload(self) -> None:
        stamps = self._stamps()
        with _connect(self._url) as (store, top):
            for name, stamp in stamps.items():
                if stamp != self._uploaded.get(name):
                    store.put_file(str(self._folder / name), f"{top}/{name}")
        self._uploaded = stamps

    def _stamps(self) -> dict[str, int]:
        of_runs = f"{run_folder.RUNS}/", f"{run_folder.STAGES}/"
        names = (name for name in files.below(self._folder) if not name.startswith(of_runs))
        return {name: (self._folder / name).stat().st_mtime_ns for name in names}


def exists(url: str) -> bool:
    with _connect(url) as (store, path):
        return store.exists(path)


def upload(folder: Path, url: str, last: str) -> None:
    """A bucket cannot rename, so the file that makes the folder count goes `last`."""
    paths = sorted(folder.iterdir(), key=lambda path: path.name == last)
    with _connect(url) as (store, destination):
        for path in console.progress(paths, "Uploading", len(paths), "file"):
            store.put_file(str(path), f"{destination}/{path.name}")


def copy_folders(url: str, marker: str) -> Path | None:
    """Copies into the cache the folders below `url` that have a file named `marker`, if any."""
    with _connect(url) as (store, top):
        objects = store.find(top, detail=True)
        whole = {posixpath.dirname(path) for path in objects if path.endswith(f"/{marker}")}
        if not whole:
            return None
        paths = sorted(path for path in objects if posixpath.dirname(path) in whole)
        paths = [path for path in paths if not path.endswith("/")]  # Markers of folders
        # Any change in the bucket leads to a new copy, so a copy never mixes versions.
        facts = [url, *((path, store.ukey(path)) for path in paths)]
        key = files.digest_of(facts)[:16]
        copy = files.cache_folder() / "buckets" / key / posixpath.basename(top.rstrip("/"))
        copy.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(copy.parent / ".lock"):
            sizes = {posixpath.relpath(path, top): objects[path]["size"] for path in paths}
            missing = {name: size for name, size in sizes.items() if not (copy / name).exists()}
            remedy = "point DRJAX_CACHE at a larger disk"
            files.require_room(copy, sum(missing.values()), f"the data sets in {url}", remedy)
            for name in console.progress(missing, "Downloading", len(missing), "file"):
                _download(store, top, name, copy)
    return copy


def _has_begun(store: Any, top: str, url: str, first_file: str, kind: str) -> bool:
    """Returns whether there is a run or a sweep at `url`, and refuses any other files there."""
    if store.exists(f"{top}/{first_file}"):
        return True
    if all(path.endswith("/") for path in store.find(top)):  # Markers of folders
        return False
    errors.require(
        store.exists(f"{top}/{first_file}"),  # Another machine may have begun it meanwhile.
        f"{url} holds files that are no {kind} of drjax's; choose another --workdir",
    )
    return True


def _download(store: Any, top: str, name: str, folder: Path) -> None:
    target = (folder / name).resolve()
    errors.require(target.is_relative_to(folder.resolve()), f"{name} leaves {top}; remove it")
    if not target.exists():
        with files.atomic(target) as partial:
            store.get_file(posixpath.join(top, name), str(partial))


@contextlib.contextmanager
def _connect(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        yield fsspec.url_to_fs(url, use_listings_cache=False)  # Others change the bucket too.
    except errors.DrjaxError:
        raise
    except Exception as error:  # Those of gcsfs, aiohttp and google-auth share no base.
        raise errors.DrjaxError(
            f"{url}: {error}; check the path, and gcloud auth application-default login"
        ) from error
