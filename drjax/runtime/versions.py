"""What tells one state of the software from another, for the keys of what is kept in the cache."""

import functools
from importlib import metadata
from pathlib import Path

from drjax.runtime import files

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def of_code(*folders: str) -> str:
    """Returns a digest of drjax's source: of these folders, or else of all."""
    paths = (path for name in folders or ["."] for path in (_PACKAGE / name).rglob("*.py"))
    return files.digest_of([files.digest(path) for path in sorted(paths)])


@functools.cache
def of_package(name: str) -> str:
    """Returns a package's version without importing it, or nothing if it is not installed."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""
