"""The one join of a domain's labels to a table's photographs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors
from drjax.data import domains, manifest
from drjax.data.labels import columns, grades, label_tables, matching, panels, reader_sheets
from drjax.data.readers import layouts
from drjax.evaluation import grade_tables
from drjax.identity import dates, eyes, names

_YES = {"yes", "y", "true"}
_NO = {"no", "n", "false", "", "-", "na", "n/a", "nan", "ungradable"}


class Source(NamedTuple):
    """Where the labels are, and how to read them."""

    domain: manifest.Domain  # In place of its folder, it may have a label file alone.
    user_headings: columns.Headings
    is_unweighted: bool = False
    counts_findings: bool = False  # Whether oedema is referable. In the papers only a grade is.


class Labels(NamedTuple):
    rows: pd.DataFrame  # `image`, `grade`, `patient`, `eye`, and the `label_tables.cells`
    warnings: Sequence[str]
    form: str  # What was read
    agreement: panels.Agreement | None


class Attached(NamedTuple):
    """Both tables have a row for each of the photographs, in their order."""

    rows: pd.DataFrame  # The table, with the identity, `truth`, `label_row` and any `weight`
    cells: pd.DataFrame  # Of the labels; NaN without one
    labels: Labels
    notes: list[str]
    num_absent: int  # Labels without a photograph


def of_flags(path: Path, named_columns: str, is_unweighted: bool) -> Source:
    """Returns what `--labels` and `--columns` name, and refuses a heading that the labels lack."""
    domain, user_headings = manifest.of_labels(path), columns.parse(named_columns)
    columns.check_domains(user_headings, [domain.name])
    own = columns.for_domain(user_headings, domain.name)
    if own and domain.folder.is_dir():
        columns.check_used(own, domains.read(domain, own).headings)
    elif own:
        table = reader_sheets.read(domain.folder, own) or label_tables.require(domain.folder, own)
        columns.check_used(own, table.headings)
    return Source(domain, user_headings, is_unweighted, counts_findings=True)


def attach(table: pd.DataFrame, source: Source, table_name: object) -> Attached:
    """`table` has each photograph's `image`, and maybe the columns of its identity."""
    table, folder = table.reset_index(drop=True), source.domain.folder
    own = _described(table)
    labels = read(source.domain, source.user_headings, own)
    ours, theirs = list(labels.rows["image"]), list(table["image"])
    partners = grade_tables.match(ours, theirs)
    errors.require(
        partners,
        f"no image in {table_name} is listed in {folder} (compare {theirs[0]} with {ours[0]}); "
        "give the labels of the same photographs",
    )
    matched = labels.rows.iloc[list(partners)].assign(label_row=list(partners))
    matched = matched.set_axis(list(partners.values())).reindex(table.index)
    truth = matched["grade"].fillna(grades.BLANK).astype(int)
    rows = table.assign(
        **_identities(own, matched, "scope" in table), truth=truth, label_row=matched["label_row"]
    )
    cells = grade_tables.cells(matched)
    for sheet, place in (cells, folder), (grade_tables.cells(table), table_name):
        if not source.is_unweighted and "weight" not in rows:
            rows = _with_weights(rows, sheet, source.user_headings, place)
    renamed = matching.renamings((ours[a], theirs[b]) for a, b in partners.items())
    notes = [f"Labels: {warning}." for warning in (*labels.warnings, *renamed)]
    num_absent = int(np.sum(labels.rows["grade"] >= 0) - np.sum(truth >= 0))
    return Attached(rows, cells, labels, notes, num_absent)


def referable_by_finding(cells: pd.DataFrame, place: object) -> pd.Series:
    """Returns whether a column of the labels says that an eye has oedema, or is referable."""
    found = pd.Series(False, cells.index)
    for heading in cells.columns.intersection(["referable", *columns.OEDEMA]):
        texts = cells[heading].fillna("").str.strip().str.lower()
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        for text in texts[numbers.isna() & ~texts.isin(_NO | _YES)]:
            raise errors.DrjaxError(
                f"{place}: the column {heading} has {text!r}; write 1 or 0, or rename the column"
            )
        found |= (numbers > 0) | texts.isin(_YES)
    return found


