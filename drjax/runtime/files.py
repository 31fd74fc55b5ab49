"""Local paths, atomic writes and versioned JSON."""

import contextlib
import errno
import functools
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from drjax import errors

PathLike = str | os.PathLike[str]
_STABLE_SECONDS = 2  # A younger file could change again within one tick of its file system.
_PACKAGE = Path(__file__).parents[1]


def local(path: PathLike) -> Path:
    """Returns a path as the user typed it. A URL would otherwise become a folder named `gs:`."""
    errors.require("://" not in str(path), f"{path} is not a local path; copy or mount it first")
    return Path(path).expanduser()


def is_bucket(path: PathLike) -> bool:
    return str(path).startswith("gs://")


def cache_folder() -> Path:
    """Returns where prepared photographs, results, phantoms and compiled programs are kept.

    It holds patients' data, so it is made private, unless others have been allowed to write there.
    """
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "drjax"
    folder = local(os.environ.get("DRJAX_CACHE") or default).absolute()
    with contextlib.suppress(OSError):  # Whoever writes there says why that fails.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        mode = folder.stat().st_mode
        if mode & 0o077 and not mode & 0o022:
            folder.chmod(0o700)
    return folder


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or a new folder, which becomes `path` only when whole."""
    partial = _scratch_beside(path)
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with _replacing(path):
                partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Tells of a full disk in one line, as the system's error names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        message = f"there is no room on the disk for {path}; free some, and run the command again"
        raise errors.DrjaxError(message) from error


def start(path: Path) -> bytes:
    """Returns enough of a file to tell what wrote it, or nothing if there is no file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(400)


def require_writable(path: Path, remedy: str) -> None:
    """Tries the file's folder, which it makes, and the file if it is there."""
    probe = _scratch_beside(path)  # On Windows, `tempfile` tries a read-only folder for hours.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise errors.DrjaxError(f"cannot write {path} ({error.strerror}); {remedy}") from error
    errors.require(not path.exists() or os.access(path, os.W_OK), f"{path} is read-only; {remedy}")
    if path.is_file():
        with _replacing(path):
            path.open("ab").close()


def require_room(folder: Path, num_bytes: int, what: str, remedy: str) -> None:
    free = shutil.disk_usage(folder).free
    errors.require(
        num_bytes <= free,
        f"{what} need {num_bytes / 1e9:.1f} GB in {folder}, and {free / 1e9:.1f} GB are free; "
        f"{remedy}",
    )


def below(folder: Path) -> list[str]:
    """Lists the files at any depth, but not hidden ones, which are locks and unfinished writes."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = (path for path in paths if not any(part.startswith(".") for part in path.parts))
    return sorted(path.as_posix() for path in visible)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> tuple[bytes, bool]:
    """Returns what changes whenever the file does, and whether it is safe to remember yet.

    The time of change is in it, which, unlike that of modification, no program can restore.
    """
    stat = path.stat()
    facts = (str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    is_stable = time.time() - max(stat.st_ctime, stat.st_mtime) > _STABLE_SECONDS
    return hashlib.sha256(ascii(facts).encode()).digest(), is_stable


def digest_of(value: object) -> str:
    """Returns the SHA-256 of text, numbers, and lists or tuples of them."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def write_text(path: Path, text: str) -> None:
    # A file name need not be valid UTF-8; it is then written with escapes.
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Mapping[str, Any], version: int) -> None:
    record = {"format_version": version, **content}
    write_text(path, json.dumps(record, indent=2, allow_nan=False) + "\n")


def read_json(path: Path, version: int, earliest: int | None = None) -> dict[str, Any]:
    """Reads what `write_json` wrote, refusing any format version but `earliest` to `version`."""
    try:
        content = json.loads(path.read_bytes())
        stored = content.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise errors.DrjaxError(f"{path} is damaged or was not written by drjax") from error
    if stored not in range(earliest or version, version):
        check_version(path, stored, version)
    return content


def check_version(path: PathLike, stored: object, version: int) -> None:
    errors.require(
        stored == version,
        f"{path} has format version {stored}, but this drjax reads {version}; upgrade drjax",
    )


@functools.cache
def code_version(*folders: str) -> str:
    """Returns a digest of drjax's source: of these folders, or else of all."""
    paths = (path for name in folders or ["."] for path in (_PACKAGE / name).rglob("*.py"))
    return digest_of([digest(path) for path in sorted(paths)])


@functools.cache
def package_version(name: str) -> str:
    """Returns a package's version without importing it, or nothing if it is not installed."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".partial-{uuid.uuid4().hex}")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[None]:
    """Windows lets no one change a table that Excel has open."""
    try:
        yield
    except PermissionError as error:
        raise errors.DrjaxError(
            f"{path} is read-only, or open in another program such as Excel; close it there, "
            "and run the command again"
        ) from error
