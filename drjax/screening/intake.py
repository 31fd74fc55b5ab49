"""The files that `predict` was given: which of them get a row, and whose they are."""

import collections
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax import errors
from drjax.data import folders, patients
from drjax.data.images import photographs
from drjax.data.labels import names, patient_tables, tables
from drjax.screening import items, results

HINT = "If the paths name them, say how, as in --names '{patient}/{eye}_*'; or add a labels.csv"
_PARTS = "patient", "visit", "eye"
_UNREAD_PICTURES = re.compile(
    r"\.(hei[cf]|avif|jxl|jp2|j2k|jfif|jpe|gif|pgm|psd|dng|cr[23]|nef|arw|raw|e2e|fd[as])", re.I
)
_NO_PICTURES = {*tables.SUFFIXES, *tables.OTHER_SPREADSHEETS}
_NO_PICTURES |= {".xml", ".json", ".html", ".md", ".ini", ".log", ".db", ".xmp", ".md5"}


class Photograph(NamedTuple):
    image: str  # Its name in the table
    source: photographs.Source  # A path, or a function that gives a file's bytes
    who: patients.Identity = patients.Identity()
    status: str = ""  # Why it is not to be read


class Intake(NamedTuple):
    photographs: list[Photograph]
    notes: list[str]


def take(inputs: items.Items, pattern: str | None = None) -> Intake:
    """`pattern` is as for `--names`."""
    given, in_memory = items.named(inputs)
    expression = _compile(pattern) if pattern else None
    statuses: dict[Path, str] = {}
    stated = collections.defaultdict(list)
    notes: list[str] = []
    for path in given:
        found = _scan(path) if path.is_dir() else {path: ""}
        for listed, identity in _listed(path, found, notes).items():
            found.setdefault(listed, photographs.NOT_FOUND)
            stated[listed].append(identity)
        if expression:
            root = path if path.is_dir() else path.parent
            for file in found:
                claim = _from_pattern(expression, file, root)
                stated[file].append(patients.Identity() if file in in_memory else claim)
        statuses |= found
    errors.require(
        "" in statuses.values(),
        f"no photographs in {', '.join(map(str, given)) or 'an empty list'}; "
        f"drjax reads {', '.join(photographs.SUFFIXES)}",
    )
    errors.require(
        not pattern or any(any(stated[x][-1]) for x, status in statuses.items() if not status),
        f"--names {pattern} fits no photograph; it stands for the whole path below each folder "
        "given, without the extension",
    )
    who = {x: patients.identify(x.as_posix(), x, *stated[x]) for x in statuses}
    kept = _rows(statuses, who, notes)
    table = patients.table(who[path] for path in kept)
    notes += _warnings(list(kept), table)
    rows = zip(kept.items(), table.itertuples(index=False), strict=True)
    taken = [
        Photograph(path.as_posix(), in_memory.get(path, path), patients.Identity(*owner), status)
        for (path, status), owner in rows
    ]
    return Intake(taken, notes)


def sources(inputs: items.Items) -> list[photographs.Source]:
    """One for each item, in order. A folder stands for the rows that `take` gives it."""
    given, in_memory = items.named(inputs)
    errors.require(given, "no photographs in an empty list")
    found: list[photographs.Source] = []
    for path in given:
        if path.is_dir():
            found += [photograph.source for photograph in take(path).photographs]
        else:
            found.append(in_memory.get(path, path))
    return found


def _scan(folder: Path) -> dict[Path, str]:
    contents = folders.scan(folder, keeps_any_name=True)
    found = dict.fromkeys(contents.photographs, "") | contents.others
    return {folder / name: status for name, status in found.items()}


def _rows(
    statuses: dict[Path, str], who: dict[Path, patients.Identity], notes: list[str]
) -> dict[Path, str]:
    """The photographs, and the files and folders that may hold one. The rest are counted."""
    kept: dict[Path, str] = {}
    skipped: collections.Counter[str] = collections.Counter()
    for path, status in statuses.items():
        is_a_patients = who[path].patient and path.suffix.lower() not in _NO_PICTURES
        may_be_picture = is_a_patients or _UNREAD_PICTURES.fullmatch(path.suffix)
        if status.startswith(folders.OTHER_TYPE) and may_be_picture:
            kept[path] = results.UNREAD
        elif status in ("", photographs.NOT_FOUND, folders.FORBIDDEN):
            kept[path] = status
        elif not path.name.startswith(".drjax-"):
            skipped[status] += 1
    if skipped:
        notes.append(f"Skipped: {', '.join(f'{n} {reason}' for reason, n in skipped.items())}.")
    return kept


