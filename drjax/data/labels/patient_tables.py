"""A table that says whose each photograph is. It needs no grades."""

from pathlib import Path

import pandas as pd

from drjax import errors, records
from drjax.data.labels import columns, dates, label_tables, names, tables

_ROLES = "image", "patient", "eye", "visit", "only_eye"


def read(path: Path) -> pd.DataFrame | None:
    """The `image`, `patient`, `eye`, `visit` and `only_eye` of each row, or None for another table.

    drjax's own grades are another table: their patients are not the user's word.
    """

    def is_header(header: list[str]) -> bool:
        image, *others = (columns.matches(header, role, {}) for role in _ROLES[:3])
        return bool(image and any(others)) and not set(records.PROBABILITY_COLUMNS) <= set(header)

    sheets = [select(sheet, _ROLES, path, {}) for sheet in tables.read(path, is_header)]
    if not sheets:
        return None
    rows = pd.concat(sheets)
    rows = rows[rows["image"] != ""]
    is_unclear = ~rows["only_eye"].map(names.eye).astype(bool) & (rows["only_eye"] != "")
    tables.refuse_rows(is_unclear, path, "the only eye must be left, right or blank")
    return rows.assign(
        image=label_tables.image_names(rows["image"], path),
        only_eye=rows["only_eye"].map(names.eye),
    )


def select(
    sheet: pd.DataFrame, roles: tuple[str, ...], path: Path, user_headings: columns.Headings
) -> pd.DataFrame:
    """A column for each role, which is blank where the sheet has none. `visit` is among them."""
    rows = pd.DataFrame(index=sheet.index)
    for role in roles:
        headings = columns.matches(list(sheet), role, user_headings)
        errors.require(len(headings) < 2, f"{path} has two {role} columns; remove one")
        rows[role] = sheet[headings[0]] if headings else ""
    return rows.assign(visit=dates.normalize(list(rows["visit"])))
