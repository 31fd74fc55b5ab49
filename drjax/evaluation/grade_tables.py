"""Reads tables of predicted grades, drjax's own or a vendor's, and joins their rows by image."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data.labels import columns, grades, label_tables, matching, tables
from drjax.screening.decision import Decision

UNADAPTED = "unadapted_"  # The prefix of the grader's own columns in a stream's predictions
FORM = "form"  # Among a table's `attrs`: which columns were read
_FLAGS = dict.fromkeys(["1", "yes", "true"], True) | dict.fromkeys(["0", "no", "false"], False)


class Pair(NamedTuple):
    """A table of grades and any unadapted ones, row by row. What one lacks is not graded there."""

    after: pd.DataFrame
    before: pd.DataFrame | None
    path: Path
    before_path: Path
    form: str


def read(path: Path, domain: str, scale: str = "") -> pd.DataFrame:
    """`scale` is that of its grades, as the user stated it."""

    def is_header(header: list[str]) -> bool:
        return all(columns.matches(header, role, {}) for role in ("image", "grade"))

    sheets = tables.read(path, is_header)
    errors.require(sheets, f"{path} has no header row with image and grade; name the columns so")
    errors.require(len(sheets) == 1, f"{path} has {len(sheets)} sheets of grades; keep one")
    (sheet,) = sheets
    by_role = columns.of_sheet(sheet, {}, path)
    unadapted = [
        tables.heading(UNADAPTED + name)
        for name in ("grade", "refer", "outcome", *records.PROBABILITY_COLUMNS)
    ]
    extra = [
        name
        for name in (
            "domain",
            "refer",
            "outcome",
            "patient",
            "eye",
            "visit",
            *records.PROBABILITY_COLUMNS,
            *unadapted,
        )
        if name in sheet
    ]
    errors.require(sheet[extra].shape[1] == len(extra), f"{path} repeats a heading; remove one")
    table = sheet[extra].assign(
        image=label_tables.image_names(sheet[by_role["image"]], path),
        grade=_grades(sheet[by_role["grade"]], "p0" in sheet, scale, path),
    )
    table = table.join(label_tables.cells(sheet))
    if "gradable" in by_role:
        is_refused = label_tables.is_ungradable(sheet[by_role["gradable"]])
        table["grade"] = table["grade"].mask(is_refused, grades.UNGRADABLE)
    table.attrs[FORM] = label_tables.form(by_role)
    errors.require(len(table), f"{path} has no rows; run drjax predict first")
    if "domain" in table and len(covered := sorted(set(table["domain"]))) > 1:
        errors.require(
            domain in covered,
            f"{path} covers {', '.join(covered)}; give labels in a folder named for one of them",
        )
        table = table[table["domain"] == domain]
    table = table.drop_duplicates(["image", "grade"])
    repeated = table["image"][table["image"].duplicated()]
    if len(repeated):
        place, image = repeated.index[0], repeated.iloc[0]
        raise errors.DrjaxError(f"{path}, {place}: {image} has two grades; keep one")
    return table


def read_pair(predictions: Path, unadapted: Path | None, domain: str, scale: str = "") -> Pair:
    table = read(predictions, domain, scale)
    pair = Pair(table, None, predictions, unadapted or predictions, table.attrs[FORM])
    if unadapted is None:
        prefix = tables.heading(UNADAPTED)
        beside = table.filter(regex=f"^{prefix}").rename(columns=lambda x: x.removeprefix(prefix))
        if "grade" not in beside:
            return pair
        grade = grades.parse_column(beside["grade"], predictions, grades.parse_scale(scale))
        return pair._replace(before=beside.assign(grade=grade))
    other = read(unadapted, domain, scale)
    partners = match(list(other["image"]), list(table["image"]))
    errors.require(
        partners,
        f"no image in {predictions} is in {unadapted} (compare {table['image'].iloc[0]} with "
        f"{other['image'].iloc[0]}); give the grades of the same photographs",
    )
    absent = other[~np.isin(np.arange(len(other)), list(partners))]
    places = [*(table.index[row] for row in partners.values()), *(f"{x} " for x in absent.index)]
    before = pd.concat([other.iloc[list(partners)], absent]).set_axis(places)
    table = pd.concat([table, before[["image"]].iloc[len(partners) :]])
    after, before = (
        x.fillna({"grade": grades.BLANK}).fillna("").astype({"grade": int})
        for x in (table, before.reindex(table.index))
    )
    return pair._replace(after=after, before=before)


def probabilities(table: pd.DataFrame, path: Path) -> np.ndarray | None:
    cells = table.reindex(columns=records.PROBABILITY_COLUMNS, fill_value="")
    if (cells == "").all(axis=None):
        return None
    numbers = cells.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(float)
    sound = (values >= 0).all(1) & (np.abs(values.sum(1) - 1) < 0.03)
    tables.refuse_rows(
        pd.Series(~sound, table.index), path, "p0 to p4 must be fractions that sum to 1"
    )
    return values


def results(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The `grade`, `outcome` and probabilities of each row, as `scorecard` takes them."""
    given = table["grade"].to_numpy(int)
    values = np.full((len(table), records.NUM_GRADES), np.nan)
    if (found := probabilities(table[given >= 0], path)) is not None:
        values[given >= 0] = found
    rows = pd.DataFrame(values, columns=records.PROBABILITY_COLUMNS)
    if (of_visit := table.get(f"{label_tables.CELL}patientrefer")) is not None:
        rows["is_withheld"] = (of_visit == "").to_numpy()
    return rows.assign(grade=given, outcome=outcomes(table, path))


