"""Joins saved predictions to held-out grades. No other module reads a target's grades."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import domains, manifest
from drjax.data.labels import columns, grades, label_tables, names, reader_sheets
from drjax.data.readers import layouts
from drjax.evaluation import bootstrap, comparison, grade_tables, metrics, outcome_scores, referral
from drjax.runtime import console, files
from drjax.screening import decision

FORMAT_VERSION = 1  # Of metrics.json


def hold_out(domain: manifest.Domain, user_headings: columns.Headings) -> manifest.Listing:
    """A target's photographs without their grades. A faulty label file is refused here."""
    listing = domains.read(domain, user_headings)
    return listing._replace(rows=listing.rows.assign(grade=grades.BLANK))


def check_columns(domain: manifest.Domain, user_headings: columns.Headings) -> None:
    """Refuses a heading that the user named and the labels lack."""
    user_headings = columns.for_domain(user_headings, domain.name)
    if user_headings and domain.folder.is_dir():
        columns.check_used(user_headings, domains.read(domain, user_headings).headings)
    elif user_headings and reader_sheets.read(domain.folder, user_headings) is None:
        columns.check_used(
            user_headings, label_tables.require(domain.folder, user_headings).headings
        )


def score(
    predictions: Path,
    domain: manifest.Domain,
    user_headings: columns.Headings,
    unadapted: Path | None = None,
) -> dict[str, Any]:
    """Scores a table of grades against one domain's labels, counting what could not be scored.

    In place of its folder, the domain may have a label file alone. Unadapted grades, from their
    own table or the same one, are compared on the photographs that have both.
    """
    predicted, before = grade_tables.read_pair(predictions, unadapted, domain.name)
    truth, warnings, form = _read_truth(domain, user_headings, predicted)
    partners, doubts = _partners(truth, predicted, domain, predictions)
    joined = predicted.iloc[list(partners.values())]
    matched = _with_patients(truth.iloc[list(partners)], joined)
    true_grades = matched["grade"].to_numpy()
    labelled = true_grades >= 0
    graded = joined["grade"].to_numpy() >= 0
    used = labelled & graded
    one_sided = {}
    if before is not None:
        before = before.iloc[list(partners.values())]
        had_grade = before["grade"].to_numpy() >= 0
        one_sided = {
            "graded only without adaptation": int(np.sum(labelled & ~graded & had_grade)),
            "graded only with adaptation": int(np.sum(used & ~had_grade)),
        }
        graded, used = graded | had_grade, used & had_grade
    scores = _score(true_grades[used], joined[used], predictions)
    scores |= referral.score(_screened(matched, joined, predictions)[labelled])
    if before is not None:
        scores["unadapted"] = _score(true_grades[used], before[used], unadapted or predictions)
        earlier = _screened(matched, before, unadapted or predictions)[used]
        later = _screened(matched, joined, predictions)[used]
        scores["difference"] = comparison.paired(later, earlier)
    left_out = {
        **one_sided,
        "not graded": int(np.sum(labelled & ~graded)),
        "without a label": len(predicted) - int(labelled.sum()),
        "labelled but absent from the predictions": int(
            np.sum(truth["grade"] >= 0) - labelled.sum()
        ),
    }
    scores["read"] = f"Labels read as {form}. Grades read as {predicted.attrs[grade_tables.FORM]}."
    scores["left_out"] = {reason: count for reason, count in left_out.items() if count}
    scores["notes"] += [f"Left out: {n} {reason}." for reason, n in scores["left_out"].items()]
    scores["notes"] += [f"Labels: {warning}." for warning in (*warnings, *doubts)]
    scores["notes"] += [f"Grades: {x}." for x in grade_tables.doubts(predicted, predictions)]
    return scores


def score_outcomes(
    predictions: Path, domain: manifest.Domain, user_headings: columns.Headings
) -> dict[str, Any]:
    """For a table that `score` has accepted."""
    predicted = grade_tables.read(predictions, domain.name)
    truth = _read_truth(domain, user_headings, predicted).rows
    partners = grade_tables.match(list(truth["image"]), list(predicted["image"]))
    pairs = {a: b for a, b in partners.items() if truth["grade"].iloc[a] >= 0}
    table = predicted.iloc[list(pairs.values())]
    truth = _with_patients(truth.iloc[list(pairs)], table)
    graded, risks = table["grade"].to_numpy() >= 0, np.full(len(table), np.nan)
    if (probabilities := grade_tables.probabilities(table[graded], predictions)) is not None:
        risks[graded] = decision.risk(probabilities)
    rows = table.reindex(columns=["image", "visit", "grade"], fill_value="").assign(
        **{name: truth[name].to_numpy() for name in ("patient", "eye")},
        truth=truth["grade"].to_numpy(),
        outcome=grade_tables.outcomes(table, predictions),
        risk=risks,
    )
    return outcome_scores.score(rows)


def labelled(
    table: pd.DataFrame, domain: manifest.Domain, user_headings: columns.Headings
) -> tuple[np.ndarray, pd.DataFrame, list[str]]:
    """For calibration: the places of a table's labelled images, their labels, and notes."""
    truth, warnings, form = _read_truth(domain, user_headings, table)
    partners, doubts = _partners(truth, table, domain, "the photographs")
    console.say(f"Labels read as {form}.")
    pairs = {row: place for row, place in partners.items() if truth["grade"].iloc[row] >= 0}
    places = np.array(list(pairs.values()), int)
    notes = [f"Labels: {warning}." for warning in (*warnings, *doubts)]
    if absent := int(np.sum(truth["grade"] >= 0)) - len(pairs):
        notes.append(f"Left out: {absent} labels without a photograph.")
    return places, _with_patients(truth.iloc[list(pairs)], table.iloc[places]), notes


