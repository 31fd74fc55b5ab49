"""Accounts for every file below a folder: a photograph, or something else with a reason."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drjax.data.images import dicom, photographs

SYSTEM_FILE = "hidden or system file"
_SYSTEM = re.compile(
    r"\..*|~\$.*|__macosx|@eadir|\$recycle\.bin|thumbs\.db|desktop\.ini|dicomdir", re.IGNORECASE
)


class Contents(NamedTuple):
    """Paths from the folder, with forward slashes, in order."""

    photographs: list[str]
    others: dict[str, str]  # With the reason that each is not a photograph


def scan(folder: Path) -> Contents:
    contents = Contents([], {})
    for name, reason in _walk(folder, "", set()):
        if reason:
            contents.others[name] = reason
        else:
            contents.photographs.append(name)
    return contents


def children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _SYSTEM.fullmatch(path.name))


def is_dicom(path: Path) -> bool:
    """Cameras also export DICOM under bare names, such as `IM0001` and `1.2.840.113619`."""
    suffix = path.suffix.lower()
    is_bare = not suffix or suffix[1:].isdigit()
    return suffix in dicom.SUFFIXES or (is_bare and dicom.has_signature(path))


def _walk(folder: Path, prefix: str, seen: set[Path]) -> Iterator[tuple[str, str]]:
    """Follows links, but enters no folder twice. A hidden folder is one entry."""
    seen.add(folder.resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError:
        yield prefix or ".", "no permission to read"
        return
    for entry in entries:
        readable = entry.name.encode(errors="backslashreplace").decode()
        name, path = prefix + readable, folder / entry.name
        if _SYSTEM.fullmatch(entry.name):
            yield name, SYSTEM_FILE
        elif readable != entry.name:  # As after unpacking an old zip file
            yield name, "name is not UTF-8; rename it"
        elif not path.is_dir():
            is_photograph = path.suffix.lower() in photographs.SUFFIXES or is_dicom(path)
            yield (
                name,
                "" if is_photograph else f"other file type ({path.suffix.lower() or 'none'})",
            )
        elif path.resolve() in seen:
            yield name, "link to a folder already read"
        else:
            yield from _walk(path, f"{name}/", seen)