def read(
    domain: manifest.Domain, user_headings: columns.Headings, graded: pd.DataFrame | None = None
) -> Labels:
    """A reader's sheet names no photographs, so those of the `graded` table stand in."""
    path, user_headings = domain.folder, columns.for_domain(user_headings, domain.name)
    if path.is_dir():
        listing = domains.read(domain, user_headings)
        errors.require(listing.is_labelled, f"{path} has no labels; name a label file")
        errors.require(not listing.wrong_scale, f"{path}: {listing.wrong_scale}")
        rows = listing.rows.assign(patient=listing.rows["person"])
        if listing.cells is not None:
            rows = rows.join(listing.cells, "image")
        return Labels(rows, listing.notes, listing.layout, listing.agreement)
    table = reader_sheets.read(path, user_headings)
    if table and graded is not None:
        rows = reader_sheets.per_photograph(table, graded)
        notes = ["each photograph has its eye's grade"]
        form = f"a reader's sheet ({path.name}: {table.form})"
    else:
        table = label_tables.require(path, user_headings)
        errors.require(
            not label_tables.is_prediction(table),
            f"{path} is a grader's output, and no labels; give a person's grades, or name their "
            "column with --columns grade=HEADING",
        )
        wrong_scale = layouts.wrong_scale([table], user_headings)
        errors.require(not wrong_scale, f"{path}: {wrong_scale}")
        rows, notes = label_tables.merge(table.rows)
        rows = domains.describe(rows.assign(source=None, published=""))
        rows, form = rows.assign(patient=rows["person"]), f"{path.name}: {table.form}"
    label_tables.require_sure_scale([table], user_headings)
    notes += grades.doubts(rows["grade"], columns.scale(user_headings))
    if table.agreement:
        notes.append(table.agreement.sentence())
    return Labels(rows, notes, form, table.agreement)


def _described(table: pd.DataFrame) -> pd.DataFrame:
    """Returns whose the photographs are, with each one's `person`.

    A table with a `scope` has drjax's own identities. Another grader's is completed from the names.
    """
    stated = table.reindex(columns=["image", "scope", "patient", "eye", "visit"], fill_value="")
    stated["eye"] = stated["eye"].map(eyes.USUAL.of_cell)
    if "scope" in table:
        return stated.assign(person=domains.persons(stated["scope"], stated["patient"]))
    found = domains.describe(stated.assign(source=None, published=""))
    return found.assign(visit=stated["visit"].where(stated["visit"] != "", found["visit"]))


def _identities(own: pd.DataFrame, matched: pd.DataFrame, has_scopes: bool) -> pd.DataFrame:
    """Returns each row's `patient`, `eye` and `visit`, as the visits are to be scored.

    Whatever tells two people or visits apart counts, so that one's referral cannot hide the
    other's miss. Without scopes, an id that has one eye in two folders is two people's.
    """
    listed = matched[["patient", "eye"]].replace("", np.nan)
    person = own["person"].replace("", np.nan)
    eye = listed["eye"].fillna(own["eye"])
    # What the labels say of a patient holds for her unlabelled rows too.
    patient = listed["patient"].fillna(listed["patient"].groupby(person).transform("first"))
    if has_scopes:
        is_one = listed["patient"].groupby(person).transform("nunique").fillna(0) <= 1
        patient = person.where(is_one, person + "/" + patient).fillna(patient)
        eye = own["eye"].where(own["eye"] != "", eye)
    patient, is_open = patient.fillna(own["person"]), person.isna() | (not has_scopes)
    cells = grade_tables.cells(matched)
    for heading in columns.matches(list(cells), "visit", {})[:1]:
        days = pd.Series(dates.normalize(list(cells[heading].fillna(""))), own.index).replace(
            "", np.nan
        )
        days = days.fillna(days.groupby(patient.replace("", np.nan)).transform("first")).fillna("")
        own = own.assign(visit=own["visit"].where(own["visit"] != "", days))
    folder = own["image"].map(names.home)
    has_two_folders = folder.groupby([patient, own["visit"], eye]).transform("nunique") > 1
    is_two_people = (has_two_folders & is_open & (patient != "")).groupby(patient).transform("any")
    patient = patient.mask(is_two_people, folder + "/" + patient)
    return own[["image", "visit"]].assign(patient=patient, eye=eye)


def _with_weights(
    rows: pd.DataFrame, cells: pd.DataFrame, user_headings: columns.Headings, place: object
) -> pd.DataFrame:
    """Returns the rows with a `weight`, if the cells have such a column."""
    headings = columns.matches(list(cells), "weight", user_headings)
    texts = cells[headings[0]].fillna("") if headings else pd.Series()
    if (texts == "").all():
        return rows
    with_comma = texts[texts.str.contains(",")]
    errors.require(
        with_comma.empty or not with_comma.str.fullmatch(r"[1-9]\d{0,2},\d{3}").all(),
        f"{place}: a weight such as {with_comma.max()} can be read in two ways; write it without "
        "a comma",
    )
    weights = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    for row in rows.index[(rows["truth"] >= 0) & ~(np.isfinite(weights) & (weights > 0))]:
        raise errors.DrjaxError(
            f"{place}: the weight of {rows['image'][row]} is {texts[row]!r}; give each label the "
            "number of photographs that it stands for, which is above 0"
        )
    errors.require(
        headings[0] != "weight" or "weight" in user_headings or weights.min() <= 1,
        f"{place}: the column weight may hold patients' weights; rename it if so, or if each "
        "label stands for so many photographs, add --columns weight=weight",
    )
    return rows.assign(weight=weights.fillna(0.0))
