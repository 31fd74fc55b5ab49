"""The grades of several readers: how well they agree, and the one label that they give.

A sheet has a column for each reader, or a row for each reading with the reader's name.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data.labels import columns, grades, tables
from drjax.identity import words

_WHO = "(reader|grader|rater|doctor|ophthalmologist|specialist|expert|annotator|observer)"
_WHICH = r"(\d+|[abc]|first|second|third|1st|2nd|3rd|primary|secondary)"
_WHAT = "((dr|icdr|retinopathy)?(grade|level|label)|dr|icdr)"
_READER = f"({_WHO}{_WHICH}|{_WHICH}{_WHO})"
# Beside `grade 1`, the column `grader 1` has a name or a number. So the first that fits counts.
_HEADINGS = f"({_READER}|{_WHICH}){_WHAT}|{_WHAT}({_READER}|{_WHICH})", _READER
_FINAL = re.compile(f"{_WHAT}?(final|adjudicat.*|consensus|arbitrat.*|reference)({_WHO}|{_WHAT})?")
_MACULOPATHY = "m", "mgrade", "maculopathy", "maculopathygrade"
_RULES = {
    "median": "the readers' median, and the worse grade in a tie",
    "worst": "the worst of the readers' grades",
    "agreed": "the readers' grade where they all agree",
}


class Agreement(NamedTuple):
    readers: Sequence[str]
    num_shared: int  # Of the pictures or eyes that two or more graded
    same_grade: int
    same_referral: int
    qwk: float | None  # The mean over pairs of readers, by how many they share
    rule: str

    def sentence(self) -> str:
        qwk = "undefined" if self.qwk is None else f"{100 * self.qwk:.1f}"
        return (
            f"of the {self.num_shared} that two or more readers graded, they agree on the grade of "
            f"{self.same_grade} and on the referral of {self.same_referral}; their QWK is {qwk}. "
            f"The label is {self.rule}"
        )


def reader_columns(header: Sequence[str], user_headings: columns.Headings) -> list[str]:
    """Returns the headings of two or more readers. A named grade column overrules them."""
    named = user_headings.get(columns.READERS, "").split()
    if named and set(named) <= set(header):
        return named
    if user_headings.get("grade") in header or "grade0" in header:  # Or one column for each grade
        return []
    for pattern in _HEADINGS:
        fitting = [name for name in header if re.fullmatch(pattern, name)]
        if len(fitting) > 1:
            return fitting
    return []


def is_heading(heading: str) -> bool:
    """Returns whether it heads one reader's grades, the final ones, or England's M grades."""
    is_a_readers = any(re.fullmatch(pattern, heading) for pattern in _HEADINGS)
    return is_a_readers or bool(_FINAL.fullmatch(heading)) or heading in _MACULOPATHY


def has_grades(header: Sequence[str], user_headings: columns.Headings) -> bool:
    return bool(
        columns.matches(header, "grade", user_headings) or reader_columns(header, user_headings)
    )


def readings(
    sheet: pd.DataFrame, heading: str, units: pd.Series, user_headings: columns.Headings, path: Path
) -> pd.DataFrame:
    """Returns the `unit` that was read, the `reader` and the `cell` of each reading, by its place.

    `heading` is that of the sheet's one grade, if it has such a column. Beside the readers' own
    columns it is the final grade.
    """
    scale = columns.scale(user_headings)
    readers = reader_columns(list(sheet), user_headings)
    errors.require(len(set(readers)) == len(readers), f"{path} repeats a heading; remove one")
    if heading:
        readers = [name for name in readers if _holds_grades(sheet[name], scale)]
    if len(readers) > 1 or not heading:
        finals = [heading] if heading else list(filter(_FINAL.fullmatch, sheet))
        by_reader = {name: sheet[name] for name in readers}
        if finals:
            by_reader["final"] = sheet[finals[0]]
        parts = [
            pd.DataFrame({"unit": sheet.index, "reader": name, "cell": cells})
            for name, cells in by_reader.items()
        ]
        return pd.concat(parts)
    cells = sheet[heading]
    if scale is grades.ENGLAND:
        for name in set(sheet) & set(_MACULOPATHY):
            cells = cells.mask(sheet[name].str.fullmatch("m? ?1|yes", case=False), "M1")
    who = columns.matches(list(sheet), "reader", user_headings)
    names = sheet[who].iloc[:, 0].map(words.plain).map(tables.heading) if who else ""
    return pd.DataFrame({"unit": units, "reader": names, "cell": cells})


def adjudicate(
    all_readings: pd.DataFrame, user_headings: columns.Headings, path: Path
) -> tuple[pd.Series, Agreement | None]:
    """Returns the label at each place, and the readers' agreement if anything was read twice."""
    scale = columns.scale(user_headings)
    parsed = grades.parse_column(all_readings["cell"], path, scale)
    rows = all_readings.assign(grade=parsed.to_numpy())
    given = rows[rows["grade"] != grades.BLANK].drop_duplicates(["unit", "reader", "grade"])
    if (
        rows.index.is_unique
        and not given.drop_duplicates(["unit", "reader"])["unit"].duplicated().any()
    ):
        return rows["grade"], None
    is_repeated = given.duplicated(["unit", "reader"], keep=False)
    table = given[~is_repeated].pivot(index="unit", columns="reader", values="grade")
    finals = [name for name in table if _FINAL.fullmatch(name)]
    panel, rule = table.drop(columns=finals), user_headings.get(columns.RULE, "median")
    labels = pd.Series([_label(row, rule) for row in panel.to_numpy(float)], table.index, int)
    for name in finals:
        labels = table[name].fillna(labels)
    places = rows["unit"][~rows.index.duplicated()]
    by_place = places.map(labels).fillna(grades.BLANK).astype(int)
    stated = ("the final grade, or without one " if finals else "") + _RULES[rule]
    has_two = places.isin(given["unit"][is_repeated])
    return by_place.mask(has_two, grades.CONFLICT), _agreement(panel.where(panel >= 0), stated)


