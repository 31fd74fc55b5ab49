"""Photographs, decoded and cropped once, in a memory-mapped array that runs share.

Each format version and size has a folder with three files that only grow:

- `pixels`, uint8 [rows, size, size, 3];
- `index`, for each row a key from its file's SHA-256, its status and its fingerprint. An entry is
  written after its pixels, so a row either counts and is whole, or is later overwritten;
- `stamps`, the SHA-256 of files by their path, size and times, so that they need no reading.

Rows whose pixels have been lost are decoded again. Processes that prepare the same photographs
share them out, by a lock for each part of the list.
"""

import collections
import hashlib
import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import filelock
import numpy as np

from drjax import records
from drjax.data.images import duplicates, photographs
from drjax.runtime import console, files

FORMAT_VERSION = 1  # Raise it whenever a file would give other pixels or another fingerprint.
_ENTRY = np.dtype([("key", "V32"), ("status", "S32"), ("fingerprint", "u1", duplicates.NUM_BYTES)])
_STAMP = np.dtype([("stamp", "V32"), ("digest", "V32")])
_LASTING = records.OK, photographs.BLANK  # A newer decoder may read what has any other status.
_ROWS_PER_WRITE = 64
_PART_SIZE, _NUM_PART_LOCKS = 256, 64


class Prepared(NamedTuple):
    """The cache's whole array, and one entry of each other field per photograph."""

    pixels: np.ndarray
    rows: np.ndarray  # Into `pixels`; -1 unless the status is OK
    statuses: list[str]
    digests: list[str]
    fingerprints: np.ndarray  # Zero unless the status is OK
    num_decoded: int  # How many were not in the cache


class _Lookup(NamedTuple):
    digest: bytes = b""
    key: bytes = b""  # In the index
    stamp: bytes = b""  # Only if it is new
    fault: str = ""  # A status that may not hold next time
    entry: np.ndarray | None = None  # Only if it is new
    pixels: np.ndarray | None = None