def _listed(
    folder: Path, found: dict[Path, str], notes: list[str]
) -> dict[Path, patients.Identity]:
    """What the tables at the top of a folder say, also of files that are not there."""
    pictures = [path for path, status in found.items() if not status]
    present = [path.relative_to(folder).as_posix() for path in pictures]
    listed: dict[Path, patients.Identity] = {}
    for table in found:
        rows = _read(table, notes) if table.parent == folder and found[table] else None
        if rows is None:
            continue
        fits = names.candidates(list(rows["image"]), present)
        for row, numbers in zip(rows.itertuples(), fits, strict=True):
            source = f"{table}, {row.Index}: {row.image}"
            errors.require(
                len(numbers) < 2, f"{source} matches {len(numbers)} photographs; give its path"
            )
            claim = patients.Identity(row.patient, row.eye, str(folder), row.visit)
            claim = claim._replace(only_eye=row.only_eye)
            if numbers or row.patient:
                path = pictures[numbers[0]] if numbers else folder / row.image
                earlier = listed.setdefault(path, claim)
                errors.require(
                    earlier.patient.casefold() == claim.patient.casefold(),
                    f"{source} has two patients; keep one",
                )
    return listed


def _read(table: Path, notes: list[str]) -> pd.DataFrame | None:
    """A fault in a file named `labels` or `patients` stops the command. Another may be no table."""
    if table.suffix.lower() not in (*tables.SUFFIXES, *tables.OTHER_SPREADSHEETS):
        return None
    if table.name.startswith((".", "~$")):
        return None
    try:
        return patient_tables.read(table)
    except errors.DrjaxError as error:
        if table.stem.lower() in ("labels", "patients"):
            raise
        notes.append(f"Warning: no patients were read from a table, as {error}.")
        return None


def _compile(pattern: str) -> re.Pattern[str]:
    expression = ""
    for piece in re.split(r"(\{.*?\}|\*)", pattern.replace("\\", "/")):
        if piece == "*":
            expression += "[^/]*"
        elif piece.startswith("{"):
            if (part := piece[1:-1]) not in _PARTS:
                raise errors.unknown("part of --names", part, _PARTS)
            group = f"(?P<{part}>[^/]+?)"
            expression += f"(?P={part})" if group in expression else group
        else:
            expression += re.escape(piece)
    eyes = "|".join(sorted(names.EYES, key=len, reverse=True))
    return re.compile(expression.replace("<eye>[^/]+?", f"<eye>(?:{eyes})(?: eye)?"), re.IGNORECASE)


def _from_pattern(expression: re.Pattern[str], file: Path, root: Path) -> patients.Identity:
    """The folders above the patient's, such as a clinic's that `*` matches, are the scope."""
    if not file.is_relative_to(root):
        return patients.Identity()
    path = posixpath.splitext(file.relative_to(root).as_posix())[0]
    if not (match := expression.fullmatch(path)):
        return patients.Identity()
    patient, visit, eye = (match.groupdict().get(part, "") for part in _PARTS)
    above = path[: match.start("patient")].split("/")[:-1] if patient else []
    scope = root.joinpath(*(x for x in above if x != visit and not names.eye(x)))
    return patients.Identity(patient, eye, scope.as_posix(), visit)


def _warnings(paths: list[Path], who: pd.DataFrame) -> list[str]:
    notes = []
    if placeholders := sorted(set(who["placeholder"]) - {""}):
        notes.append(f"Warning: the id {placeholders[0]} names nobody, and was not used.")
    is_known = who["patient"] != ""
    strays = [path for path, known in zip(paths, is_known, strict=True) if not known]
    if strays and is_known.any():
        notes.append(f"Warning: {len(strays)} photographs have no patient, such as {strays[0]}.")
    elif strays and len({path.parent for path in paths}) > 1:
        notes.append(f"No patient is known. {HINT}.")
    if count := (is_known & (who["eye"] == "")).sum():
        notes.append(f"Warning: {count} photographs name no eye, so they can clear no visit.")
    return notes
