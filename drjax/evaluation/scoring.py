"""Joins saved predictions to held-out grades. No other module reads a target's grades."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import domains, manifest
from drjax.data.labels import columns, grades, label_tables, reader_sheets
from drjax.evaluation import bootstrap, comparison, grade_tables, metrics, outcome_scores, referral
from drjax.graders import decision
from drjax.runtime import files

FORMAT_VERSION = 1  # Of metrics.json


def hold_out(domain: manifest.Domain, user_headings: columns.Headings) -> manifest.Listing:
    """A target's photographs without their grades. A faulty label file is refused here."""
    listing = domains.read(domain, user_headings)
    return listing._replace(rows=listing.rows.assign(grade=grades.BLANK))


def check_columns(domain: manifest.Domain, user_headings: columns.Headings) -> None:
    """Refuses a heading that the user named and the labels lack."""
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
    truth, warnings = _read_truth(domain, user_headings, predicted)
    partners = grade_tables.match(list(truth["image"]), list(predicted["image"]))
    errors.require(
        partners,
        f"no image in {predictions} is listed in {domain.folder} (compare "
        f"{predicted['image'].iloc[0]} with {truth['image'].iloc[0]}); give the labels of the same "
        "photographs",
    )
    true_grades = truth["grade"].to_numpy()[list(partners)]
    joined = predicted.iloc[list(partners.values())]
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
    scores |= referral.score(_screened(truth.iloc[list(partners)], joined, predictions)[labelled])
    if before is not None:
        scores["unadapted"] = _score(true_grades[used], before[used], unadapted or predictions)
        adapted, plain = (table["grade"].to_numpy()[used] for table in (joined, before))
        patients = truth["patient"].to_numpy()[list(partners)][used]
        scores["difference"] = comparison.paired(true_grades[used], adapted, plain, patients)
    left_out = {
        **one_sided,
        "not graded": int(np.sum(labelled & ~graded)),
        "without a label": len(predicted) - int(labelled.sum()),
        "labelled but absent from the predictions": int(
            np.sum(truth["grade"] >= 0) - labelled.sum()
        ),
    }
    scores["left_out"] = {reason: count for reason, count in left_out.items() if count}
    scores["notes"] += [f"Left out: {n} {reason}." for reason, n in scores["left_out"].items()]
    scores["notes"] += [f"Labels: {warning}." for warning in warnings]
    return scores


def score_outcomes(
    predictions: Path, domain: manifest.Domain, user_headings: columns.Headings
) -> dict[str, Any]:
    """For a table that `score` has accepted."""
    predicted = grade_tables.read(predictions, domain.name)
    truth, _ = _read_truth(domain, user_headings, predicted)
    partners = grade_tables.match(list(truth["image"]), list(predicted["image"]))
    pairs = {a: b for a, b in partners.items() if truth["grade"].iloc[a] >= 0}
    truth, table = truth.iloc[list(pairs)], predicted.iloc[list(pairs.values())]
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


class LabelledTarget(NamedTuple):
    """A target's labelled photographs, read once for any number of calls of `join`."""

    domain: str
    rows: pd.DataFrame
    digest: str


def read_labels(domain: manifest.Domain, user_headings: columns.Headings) -> LabelledTarget:
    truth, _ = _read_truth(domain, user_headings)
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


def _read_truth(
    domain: manifest.Domain, user_headings: columns.Headings, graded: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, Sequence[str]]:
    """A reader's sheet names no photographs, so those of the `graded` table stand in."""
    if domain.folder.is_dir():
        listing = domains.read(domain, user_headings)
        errors.require(listing.is_labelled, f"{domain.folder} has no labels; name a label file")
        return listing.rows, listing.notes
    sheet = reader_sheets.read(domain.folder, user_headings)
    if sheet is not None and graded is not None:
        notes = ["each photograph has its eye's grade", *grades.doubts(sheet["grade"])]
        return reader_sheets.per_photograph(sheet, graded, domain.folder), notes
    rows, notes = label_tables.merge(label_tables.require(domain.folder, user_headings).rows)
    return domains.describe(rows.assign(source=None, published="")), [
        *notes,
        *grades.doubts(rows["grade"]),
    ]
