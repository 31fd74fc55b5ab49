"""Reads tables of predicted grades, drjax's own or a vendor's, and joins their rows by image."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data.labels import columns, grades, label_tables, names, tables
from drjax.screening.decision import Decision

UNADAPTED = "unadapted_"  # The prefix of the grader's own columns in a stream's predictions
FORM = "form"  # Among a table's `attrs`: which columns were read
_FLAGS = dict.fromkeys(["1", "yes", "true"], True) | dict.fromkeys(["0", "no", "false"], False)


def read(path: Path, domain: str) -> pd.DataFrame:
    def is_header(header: list[str]) -> bool:
        return all(columns.matches(header, role, {}) for role in ("image", "grade"))

    sheets = tables.read(path, is_header)
    errors.require(sheets, f"{path} has no header row with image and grade; name the columns so")
    errors.require(len(sheets) == 1, f"{path} has {len(sheets)} sheets of grades; keep one")
    (sheet,) = sheets
    by_role = columns.of_sheet(sheet, {}, path)
    unadapted = [
        tables.heading(UNADAPTED + name)
        for name in ("grade", "refer", *records.PROBABILITY_COLUMNS)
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
        grade=grades.parse_column(sheet[by_role["grade"]], path),
    )
    if "gradable" in by_role:
        table["grade"] = label_tables.without_ungradable(table["grade"], sheet[by_role["gradable"]])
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


def read_pair(
    predictions: Path, unadapted: Path | None, domain: str
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The grades and any unadapted ones, row by row. What one table lacks is not graded there."""
    table = read(predictions, domain)
    if unadapted is None:
        prefix = tables.heading(UNADAPTED)
        beside = table.filter(regex=f"^{prefix}").rename(columns=lambda x: x.removeprefix(prefix))
        if "grade" not in beside:
            return table, None
        return table, beside.assign(grade=grades.parse_column(beside["grade"], predictions))
    other = read(unadapted, domain)
    partners = match(list(other["image"]), list(table["image"]))
    errors.require(
        partners,
        f"no image in {predictions} is in {unadapted} (compare {table['image'].iloc[0]} with "
        f"{other['image'].iloc[0]}); give the grades of the same photographs",
    )
    absent = other[~np.isin(np.arange(len(other)), list(partners))]
    places = [*(table.index[row] for row in partners.values()), *(f"{x} " for x in absent.index)]
    before = pd.concat([other.iloc[list(partners)], absent]).set_axis(places)
    read_as = table.attrs
    table = pd.concat([table, before[["image"]].iloc[len(partners) :]])
    table.attrs = read_as
    after, before = (
        x.fillna({"grade": grades.BLANK}).fillna("").astype({"grade": int})
        for x in (table, before.reindex(table.index))
    )
    return after, before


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


def doubts(table: pd.DataFrame, path: Path) -> list[str]:
    """Signs that the grades are on another scale, or that the probabilities are not theirs."""
    given = table["grade"].to_numpy(int)
    values = probabilities(table[given >= 0], path)
    if values is None:
        warning = f"{grades.STARTS_AT_ONE}; if the scale is 1 to 5, subtract 1"
        return [warning] if grades.may_start_at_one(list(given)) else []
    expected = [Decision(rule).grades(values) for rule in ("likeliest", "median")]
    count = np.sum((given[given >= 0] != expected).all(0))
    if 2 * count > len(values):
        return [
            f"p0 to p4 contradict the grade in {count} of {len(values)} rows; check the columns"
        ]
    return []


def referrals(table: pd.DataFrame, path: Path) -> np.ndarray:
    """Without a `refer` column, a referable grade is a referral."""
    given = table["grade"].to_numpy(int)
    refer = given >= records.REFERABLE_GRADE
    if "refer" in table:
        cells = table["refer"][given >= 0].str.lower().str.replace(r"[.,]0*$", "", regex=True)
        flags = cells.map(_FLAGS | {"": False} if "outcome" in table else _FLAGS)  # As for a retake
        tables.refuse_rows(flags.isna(), path, "refer must be 1 or 0, or yes or no")
        refer[given >= 0] = flags.to_numpy(bool)
    return refer


def outcomes(table: pd.DataFrame, path: Path) -> np.ndarray:
    """Without an `outcome` column, a photograph that has no grade is a retake."""
    if "outcome" in table:
        given = table["outcome"].str.lower().replace("", records.RETAKE)
        fault = "the outcome must be refer, retake or clear"
        tables.refuse_rows(~given.isin(records.OUTCOMES), path, fault)
        return given.to_numpy(object)
    decided = np.where(referrals(table, path), records.REFER, records.CLEAR)
    return np.where(table["grade"].to_numpy(int) < 0, records.RETAKE, decided).astype(object)


def match(labelled: Sequence[str], predicted: Sequence[str]) -> dict[int, int]:
    """Maps label rows to prediction rows, one to one."""
    equal = set(labelled) & set(predicted)
    partners = {}
    remedy = "give paths with the folders that tell them apart, or the domain's folder as --labels"
    for row, fits in enumerate(names.candidates(labelled, predicted)):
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
