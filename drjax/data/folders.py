"""Accounts for every file below a folder: a photograph, or something else with a reason."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from drjax import errors
from drjax.data.images import dicom, photographs

SYSTEM_FILE, OTHER_TYPE = "hidden or system file", "other file type"
FORBIDDEN = "no permission to read"
_MAX_DEPTH = 100
TOO_DEEP = f"a folder more than {_MAX_DEPTH} deep"
CLOSED = FORBIDDEN, TOO_DEEP  # Such a folder may hold any photograph.
_SYSTEM = re.compile(
    r"\.(?![^_].*\.(jpe?g|png|tiff?|dcm)\.\w{6}$).*"  # But for a picture that rsync is copying
    r"|~\$.*|__macosx|@eadir|\$recycle\.bin|thumbs\.db|desktop\.ini|dicomdir",
    re.IGNORECASE,
)


class Contents(NamedTuple):
    """Paths from the folder, with forward slashes, in order."""

    photographs: list[str]
    others: dict[str, str]  # With the reason that each is not a photograph


def scan(folder: Path, keeps_any_name: bool = False) -> Contents:
    """With `keeps_any_name`, neither a name that is not UTF-8 nor deep nesting is refused."""
    contents = Contents([], {})
    for name, reason in _walk(folder, "", set(), keeps_any_name):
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


def read_tags(source: photographs.Source) -> dicom.Tags | None:
    """Returns None unless it is a DICOM file."""
    if isinstance(source, Path) and not is_dicom(source):
        return None
    try:
        with photographs.open_source(source) as file:
            return dicom.tags(file) if dicom.is_dicom(file) else None
    except OSError:
        return None


def _walk(
    folder: Path, prefix: str, seen: set[Path], keeps_any_name: bool
) -> Iterator[tuple[str, str]]:
    """Follows links, but enters no folder twice. A hidden folder is one entry."""
    if prefix.count("/") > _MAX_DEPTH and keeps_any_name:
        yield prefix, TOO_DEEP
        return
    if prefix.count("/") > _MAX_DEPTH:
        top = folder.parents[_MAX_DEPTH - 1]
        raise errors.DrjaxError(f"the folders in {top} nest over {_MAX_DEPTH} deep; move them away")
    seen.add(folder.resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError:
        yield prefix or ".", FORBIDDEN
        return
    for entry in entries:
        escaped = entry.name.encode(errors="backslashreplace").decode()
        readable = entry.name if keeps_any_name else escaped
        name, path = prefix + readable, folder / entry.name
        if _SYSTEM.fullmatch(entry.name):
            yield name, SYSTEM_FILE
        elif readable != entry.name:  # As after unpacking an old zip file
            yield name, "name is not UTF-8; rename it"
        elif not os.path.isdir(path):  # noqa: PTH112, as it never raises
            is_photograph = path.suffix.lower() in photographs.SUFFIXES or is_dicom(path)
            yield (
                name,
                "" if is_photograph else f"{OTHER_TYPE} ({path.suffix.lower() or 'none'})",
            )
        elif path.resolve() in seen:
            yield name, "link to a folder already read"
        else:
            yield from _walk(path, f"{name}/", seen, keeps_any_name)
