"""A table that says whose each photograph is. It needs no grades."""

import re
from pathlib import Path

import pandas as pd

from drjax import errors, records
from drjax.data.labels import columns, label_tables, tables
from drjax.identity import dates, eyes

_ROLES = "image", "patient", "eye", "visit", "only_eye"
_OF_A_COUNTER = "", "no", "nr", "n", "id", "row", "rowid", "rowno", "rownumber", "index", "unnamed0"
_OF_ANOTHER_DAY = re.compile(
    "export|upload|modif|print|grad|report|diagnos|next|last|prev|due|onset"
)


def read(path: Path, spellings: eyes.Spellings = eyes.USUAL) -> pd.DataFrame | None:
    """The `image`, `patient`, `eye`, `visit` and `only_eye` of each row, or None for another table.

    Under `others` are the row's further cells, and under `headings` the heading of each role.
    drjax's own grades are another table: their patients are not the user's word.
    """

    def is_header(header: list[str]) -> bool:
        image, *others = (columns.matches(header, role, {}) for role in _ROLES[:3])
        return bool(image and any(others)) and not set(records.PROBABILITY_COLUMNS) <= set(header)

    sheets = [_with_other_cells(sheet, path) for sheet in tables.read(path, is_header)]
    if not sheets:
        return None
    rows = pd.concat(sheets)
    rows = rows[rows["image"] != ""]
    is_unclear = ~rows["only_eye"].map(spellings.of_cell).astype(bool) & (rows["only_eye"] != "")
    tables.refuse_rows(is_unclear, path, "the only eye must be left, right or blank")
    return rows.assign(
        image=label_tables.image_names(rows["image"], path),
        only_eye=rows["only_eye"].map(spellings.of_cell),
    )


def select(
    sheet: pd.DataFrame, roles: tuple[str, ...], path: Path, user_headings: columns.Headings
) -> pd.DataFrame:
    """A column for each role, which is blank where the sheet has none. `visit` is among them."""
    headings = _headings(sheet, roles, path, user_headings)
    rows = pd.DataFrame(index=sheet.index)
    for role in roles:
        rows[role] = sheet[headings[role]] if role in headings else ""
    return rows.assign(visit=dates.normalize(list(rows["visit"])))


def _with_other_cells(sheet: pd.DataFrame, path: Path) -> pd.DataFrame:
    headings = _headings(sheet, _ROLES, path, {})
    places = [
        place
        for place, name in enumerate(sheet)
        if name not in headings.values() and not _counts_rows(name, sheet.iloc[:, place])
    ]
    names = pd.Series(sheet.columns[places], dtype=object)
    repeats = names.groupby(names).cumcount()
    keys = [f"{name} {n + 1}" if n else name for name, n in zip(names, repeats, strict=True)]
    others = [dict(zip(keys, row, strict=True)) for row in sheet.iloc[:, places].to_numpy()]
    return select(sheet, _ROLES, path, {}).assign(others=others, headings=[headings] * len(sheet))


def _counts_rows(heading: object, cells: pd.Series) -> bool:
    """Where a number is repeated, it may be a patient's or a visit's."""
    return heading in _OF_A_COUNTER and cells[cells != ""].is_unique


def _headings(
    sheet: pd.DataFrame, roles: tuple[str, ...], path: Path, user_headings: columns.Headings
) -> dict[str, str]:
    """Failing a usual heading, the visit is the one column that is headed like a date."""
    found = {}
    for role in roles:
        headings = columns.matches(list(sheet), role, user_headings)
        errors.require(len(headings) < 2, f"{path} has two {role} columns; remove one")
        if headings:
            found[role] = headings[0]
    days = [
        name
        for name in map(str, sheet)
        if columns.OF_A_DAY.search(name)
        and not (columns.OF_BIRTH.search(name) or _OF_ANOTHER_DAY.search(name))
    ]
    if "visit" not in found and len(days) == 1 and any(map(dates.read, sheet[days[0]])):
        found["visit"] = days[0]
    return found