def doubts(table: pd.DataFrame, path: Path) -> list[str]:
    """A sign that the probabilities are not those of the grades."""
    graded = table[table["grade"] >= 0]
    values, given = probabilities(graded, path), graded["grade"].to_numpy()
    if values is None:
        return []
    expected = [Decision(rule).grades(values) for rule in ("likeliest", "median")]
    count = np.sum((given != expected).all(0))
    if 2 * count > len(values):
        return [
            f"p0 to p4 contradict the grade in {count} of {len(values)} rows; check the columns"
        ]
    return []


def outcomes(table: pd.DataFrame, path: Path) -> np.ndarray:
    if "outcome" not in table:
        return by_referral(table, path)
    given = table["outcome"].str.lower().replace("", records.RETAKE)
    fault = "the outcome must be refer, retake or clear"
    tables.refuse_rows(~given.isin(records.OUTCOMES), path, fault)
    return given.to_numpy(object)


def for_benchmark(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The table with outcomes from `refer` alone, in which only a row with no grade is a retake.

    A defective photograph can be referred but never cleared, so leaving retakes out hides misses.
    """
    decided = by_referral(table, path)
    is_not_referred = (decided == records.RETAKE) & (table["grade"].to_numpy(int) >= 0)
    return table.assign(outcome=np.where(is_not_referred, records.CLEAR, decided))


def by_referral(table: pd.DataFrame, path: Path) -> np.ndarray:
    """The outcomes that `refer` gives, or without it the grade. No answer is a retake."""
    given = table["grade"].to_numpy(int)
    refers, has_answer = given >= records.REFERABLE_GRADE, given >= 0
    if "refer" in table:
        cells = table["refer"].str.lower().str.replace(r"[.,]0*$", "", regex=True)
        flags = cells.map(_FLAGS)
        # drjax leaves it blank for a retake, but others may do so for "no".
        if "outcome" in table or "image" not in table:
            has_answer &= (cells != "").to_numpy()
        tables.refuse_rows(flags.isna() & has_answer, path, "refer must be 1 or 0, or yes or no")
        refers = flags.eq(True).to_numpy()
    decided = np.where(refers, records.REFER, records.CLEAR)
    return np.where(has_answer, decided, records.RETAKE).astype(object)


def match(labelled: Sequence[str], predicted: Sequence[str]) -> dict[int, int]:
    """Maps label rows to prediction rows, one to one."""
    equal = set(labelled) & set(predicted)
    partners = {}
    remedy = "give paths with the folders that tell them apart, or the domain's folder as --labels"
    for row, fits in enumerate(matching.candidates(labelled, predicted)):
        if labelled[row] not in equal:
            fits = [other for other in fits if predicted[other] not in equal]
        errors.require(
            len(fits) < 2, f"{labelled[row]} matches {len(fits)} images in the grades; {remedy}"
        )
        if fits:
            partners[row] = fits[0]
    for row, count in collections.Counter(partners.values()).items():
        errors.require(
            count == 1, f"{predicted[row]} matches {count} images in the labels; {remedy}"
        )
    return partners


def _grades(cells: pd.Series, has_probabilities: bool, scale: str, path: Path) -> pd.Series:
    """A poor grader may give no 0, or nothing above 1. Its probabilities then show the scale."""
    stated = grades.parse_scale(scale)
    errors.require(stated is not grades.ENGLAND, f"{path}: a grader's grades must be ICDR's")
    given = grades.parse_column(cells, path, stated or None)
    if not has_probabilities or (given == grades.UNGRADABLE).any():
        doubt = grades.scale_in_doubt(cells, stated)
        errors.require(
            not doubt,
            f"{path}: {doubt}; state the scale to drjax evaluate as --grades-scale, such as 1-5, "
            "0-4 or '0:0;1:2'",
        )
    return given
