"""What the tables at the top of a folder say of its photographs."""

import collections
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax import errors
from drjax.data import patients, sittings
from drjax.data.labels import matching, tables
from drjax.identity import eyes, patient_tables

NO_PICTURES = {
    *tables.SUFFIXES,
    *tables.OTHER_SPREADSHEETS,
    ".pdf",
    ".doc",
    ".docx",
    ".rtf",
    ".odt",
}
NO_PICTURES |= {".xml", ".json", ".html", ".htm", ".md", ".ini", ".log", ".db", ".xmp", ".md5"}
NO_PICTURES |= {".e2e", ".fda", ".fds", ".vol", ".oct"}  # OCT volumes


class Listing(NamedTuple):
    claims: dict[
        Path, list[patients.Identity]
    ]  # One for each row, also for files that are not there
    tables: list[Path]  # Those that were read
    notes: list[str]


def read(folder: Path, files: list[Path], spellings: eyes.Spellings) -> Listing:
    listing = Listing(collections.defaultdict(list), [], [])
    candidates = [x for x in files if x.parent == folder and _may_be_table(x)]
    pictures = [x for x in files if x.suffix.lower() not in NO_PICTURES]
    present = [path.relative_to(folder).as_posix() for path in pictures]
    for table in candidates:
        rows = _rows(table, spellings, listing.notes)
        if rows is None or rows.empty:
            continue
        listing.tables.append(table)
        listing.notes.extend(_describe(table, rows, spellings))
        fits = matching.own_files(list(rows["image"]), present, folder.absolute().resolve().name)
        claims = _claims(rows, folder)
        for place, image, numbers, claim in zip(
            rows.index, rows["image"], fits, claims, strict=True
        ):
            errors.require(
                len(numbers) < 2,
                f"{table}, {place}: {image} matches {len(numbers)} photographs; give its path",
            )
            if numbers or claim.patient:
                listing.claims[pictures[numbers[0]] if numbers else folder / image].append(claim)
    return listing


def _may_be_table(path: Path) -> bool:
    is_spreadsheet = path.suffix.lower() in (*tables.SUFFIXES, *tables.OTHER_SPREADSHEETS)
    return is_spreadsheet and not path.name.startswith((".", "~$"))


def _rows(table: Path, spellings: eyes.Spellings, notes: list[str]) -> pd.DataFrame | None:
    """A fault in a file named `labels` or `patients` stops the command. Another may be no table."""
    try:
        return patient_tables.read(table, spellings)
    except errors.DrjaxError as error:
        if table.stem.lower() in ("labels", "patients"):
            raise
        notes.append(f"Warning: no patients were read from a table, as {error}.")
        return None


def _claims(rows: pd.DataFrame, folder: Path) -> list[patients.Identity]:
    """A row without a patient may be that of the row above, as under merged cells."""
    claims, above = [], ""
    for row in rows.to_dict("records"):
        claims.append(
            patients.Identity(
                *(row["patient"], row["eye"], folder.as_posix(), row["visit"]),
                only_eye=row["only_eye"],
                rivals=(above,) if above and not row["patient"] else (),
                marks=sittings.of_cells(row["others"]),
            )
        )
        above = row["patient"] or above
    return claims


def _describe(table: Path, rows: pd.DataFrame, spellings: eyes.Spellings) -> list[str]:
    pairs = dict.fromkeys(pair for headings in rows["headings"] for pair in headings.items())
    read = [role if role == heading else f"{heading} as {role}" for role, heading in pairs]
    notes = [f"Read {table}, with the columns {', '.join(read)}."]
    unknown = [x for x in dict.fromkeys(rows["eye"]) if x and not spellings.of_cell(x)]
    if unknown:
        words = ", ".join(map(repr, unknown[:3]))
        notes.append(f"Warning: {table} has an eye that is not understood ({words}); {eyes.HINT}.")
    return notes
