"""Scores saved predictions against held-out grades, which only this and `truth` read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import domains, manifest
from drjax.data.labels import columns, grades, label_tables
from drjax.evaluation import (
    bootstrap,
    comparison,
    grade_tables,
    groups,
    referral,
    sampling,
    scorecard,
    truth,
)
from drjax.runtime import files

FORMAT_VERSION = 1  # Of metrics.json


class Choices(NamedTuple):
    """Those of `drjax evaluate`."""

    by: Sequence[str] = ()  # Headings
    is_unweighted: bool = False


def hold_out(domain: manifest.Domain, user_headings: columns.Headings) -> manifest.Listing:
    """A target's photographs without their grades. A faulty label file is refused here."""
    listing = domains.read_grades(domain, user_headings)
    return listing._replace(rows=listing.rows.assign(grade=grades.BLANK), cells=None)


def score(
    predictions: Path, domain: manifest.Domain, user_headings: columns.Headings
) -> dict[str, Any]:
    """A run's scores. As in the papers, a defect removes no photograph: `refer` decides."""
    tables = grade_tables.read_pair(predictions, None, domain.name)
    tables = tables._replace(after=grade_tables.for_benchmark(tables.after, predictions))
    if tables.before is not None:
        tables = tables._replace(before=grade_tables.for_benchmark(tables.before, predictions))
    return evaluate(tables, domain, user_headings, Choices())[0]


def evaluate(
    tables: grade_tables.Pair,
    domain: manifest.Domain,
    user_headings: columns.Headings,
    choices: Choices,
) -> tuple[dict[str, Any], sampling.Sample]:
    """Scores a table of grades against one domain's labels, counting what could not be scored.

    In place of its folder, the domain may have a label file alone. Unadapted grades are compared
    on the photographs that have both.
    """
    table, path = tables.after.reset_index(drop=True), tables.path
    labels = truth.attach(table, domain, user_headings, path, not choices.is_unweighted)
    rows = labels.rows.join(grade_tables.results(tables.after, path))
    own_cells = table.filter(regex=f"^{label_tables.CELL}")
    by_name = {name: groups.find(name, own_cells, labels.cells) for name in choices.by}
    further = {name: cells for name, cells in by_name.items() if cells.notna().all()}
    before = None
    if tables.before is not None:
        before = grade_tables.results(tables.before, tables.before_path)
        further["the unadapted outcome"] = before["outcome"]
    sample = sampling.as_they_are(rows) if choices.is_unweighted else sampling.weigh(rows, further)
    is_english = columns.scale(columns.for_domain(user_headings, domain.name)) is grades.ENGLAND
    scores = scorecard.score(sample, is_english)
    is_labelled, is_graded = rows["truth"] >= 0, rows["grade"] >= 0
    left_out = {}
    if before is not None:
        columns.require_five_grades(user_headings, domain.name)
        errors.require(not sample.is_blind, sample.note)
        scores |= _compared(sample.rows, before, tables)
        had_grade = before["grade"] >= 0
        left_out["graded only without adaptation"] = np.sum(is_labelled & ~is_graded & had_grade)
        left_out["graded only with adaptation"] = np.sum(is_labelled & is_graded & ~had_grade)
        is_graded |= had_grade
    left_out["not graded"] = np.sum(is_labelled & ~is_graded)
    left_out["without a label"] = np.sum(~is_labelled)
    left_out["labelled but absent from the predictions"] = labels.num_absent
    scores["left_out"] = {reason: int(count) for reason, count in left_out.items() if count}
    scores["read"] = f"Labels read as {labels.form}. Grades read as {tables.form}."
    scores["readers"] = labels.agreement and labels.agreement._asdict()
    scores["by"] = {name: scorecard.by_group(sample, x, is_english) for name, x in by_name.items()}
    scores["notes"] += [f"Left out: {n} {reason}." for reason, n in scores["left_out"].items()]
    scores["notes"] += labels.notes + [f"Grades: {x}." for x in grade_tables.doubts(table, path)]
    return scores, sample