class _Contents:
    """What a folder of the cache holds, as far as this process has read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.keys: set[bytes] = set()
        self.stamps: dict[bytes, bytes] = {}
        self.num_rows = self.num_stamps = 0

    def refresh(self) -> None:
        entries = _load(self.folder / "index", _ENTRY, self.num_rows)
        stamps = _load(self.folder / "stamps", _STAMP, self.num_stamps)
        is_lasting = np.isin(entries["status"], [status.encode() for status in _LASTING])
        self.keys.update(entries["key"][is_lasting].tolist())
        self.stamps.update(stamps.tolist())
        self.num_rows += len(entries)
        self.num_stamps += len(stamps)


def prepare(sources: Sequence[photographs.Source], size: int) -> Prepared:
    """Finds each photograph in the cache by its content, adding those that are new."""
    folder = files.cache_folder() / f"photographs-v{FORMAT_VERSION}" / str(size)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("pixels", "index", "stamps"):
        (folder / name).touch()
    _forget_lost_rows(folder, size)
    prepared = _prepare(folder, sources, size)
    # Only the middle line of each is read, unless that is black.
    pixels, rows = prepared.pixels, set(prepared.rows[prepared.rows >= 0])
    black = [row for row in rows if not pixels[row, size // 2].any() and not pixels[row].any()]
    if black:
        _forget(folder, black)
        return _prepare(folder, sources, size)
    return prepared


def _forget_lost_rows(folder: Path, size: int) -> None:
    """Cuts the index down to the rows whose pixels are still there."""
    with filelock.FileLock(folder / "lock"):
        count = (folder / "pixels").stat().st_size // (size * size * 3)
        if (folder / "index").stat().st_size > count * _ENTRY.itemsize:
            os.truncate(folder / "index", count * _ENTRY.itemsize)


def _forget(folder: Path, rows: list[int]) -> None:
    """Blanks their entries. Writing beyond the end of lost pixels leaves such rows black."""
    with filelock.FileLock(folder / "lock"):
        for row in rows:
            _write(folder / "index", row, [bytes(_ENTRY.itemsize)])


def _prepare(folder: Path, sources: Sequence[photographs.Source], size: int) -> Prepared:
    contents = _Contents(folder)
    _require_room(contents, sources, size)
    lookups = _look_up_all(contents, sources, size)
    digests, faults = [lookup.digest for lookup in lookups], [lookup.fault for lookup in lookups]
    num_decoded = sum(lookup.entry is not None for lookup in lookups)

    index = _load(folder / "index", _ENTRY)
    positions = {key: row for row, key in enumerate(index["key"].tolist())}
    rows = np.array([positions.get(lookup.key, -1) for lookup in lookups], int)
    entries = np.append(index, np.zeros(1, _ENTRY))[rows]
    statuses = [
        fault or stored.decode() for fault, stored in zip(faults, entries["status"], strict=True)
    ]
    rows[[status != records.OK for status in statuses]] = -1
    shape = (len(index), size, size, 3)
    pixels = np.memmap(folder / "pixels", np.uint8, "r", 0, shape) if shape[0] else np.empty(shape)
    hexadecimal = [digest.hex() for digest in digests]
    return Prepared(pixels, rows, statuses, hexadecimal, entries["fingerprint"], num_decoded)


def _require_room(contents: _Contents, sources: Sequence[photographs.Source], size: int) -> None:
    """Only a disk that could not hold them all is worth counting the new photographs for."""
    row_bytes = size * size * 3
    if len(sources) * row_bytes <= shutil.disk_usage(contents.folder).free:
        return

    def key(source: photographs.Source) -> bytes:
        try:
            with photographs.open_source(source) as file:
                return _key(contents.stamps.get(_stamp(source)[0]) or _digest(file), file)
        except OSError:
            return b""

    contents.refresh()
    keys = set(photographs.in_parallel(key, sources)) - {b""}
    contents.refresh()
    count = len(keys - contents.keys)
    remedy = "point DRJAX_CACHE at a larger disk"
    files.require_room(contents.folder, count * row_bytes, f"{count} photographs", remedy)


def _look_up_all(
    contents: _Contents, sources: Sequence[photographs.Source], size: int
) -> list[_Lookup]:
    """Takes the parts that no other process has, and then waits for the rest."""
    lookups = [_Lookup()] * len(sources)
    turns = collections.deque((start, False) for start in range(0, len(sources), _PART_SIZE))
    with console.progress(None, "Reading", len(sources), "photograph") as bar:
        while turns:
            start, waits = turns.popleft()
            name = f"lock-{start // _PART_SIZE % _NUM_PART_LOCKS}"
            try:
                claim = filelock.FileLock(contents.folder / name).acquire(blocking=waits)
            except filelock.Timeout:
                turns.append((start, True))
                continue
            with claim:
                part = slice(start, start + _PART_SIZE)
                lookups[part] = _look_up_part(contents, sources[part], size)
            bar.update(len(sources[part]))
    return lookups


def _look_up_part(
    contents: _Contents, sources: Sequence[photographs.Source], size: int
) -> list[_Lookup]:
    contents.refresh()
    found = photographs.in_parallel(lambda source: _look_up(source, size, contents), sources)
    lookups = []
    while chunk := list(itertools.islice(found, _ROWS_PER_WRITE)):
        _append(contents, chunk, size)
        lookups += [lookup._replace(pixels=None) for lookup in chunk]
    return lookups


def _look_up(source: photographs.Source, size: int, contents: _Contents) -> _Lookup:
    try:
        with photographs.open_source(source) as file:
            before, is_stable = _stamp(source)
            digest = contents.stamps.get(before) or _digest(file)
            is_new_stamp = is_stable and before not in contents.stamps
            lookup = _Lookup(digest, _key(digest, file), before if is_new_stamp else b"")
            if lookup.key in contents.keys:
                return lookup
            status, pixels = photographs.decode(file, size)
            detailed = pixels
            if pixels is not None and size < duplicates.MIN_SIDE:
                detailed = photographs.decode(file, duplicates.MIN_SIDE).pixels
            if _stamp(source)[0] != before:
                return _Lookup(fault="changed while being read")
            if status not in _LASTING:
                return lookup._replace(fault=status)
    except OSError as error:
        return _Lookup(fault=photographs.explain(error))
    fingerprint = 0 if detailed is None else duplicates.fingerprint(detailed)
    return lookup._replace(entry=np.array((lookup.key, status, fingerprint), _ENTRY), pixels=pixels)


def _key(digest: bytes, file: IO[bytes]) -> bytes:
    """Under the plain digest of a DICOM or 16-bit file, a cache may hold a misreading of it."""
    if photographs.is_dicom_or_deep(file):
        return hashlib.sha256(b"by its used bits, planes and own colours" + digest).digest()
    return digest


def _digest(file: IO[bytes]) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]


def _stamp(source: photographs.Source) -> tuple[bytes, bool]:
    return files.stamp(source) if isinstance(source, Path) else (b"", False)


def _load(path: Path, dtype: np.dtype, start: int = 0) -> np.ndarray:
    count = path.stat().st_size // dtype.itemsize - start
    return np.fromfile(path, dtype, count, offset=start * dtype.itemsize)


def _append(contents: _Contents, lookups: list[_Lookup], size: int) -> None:
    decoded = {lookup.key: lookup for lookup in lookups if lookup.entry is not None}.values()
    stamps = [lookup.stamp + lookup.digest for lookup in lookups if lookup.stamp]
    if not decoded and not stamps:
        return
    folder, blank = contents.folder, np.zeros((size, size, 3), np.uint8)
    with filelock.FileLock(folder / "lock"):
        contents.refresh()  # A process with another list may have added the same photographs.
        new = [lookup for lookup in decoded if lookup.key not in contents.keys]
        crops = [(blank if lookup.pixels is None else lookup.pixels).tobytes() for lookup in new]
        _write(folder / "pixels", contents.num_rows, crops)
        entries = [np.asarray(lookup.entry).tobytes() for lookup in new]
        _write(folder / "index", contents.num_rows, entries)
        _write(folder / "stamps", contents.num_stamps, stamps)
        contents.refresh()


def _write(path: Path, position: int, items: list[bytes]) -> None:
    if items:
        with files.writing(path), path.open("r+b") as file:
            file.seek(position * len(items[0]))
            file.writelines(items)
            file.flush()
            os.fsync(file.fileno())
