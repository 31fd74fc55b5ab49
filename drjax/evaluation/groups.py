"""The group of each row, such as its clinic or month, for `drjax evaluate --by`."""

import unicodedata

import pandas as pd

from drjax import errors
from drjax.data.labels import columns, tables
from drjax.identity import dates

NONE = "(none)"
_MAX_GROUPS = 200
_OF_A_DATE = {"year": len("2025"), "month": len("2025-03")}


def find(name: str, of_grades: pd.DataFrame, of_labels: pd.DataFrame) -> pd.Series:
    """Returns a column of the grades, or else of the labels, which leaves other rows NaN.

    Both tables are `grade_tables.cells`, row by row. A month or a year comes from the visit's date.
    """
    wanted, sheets = tables.heading(name), (of_grades, of_labels)
    for sheet in sheets:
        if wanted in sheet:
            return _tidy(sheet[wanted], name)
    if wanted in _OF_A_DATE:
        return _tidy(_days(sheets, name).str[: _OF_A_DATE[wanted]], name)
    for sheet in sheets:
        if wanted in ("patient", "eye") and (usual := columns.matches(list(sheet), wanted, {})):
            return _tidy(sheet[usual[0]], name)
    raise errors.unknown("column", wanted, filter(None, {*of_grades, *of_labels}))


def _days(sheets: tuple[pd.DataFrame, ...], name: str) -> pd.Series:
    """Returns the visits' dates. Another date, such as that of the reading, is never taken."""
    for sheet in sheets:
        for heading in sheet:
            if columns.matches([str(heading)], "visit", {}):
                cells = sheet[heading].dropna()
                days = pd.Series(dates.normalize(list(cells)), cells.index, object)
                is_day = days.str.fullmatch(r"\d{4}-\d\d-\d\d").astype(bool)
                if is_day.any() and (is_day | (days == "")).all():
                    return days.reindex(sheet.index)
    raise errors.DrjaxError(
        f"--by {name} needs a column of that name, or one called visit_date whose dates can be "
        "read in one way only; write them as 2025-03-01"
    )


def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _tidy(cells: pd.Series, name: str) -> pd.Series:
    """`North` and `north ` are one group, which is spelt as at first."""
    texts = cells.dropna().map(lambda cell: " ".join(cell.split()) or NONE)
    groups = texts.groupby(texts.map(_key)).transform("first")
    errors.require(
        groups.nunique() <= _MAX_GROUPS,
        f"--by {name} gives {groups.nunique()} groups; choose a column with {_MAX_GROUPS} or fewer",
    )
    return groups.reindex(cells.index)