class LabelledTarget(NamedTuple):
    """A target's labelled photographs, read once for any number of calls of `join`."""

    domain: str
    rows: pd.DataFrame
    digest: str


def read_labels(domain: manifest.Domain, user_headings: columns.Headings) -> LabelledTarget:
    truth = _read_truth(domain, user_headings).rows
    rows = truth[truth["grade"] >= 0][["image", "grade", "patient"]]
    return LabelledTarget(domain.name, rows, files.digest_of(rows.to_numpy().tolist()))


def join(predictions: Path, labelled: LabelledTarget) -> tuple[np.ndarray, bootstrap.Graded]:
    """The grades of a run that has been scored, beside the labels and in their order.

    The first result names each photograph as the predictions do.
    """
    predicted, truth = grade_tables.read(predictions, labelled.domain), labelled.rows
    partners = grade_tables.match(list(truth["image"]), list(predicted["image"]))
    rows = predicted.reset_index(drop=True).reindex([partners.get(n) for n in range(len(truth))])
    answers = rows["grade"].fillna(grades.BLANK).to_numpy(int)
    probabilities = np.zeros((len(rows), records.NUM_GRADES))
    probabilities[answers >= 0] = grade_tables.probabilities(rows[answers >= 0], predictions)
    labels = truth["grade"].to_numpy(int), truth["patient"].to_numpy()
    return rows["image"].to_numpy(), bootstrap.Graded(*labels, answers, probabilities)


def changes(predictions: Path, unadapted: Path | None, domain: str) -> dict[str, Any] | None:
    """How adaptation moved the grades, if there are unadapted ones. It needs no labels."""
    predicted, before = grade_tables.read_pair(predictions, unadapted, domain)
    if before is None:
        return None
    new, old = predicted["grade"].to_numpy(), before["grade"].to_numpy()
    moves = comparison.changes(new[(new >= 0) & (old >= 0)], old[(new >= 0) & (old >= 0)])
    if lost := np.sum((new < 0) & (old >= 0)):
        moves["warnings"].append(f"{lost} photographs have a grade only without adaptation.")
    return moves


def _partners(
    truth: pd.DataFrame, table: pd.DataFrame, domain: manifest.Domain, source: object
) -> tuple[dict[int, int], list[str]]:
    """The table's row for each label's, and any doubt that they are the same photographs."""
    ours, theirs = list(truth["image"]), list(table["image"])
    partners = grade_tables.match(ours, theirs)
    errors.require(
        partners,
        f"no image in {source} is listed in {domain.folder} (compare {theirs[0]} with {ours[0]}); "
        "give the labels of the same photographs",
    )
    return partners, names.renamings((ours[a], theirs[b]) for a, b in partners.items())


def _with_patients(truth: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Where the labels know no patient or eye, the table's own stand in."""
    known = table.reindex(columns=["patient", "eye"], fill_value="").set_axis(truth.index)
    known["eye"] = known["eye"].map(names.eye)
    return truth.assign(**{x: truth[x].where(truth[x] != "", known[x]) for x in known})


def _score(truth: np.ndarray, table: pd.DataFrame, path: Path) -> dict[str, Any]:
    return metrics.score(truth, table["grade"].to_numpy(), grade_tables.probabilities(table, path))


def _screened(truth: pd.DataFrame, table: pd.DataFrame, path: Path) -> pd.DataFrame:
    given = table["grade"].to_numpy(int)
    graded, confidence = given >= 0, np.full(len(given), np.nan)
    if (probabilities := grade_tables.probabilities(table[graded], path)) is not None:
        confidence[graded] = probabilities[np.arange(graded.sum()), given[graded]]
    rows = truth[["patient", "eye"]].assign(truth=truth["grade"])
    return rows.assign(
        grade=given, refer=grade_tables.referrals(table, path), confidence=confidence
    ).reset_index(drop=True)


class _Truth(NamedTuple):
    rows: pd.DataFrame
    warnings: Sequence[str]
    form: str  # What was read


def _read_truth(
    domain: manifest.Domain, user_headings: columns.Headings, graded: pd.DataFrame | None = None
) -> _Truth:
    """A reader's sheet names no photographs, so those of the `graded` table stand in."""
    path, user_headings = domain.folder, columns.for_domain(user_headings, domain.name)
    if path.is_dir():
        listing = domains.read(domain, user_headings)
        errors.require(listing.is_labelled, f"{path} has no labels; name a label file")
        rows = listing.rows.assign(patient=listing.rows["person"])
        return _Truth(rows, listing.notes, listing.layout)
    sheet = reader_sheets.read(path, user_headings)
    if sheet is not None and graded is not None:
        notes = ["each photograph has its eye's grade", *grades.doubts(sheet["grade"])]
        rows = reader_sheets.per_photograph(sheet, graded, path)
        return _Truth(rows, notes, f"a reader's sheet ({path.name}: patient, eye, grade)")
    table = label_tables.require(path, user_headings)
    errors.require(
        not label_tables.is_prediction(table),
        f"{path} is a grader's output, and no labels; give a person's grades, or name their column "
        "with --columns grade=HEADING",
    )
    rows, notes = label_tables.merge(table.rows)
    notes += [*layouts.warnings([table], user_headings), *grades.doubts(rows["grade"])]
    rows = domains.describe(rows.assign(source=None, published=""))
    return _Truth(rows.assign(patient=rows["person"]), notes, f"{path.name}: {table.form}")
