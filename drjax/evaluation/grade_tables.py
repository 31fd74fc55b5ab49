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
OWN_REFER = "adapted_refer"  # The adapter's alone, where `refer` also keeps the grader's referrals
FORM = "form"  # Among a table's `attrs`: which columns were read
_IDENTITY = "scope", "patient", "eye", "visit"
_ANSWERS = "grade", "refer", "outcome", *records.PROBABILITY_COLUMNS
_FLAGS = dict.fromkeys(["1", "yes", "true"], True) | dict.fromkeys(["0", "no", "false"], False)
_NOT_GRADED = {"grade": grades.BLANK, "outcome": records.RETAKE, "by_referral": records.RETAKE}


class Pair(NamedTuple):
    """A table of grades and any unadapted ones, row by row. What one lacks is not graded there."""

    after: pd.DataFrame
    before: pd.DataFrame | None
    path: Path
    form: str
    compared: str = "outcome"  # Or `by_referral`, if the unadapted table states no outcomes


def read(path: Path, domain: str, scale: str = "") -> pd.DataFrame:
    """Returns each row's `image`, `grade`, `outcome`, `p0` to `p4`, and `label_tables.cells`.

    `by_referral` is the outcome by `refer` alone. The identity's columns are there if the
    table has them. `scale` is that of its grades, as the user stated it.
    """

    def is_header(header: list[str]) -> bool:
        return all(columns.matches(header, role, {}) for role in ("image", "grade"))

    sheets = tables.read(path, is_header)
    errors.require(sheets, f"{path} has no header row with image and grade; name the columns so")
    errors.require(len(sheets) == 1, f"{path} has {len(sheets)} sheets of grades; keep one")
    (sheet,) = sheets
    by_role = columns.of_sheet(sheet, {}, path)
    used = "domain", *_IDENTITY, *_ANSWERS, *(tables.heading(UNADAPTED + name) for name in _ANSWERS)
    repeats = sheet.columns[sheet.columns.duplicated()]
    errors.require(not repeats.isin(used).any(), f"{path} repeats a heading; remove one")
    errors.require(len(sheet), f"{path} has no rows; run drjax predict first")
    sheet = sheet.loc[:, ~sheet.columns.duplicated()]
    table = sheet.filter(_IDENTITY).assign(
        image=label_tables.image_names(sheet[by_role["image"]], path),
        grade=_grades(sheet[by_role["grade"]], "p0" in sheet, scale, path),
    )
    if "gradable" in by_role:
        is_refused = label_tables.is_ungradable(sheet[by_role["gradable"]])
        table["grade"] = table["grade"].mask(is_refused, grades.UNGRADABLE)
    if "domain" in sheet and len(covered := sorted(set(sheet["domain"]))) > 1:
        errors.require(
            domain in covered,
            f"{path} covers {', '.join(covered)}; give labels in a folder named for one of them",
        )
        table = table[sheet["domain"] == domain]
    table = table.drop_duplicates(["image", "grade"])
    for place, image in table["image"][table["image"].duplicated()].items():
        raise errors.DrjaxError(f"{path}, {place}: {image} has two grades; keep one")
    sheet = sheet.loc[table.index]
    # drjax leaves `refer` blank for a retake, but others may do so for "no".
    answers = _answers(sheet, table["grade"], path, blank_is_retake="outcome" in sheet)
    table = table.join(answers).join(label_tables.cells(sheet))
    table.attrs[FORM] = label_tables.form(by_role)
    return table


def read_pair(predictions: Path, unadapted: Path | None, domain: str, scale: str = "") -> Pair:
    """Without a table of `unadapted` grades, they are those in a stream's own columns, if any."""
    after = read(predictions, domain, scale)
    form, beside = after.attrs[FORM], cells(after, UNADAPTED)
    if unadapted:
        other = read(unadapted, domain, scale)
        partners = match(list(other["image"]), list(after["image"]))
        errors.require(
            partners,
            f"no image in {predictions} is in {unadapted} (compare {after['image'].iloc[0]} with "
            f"{other['image'].iloc[0]}); give the grades of the same photographs",
        )
        lone = other.drop(other.index[list(partners)])
        places = [*partners.values(), *range(len(after), len(after) + len(lone))]
        before = pd.concat([other.iloc[list(partners)], lone]).set_axis(places)
        after = _padded(pd.concat([after, lone[["image"]]], ignore_index=True))
        before, has_outcomes = _padded(before.reindex(after.index)), "outcome" in cells(other)
    elif "grade" in beside:
        given = grades.parse_column(beside["grade"], predictions, grades.parse_scale(scale))
        before = _answers(beside, given, predictions, blank_is_retake=True).assign(grade=given)
        before, has_outcomes = before.reset_index(drop=True), "outcome" in beside
    else:
        before, has_outcomes = None, True
    compared = "outcome" if has_outcomes else "by_referral"
    return Pair(after.reset_index(drop=True), before, predictions, form, compared)