def _holds_grades(cells: pd.Series, scale: grades.Scale) -> bool:
    """Tells grades from readers' names. A few slips are then refused by their line."""
    return 2 * sum(grades.on_scale(cell, scale) is None for cell in cells) < sum(cells != "")


def _label(row: np.ndarray, rule: str) -> int:
    """Takes each reader's grade, or NaN. The label is ungradable only if most of them say so."""
    given = np.sort(row[row >= 0])
    if np.sum(row == grades.UNGRADABLE) > len(given):
        return grades.UNGRADABLE
    if not len(given):
        return grades.BLANK
    if rule == "agreed" and given[0] != given[-1]:
        return grades.CONFLICT
    return int(given[-1 if rule == "worst" else len(given) // 2])


def _agreement(panel: pd.DataFrame, rule: str) -> Agreement:
    shared = panel[panel.count(axis=1) > 1]
    lowest, highest = shared.min(axis=1), shared.max(axis=1)
    kappas, counts = [], []
    for first, second in itertools.combinations(shared.to_numpy(float).T, 2):
        both = ~np.isnan(first + second)
        a, b = first[both], second[both]
        if both.any() and (by_chance := a.var() + b.var() + (a.mean() - b.mean()) ** 2):
            kappas.append(1 - np.mean((a - b) ** 2) / by_chance)
            counts.append(both.sum())
    return Agreement(
        readers=list(panel),
        num_shared=len(shared),
        same_grade=int(np.sum(lowest == highest)),
        same_referral=int(
            np.sum((lowest >= records.REFERABLE_GRADE) | (highest < records.REFERABLE_GRADE))
        ),
        qwk=float(np.average(kappas, weights=counts)) if kappas else None,
        rule=rule,
    )
