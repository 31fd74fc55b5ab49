"""Domains whose grades are in tables or lists: finds those, and each row's photograph."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.data import folders, manifest, splits
from drjax.data.images import photographs
from drjax.data.labels import columns, label_tables, matching, reader_sheets, tables
from drjax.data.readers import layouts

NO_LABELS = "table without images and grades"
NO_GRADES = "text without grades"
_AMBIGUOUS = "name fits several files"
_MAX_NAMESAKES = 100  # Weighing more for every row would take quadratic time.


def find(
    domain: manifest.Domain, contents: folders.Contents, user_headings: columns.Headings
) -> list[label_tables.Labels]:
    """Reads the domain's label files, and records in `contents` what each table turned out to be.

    A table named `labels` at the top of the folder is the only one read. The rows of a reader's
    sheet have no `image`.
    """
    if domain.lists:
        return [
            _of_any_kind(path, contents, user_headings) or label_tables.require(path, user_headings)
            for path in domain.lists
        ]
    candidates = [
        name
        for name, reason in contents.others.items()
        if reason != folders.SYSTEM_FILE and name.lower().endswith(tables.SUFFIXES)
    ]
    chosen = [name for name in candidates if re.fullmatch(r"labels\.(csv|tsv|xlsx)", name.lower())]
    label_sets = []
    for name in candidates:
        if chosen and name not in chosen:
            contents.others[name] = f"not read, as there is {chosen[0]}"
        elif reason := layouts.why_not_labels(name):
            contents.others[name] = reason
        else:
            table, contents.others[name] = _read(domain.folder / name, contents, user_headings)
            if table:
                label_sets.append(table)
    return label_sets


def read(
    folder: Path, contents: folders.Contents, label_sets: Sequence[label_tables.Labels]
) -> manifest.Listing:
    layout = layouts.recognize(label_sets)
    rows = pd.concat([_rows(table, folder) for table in label_sets], ignore_index=True)
    located = _locate(rows, folder, contents, layout)
    found = zip(rows["image"], located, strict=True)
    renamed = matching.renamings((listed, name) for listed, (name, status) in found if not status)
    rows[["image", "status"]] = pd.DataFrame(located, dtype=object)
    rows, notes = label_tables.merge(rows)
    listed = set(rows["image"])
    unlisted = [name for name in contents.photographs if name not in listed]
    rows = pd.concat([rows, pd.DataFrame({"image": unlisted, "status": manifest.UNLISTED})])
    rows["source"] = [folder / image for image in rows["image"]]
    forms = "; ".join(f"{table.path.name}: {table.form}" for table in label_sets[:3])
    return manifest.Listing(
        f"{layout.name} ({forms}{'; ...' if label_sets[3:] else ''})",
        manifest.rows(rows),
        {name: reason for name, reason in contents.others.items() if name not in listed},
        [*notes, *renamed],
        frozenset(name for table in label_sets for name in table.headings),
        cells=rows.set_index("image").filter(regex=f"^{label_tables.CELL}"),
        agreement=next((table.agreement for table in label_sets if table.agreement), None),
    )


def _of_any_kind(
    path: Path, contents: folders.Contents, user_headings: columns.Headings
) -> label_tables.Labels | None:
    """A reader's sheet may have a column `id` or `name`, which then names no photograph."""
    table = label_tables.read(path, user_headings)
    if table and table.headings.isdisjoint({"id", "name"}):
        return table
    if table and any(matching.candidates(list(table.rows["image"]), contents.photographs)):
        return table
    return reader_sheets.read(path, user_headings) or table


def _read(
    path: Path, contents: folders.Contents, user_headings: columns.Headings
) -> tuple[label_tables.Labels | None, str]:
    is_text = path.suffix.lower() == ".txt"
    try:
        table = _of_any_kind(path, contents, user_headings)
    except errors.DrjaxError as error:
        if is_text and isinstance(error.__cause__, UnicodeDecodeError):
            return None, "text that is not UTF-8"  # Most often a publisher's read-me file
        raise
    if table:
        return (
            (None, "a grader's output")
            if label_tables.is_prediction(table)
            else (table, manifest.LABEL_FILE)
        )
    if is_text or label_tables.lists_images_only(path):
        return None, NO_GRADES
    return None, NO_LABELS


def _rows(table: label_tables.Labels, folder: Path) -> pd.DataFrame:
    """Adds `home`, the table's own folder, and `half`, the split that its name gives."""
    inside = table.path.is_relative_to(folder)
    home = (
        "".join(f"{part}/" for part in table.path.relative_to(folder).parts[:-1]) if inside else ""
    )
    half = splits.named(table.path.stem) or splits.named(home)
    return table.rows.assign(
        table=str(table.path),
        home=home,
        half=half,
        published=[splits.named(text) or half for text in table.rows["split"]],
        place=f"{table.path.name}, " + table.rows["place"],
    )


def _locate(
    rows: pd.DataFrame, folder: Path, contents: folders.Contents, layout: layouts.Layout
) -> list[tuple[str, str]]:
    """Returns each row's file name and no status, or else its own name and the reason."""
    present = contents.photographs
    everything = {*present, *contents.others}
    homes = {name[: match.end()] for name in present for match in re.finditer("/", name)}
    stems = {posixpath.splitext(posixpath.basename(name))[0] for name in present}
    is_strict = layout.reuses_names or len(stems) < len(present)

    def locate(image: str, home: str, half: str, fits: Sequence[int]) -> tuple[str, str]:
        for name in (posixpath.normpath(home + image), image):
            if name in everything:
                return name, ""
        if len(fits) > _MAX_NAMESAKES:
            return image, _AMBIGUOUS
        files = [present[row] for row in fits]
        if image.startswith(("/", "../")) and _is_elsewhere(folder / home / image, folder):
            return posixpath.join(home, image), ""
        if is_strict:  # A namesake elsewhere is another eye, not this one's missing file.
            files = [name for name in files if name.startswith(home) or home not in homes]
            files = [name for name in files if not half or _half(name) in ("", half)]
        if len(files) > 1:
            ranks = [_rank(name, image, home, half) for name in files]
            best = max(ranks)
            files = [name for name, rank in zip(files, ranks, strict=True) if rank == best]
        if len(files) == 1:
            return files[0], ""
        # Two tables may each miss a photograph of the same name.
        name = f"{image} ({half or home})" if is_strict and (half or home) else image
        return name, _AMBIGUOUS if files else photographs.NOT_FOUND

    matches = matching.candidates(list(rows["image"]), present)
    return list(map(locate, rows["image"], rows["home"], rows["half"], matches))


def _is_elsewhere(path: Path, folder: Path) -> bool:
    """Returns whether a table points to a file outside its domain's folder."""
    try:
        return path.is_file() and not path.resolve().is_relative_to(folder.resolve())
    except OSError:
        return False


def _rank(name: str, image: str, home: str, half: str) -> tuple[int, bool, bool]:
    """Prefers the file nearest the table, then one of its split, then the same extension."""
    shared = posixpath.commonpath([name, home])
    suffixes = {posixpath.splitext(text)[1].lower() for text in (name, image)}
    return len(shared), bool(half) and _half(name) == half, len(suffixes) == 1


def _half(name: str) -> str:
    return splits.named(posixpath.dirname(name))