def cells(table: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Returns the sheet's own columns that begin with the prefix, under the rest of their names."""
    prefix = label_tables.CELL + tables.heading(prefix)
    return table.filter(regex=f"^{prefix}").rename(columns=lambda name: name.removeprefix(prefix))


def probabilities(rows: pd.DataFrame) -> np.ndarray | None:
    """Returns `p0` to `p4` of rows that have a grade, unless the grader gives none."""
    values = rows.reindex(columns=records.PROBABILITY_COLUMNS).to_numpy(float)
    return None if np.isnan(values).any() else values


def doubts(table: pd.DataFrame) -> list[str]:
    """Returns a warning if the probabilities are not those of the grades."""
    graded = table[table["grade"] >= 0]
    values, given = probabilities(graded), graded["grade"].to_numpy()
    if values is None:
        return []
    expected = [Decision(rule).grades(values) for rule in ("likeliest", "median")]
    count = np.sum((given != expected).all(0))
    doubt = f"p0 to p4 contradict the grade in {count} of {len(values)} rows; check the columns"
    return [doubt] if 2 * count > len(values) else []


def for_benchmark(table: pd.DataFrame) -> pd.DataFrame:
    """Returns the table with outcomes by `refer` alone. Only a row with no grade is a retake.

    A defective photograph can be referred but never cleared, so leaving retakes out hides misses.
    An adapter is scored by its own referrals, or one that had fallen to chance would seem to gain.
    """
    if (own := cells(table).get(tables.heading(OWN_REFER))) is not None:
        is_referred = own.str.startswith("1")
        table = table.assign(by_referral=np.where(is_referred, records.REFER, records.RETAKE))
    is_not_referred = (table["by_referral"] == records.RETAKE) & (table["grade"] >= 0)
    outcomes = table["by_referral"].mask(is_not_referred, records.CLEAR)
    return table.assign(outcome=outcomes, by_referral=outcomes)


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


def _grades(texts: pd.Series, has_probabilities: bool, scale: str, path: Path) -> pd.Series:
    """A poor grader may give no 0, or nothing above 1. Its probabilities then show the scale."""
    stated = grades.parse_scale(scale)
    errors.require(stated is not grades.ENGLAND, f"{path}: a grader's grades must be ICDR's")
    given = grades.parse_column(texts, path, stated or None)
    if not has_probabilities or (given == grades.UNGRADABLE).any():
        doubt = grades.scale_in_doubt(texts, stated)
        errors.require(
            not doubt,
            f"{path}: {doubt}; state the scale to drjax evaluate as --grades-scale, such as 1-5, "
            "0-4 or '0:0;1:2'",
        )
    return given


def _answers(
    sheet: pd.DataFrame, given: pd.Series, path: Path, blank_is_retake: bool
) -> pd.DataFrame:
    """Reads the probabilities and outcomes that go with the `given` grades."""
    refers, has_answer = given >= records.REFERABLE_GRADE, given >= 0
    texts = sheet.reindex(columns=records.PROBABILITY_COLUMNS, fill_value="")[has_answer]
    numbers = texts.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce")
    if (texts != "").any(axis=None):
        is_valid = (numbers >= 0).all(axis=1) & ((numbers.sum(axis=1) - 1).abs() < 0.03)
        tables.refuse_rows(~is_valid, path, "p0 to p4 must be fractions that sum to 1")
    if "refer" in sheet:
        said = sheet["refer"].str.lower().str.replace(r"[.,]0*$", "", regex=True)
        flags = said.map(_FLAGS)
        if blank_is_retake:
            has_answer &= said != ""
        tables.refuse_rows(flags.isna() & has_answer, path, "refer must be 1 or 0, or yes or no")
        refers = flags.eq(True)
    by_referral = refers.map({True: records.REFER, False: records.CLEAR})
    outcome = by_referral = by_referral.where(has_answer, records.RETAKE)
    if "outcome" in sheet:
        outcome = sheet["outcome"].str.lower().replace("", records.RETAKE)
        fault = "the outcome must be refer, retake or clear"
        tables.refuse_rows(~outcome.isin(records.OUTCOMES), path, fault)
    numbers = numbers.reindex(sheet.index).astype(float)
    return numbers.assign(outcome=outcome, by_referral=by_referral)


def _padded(table: pd.DataFrame) -> pd.DataFrame:
    """Fills the rows that only the other table has."""
    blanks = {name: "" for name in table if name not in records.PROBABILITY_COLUMNS}
    return table.fillna(blanks | _NOT_GRADED).astype({"grade": int})