def details(scores: dict[str, Any], sample: sampling.Sample) -> dict[str, Any]:
    """What `drjax evaluate` writes under `outcomes`, from the results of `evaluate`."""
    is_english = scores["scale"] == "england"
    wrong = scorecard.wrong_eyes(sample.rows, is_english)
    return {
        "photographs": {key: scores[key] for key in (*referral.RATES, "intervals", "counts")},
        "eyes": scores["by_eye"],
        "thresholds": scorecard.thresholds(sample, is_english),
        "missed": [eye for eye in wrong if eye["fault"] == scorecard.MISSED],
        "wrong": wrong,
    }


class LabelledTarget(NamedTuple):
    """A target's labelled photographs, read once for any number of calls of `join`."""

    domain: str
    rows: pd.DataFrame
    digest: str


def read_labels(domain: manifest.Domain, user_headings: columns.Headings) -> LabelledTarget:
    listed = truth.read(domain, user_headings).rows
    rows = listed[listed["grade"] >= 0][["image", "grade", "patient"]]
    further = listed.filter(regex=f"^{label_tables.CELL}").loc[rows.index]  # They may be weights.
    content = pd.concat([rows, further], axis=1).to_numpy().tolist()
    return LabelledTarget(domain.name, rows, files.digest_of(content))


def as_scored(
    predictions: Path, domain: manifest.Domain, user_headings: columns.Headings
) -> sampling.Sample:
    """Each photograph's `outcome` and `weight`, as `score` takes them."""
    table = grade_tables.for_benchmark(grade_tables.read(predictions, domain.name), predictions)
    labels = truth.attach(table, domain, user_headings, predictions)
    return sampling.weigh(labels.rows.join(grade_tables.results(table, predictions)))


def join(predictions: Path, labelled: LabelledTarget) -> tuple[np.ndarray, bootstrap.Graded]:
    """The grades of a run that has been scored, beside the labels and in their order.

    The first result names each photograph as the predictions do.
    """
    predicted, listed = grade_tables.read(predictions, labelled.domain), labelled.rows
    partners = grade_tables.match(list(listed["image"]), list(predicted["image"]))
    rows = predicted.reset_index(drop=True).reindex([partners.get(n) for n in range(len(listed))])
    answers = rows["grade"].fillna(grades.BLANK).to_numpy(int)
    probabilities = np.zeros((len(rows), records.NUM_GRADES))
    probabilities[answers >= 0] = grade_tables.probabilities(rows[answers >= 0], predictions)
    labels = listed["grade"].to_numpy(int), listed["patient"].to_numpy()
    return rows["image"].to_numpy(), bootstrap.Graded(*labels, answers, probabilities)


def changes(predictions: Path, unadapted: Path | None, domain: str) -> dict[str, Any] | None:
    """How adaptation moved the grades, if there are unadapted ones. It needs no labels."""
    return changes_in(grade_tables.read_pair(predictions, unadapted, domain))


def changes_in(tables: grade_tables.Pair) -> dict[str, Any] | None:
    if tables.before is None:
        return None
    new, old = tables.after["grade"].to_numpy(), tables.before["grade"].to_numpy()
    moves = comparison.changes(new[(new >= 0) & (old >= 0)], old[(new >= 0) & (old >= 0)])
    if lost := np.sum((new < 0) & (old >= 0)):
        moves["warnings"].append(f"{lost} photographs have a grade only without adaptation.")
    return moves


def _compared(
    rows: pd.DataFrame, before: pd.DataFrame, tables: grade_tables.Pair
) -> dict[str, Any]:
    """Both sides' scores of the grades, and their differences."""
    if tables.before is not None and "outcome" not in tables.before:  # Like with like
        rows = rows.assign(outcome=grade_tables.by_referral(tables.after, tables.path))
    earlier = rows[["patient", "truth", "weight"]].join(before)
    is_used = (rows["truth"] >= 0) & (rows["grade"] >= 0) & (earlier["grade"] >= 0)
    later_scores = scorecard.of_grades(rows[is_used])
    del later_scores["notes"]
    return later_scores | {
        "unadapted": scorecard.of_grades(earlier[is_used]),
        "difference": comparison.paired(rows[is_used], earlier[is_used]),
    }
