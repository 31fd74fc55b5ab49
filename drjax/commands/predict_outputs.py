"""The files that `predict` writes. It replaces only its own, and none that someone has edited."""

import contextlib
import csv
import hashlib
import itertools
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax import errors
from drjax.data.labels import tables
from drjax.runtime import console, files
from drjax.screening import tables as screening_tables

_PAGE_TITLE = b"<title>drjax: graded photographs"


class Outputs(NamedTuple):
    grades: Path
    patients: Path | None = None
    report: Path | None = None


def check(outputs: Outputs) -> None:
    """Fails before the work rather than after it."""
    _check_table(outputs.grades, "--out", screening_tables.GRADE_COLUMNS)
    if outputs.patients:
        errors.require(
            outputs.patients.resolve() != outputs.grades.resolve(),
            "--patients and --out are one file; name two",
        )
        _check_table(outputs.patients, "--patients", screening_tables.VISIT_COLUMNS)
    if outputs.report:
        start = _start(outputs.report, "--report", ".html")
        errors.require(
            not start or _PAGE_TITLE in start,
            f"{outputs.report} exists and does not hold drjax's grades; choose another --report",
        )


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Notes the table's digest beside it first, so that no stop makes it look edited."""
    content = _encoded(tables.to_text(table))
    digest, noted = hashlib.sha256(content).hexdigest(), _noted(path)
    if not noted and files.start(path) and files.digest(path) != digest:
        _keep_a_copy(path)
    digests = [digest] if noted or not path.is_file() else [files.digest(path), digest]
    with files.writing(path), _notes_of(path).open("a") as notes:
        notes.writelines(f"{line}\n" for line in digests if line not in noted)
    _replace(path, content)


def write_page(path: Path, page: str) -> None:
    _replace(path, _encoded(page))


def images_in(path: Path) -> set[str]:
    """Returns the images in a table of grades that `check` has accepted."""
    found = tables.read(path, lambda header: "image" in header) if path.is_file() else []
    return set(found[0]["image"]) if found else set()


def _replace(path: Path, content: bytes) -> None:
    """Keeps the file's mode and group, and any link to it."""
    with files.atomic(path.resolve()) as partial:
        partial.touch()
        if path.exists():
            with contextlib.suppress(
                OSError, AttributeError
            ):  # A share or Windows may have neither.
                shutil.copymode(path, partial)
                os.chown(partial, -1, path.stat().st_gid)
        partial.write_bytes(content)


def _keep_a_copy(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    with files.atomic(copy) as partial:
        shutil.copy(path, partial)
    console.warn(f"Warning: whether {path} was edited is not known, so it is kept as {copy.name}.")


def _check_table(path: Path, flag: str, columns: list[str]) -> None:
    start = _start(path, flag, ".csv")
    files.require_writable(_notes_of(path), f"choose another {flag}")
    if not start:
        return
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(file)
        header = next(rows)
        errors.require(
            header[:3] == columns[:3],
            f"{path} exists and does not hold drjax's grades; choose another {flag}",
        )
        added = [name or "without a heading" for name in header if name not in columns]
        if any(len(row) > len(header) for row in rows):
            added.append("without a heading")
    remedy = f"which would be lost; rename the file, or choose another {flag}"
    if added:
        raise errors.DrjaxError(f"{path} has an added column ({added[0]}), {remedy}")
    digest, noted = files.digest(path), _noted(path)
    errors.require(not noted or digest in noted, f"{path} has edited cells, {remedy}")


def _start(path: Path, flag: str, suffix: str) -> bytes:
    """Returns the first bytes of what is there already, if the place can be written."""
    errors.require(
        path.suffix.lower() == suffix and not path.is_dir(),
        f"{flag} is {path}; name a {suffix} file",
    )
    files.require_writable(path, f"choose another {flag}")
    return files.start(path)


def _notes_of(table: Path) -> Path:
    return table.with_name(f".drjax-{table.name}.sha256")


def _noted(table: Path) -> list[str]:
    """Returns the digests of the tables that `predict` has written in this place."""
    notes = _notes_of(table)
    return notes.read_text(errors="replace").split() if notes.is_file() else []


def _encoded(text: str) -> bytes:
    """A file's name need not be valid UTF-8, and is then written with escapes."""
    return text.encode(errors="backslashreplace")
