"""Scores saved predictions against held-out grades, which only this and `truth` read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import domains, manifest
from drjax.data.labels import columns, grades
from drjax.evaluation import (
    bootstrap,
    comparison,
    grade_tables,
    referral,
    sampling,
    scorecard,
    truth,
)
from drjax.runtime import files

FORMAT_VERSION = 1  # Of metrics.json


def hold_out(domain: manifest.Domain, user_headings: columns.Headings) -> manifest.Listing:
    """Returns a target's photographs without their grades. A faulty label file is refused here."""
    listing = domains.read_grades(domain, user_headings)
    return listing._replace(rows=listing.rows.assign(grade=grades.BLANK), cells=None)


def score(
    predictions: Path, domain: manifest.Domain, user_headings: columns.Headings
) -> dict[str, Any]:
    """Scores a run. As in the papers, a defect removes no photograph: `refer` decides."""
    tables = grade_tables.read_pair(predictions, None, domain.name)
    tables = tables._replace(after=grade_tables.for_benchmark(tables.after))
    if tables.before is not None:
        tables = tables._replace(before=grade_tables.for_benchmark(tables.before))
    return evaluate(tables, truth.Source(domain, user_headings))[0]


def evaluate(
    tables: grade_tables.Pair, source: truth.Source, by: Sequence[str] = ()
) -> tuple[dict[str, Any], sampling.Sample]:
    """Scores a table of grades against one domain's labels, counting what could not be scored.

    Unadapted grades are compared on the photographs that have both. `by` has headings.
    """
    domain, user_headings, is_unweighted, counts_findings = source
    attached, before = truth.attach(tables.after, source, tables.path), tables.before
    rows, labels = attached.rows, attached.labels
    if counts_findings:
        has_finding = truth.referable_by_finding(attached.cells, domain.folder)
        rows = rows.assign(referable=has_finding & (rows["truth"] != grades.BLANK))
    by_name = {
        name: scorecard.groups_of(name, grade_tables.cells(rows), attached.cells) for name in by
    }
    further = {name: cells for name, cells in by_name.items() if cells.notna().all()}
    if before is not None:
        further["the unadapted outcome"] = before["outcome"]
    is_english = columns.scale(columns.for_domain(user_headings, domain.name)) is grades.ENGLAND
    sample = sampling.weigh(rows, further, is_unweighted)._replace(is_english=is_english)
    scores = scorecard.score(sample)
    is_labelled, is_graded = rows["truth"] >= 0, rows["grade"] >= 0
    left_out = {}
    if before is not None:
        columns.require_five_grades(user_headings, domain.name)
        errors.require(not sample.is_blind, sample.note)
        scores |= _compared(sample.rows.assign(outcome=rows[tables.compared]), before)
        had_grade = before["grade"] >= 0
        left_out["graded only without adaptation"] = np.sum(is_labelled & ~is_graded & had_grade)
        left_out["graded only with adaptation"] = np.sum(is_labelled & is_graded & ~had_grade)
        is_graded |= had_grade
    left_out["not graded"] = np.sum(is_labelled & ~is_graded)
    left_out["without a label"] = np.sum(~is_labelled)
    left_out["labelled but absent from the predictions"] = attached.num_absent
    scores["left_out"] = {reason: int(count) for reason, count in left_out.items() if count}
    scores["read"] = f"Labels read as {labels.form}. Grades read as {tables.form}."
    scores["readers"] = labels.agreement and labels.agreement._asdict()
    scores["by"] = {name: scorecard.by_group(sample, cells) for name, cells in by_name.items()}
    scores["notes"] += [f"Left out: {n} {reason}." for reason, n in scores["left_out"].items()]
    if count := np.sum(referral.is_referable(rows) & (rows["truth"] < records.REFERABLE_GRADE)):
        scores["notes"].append(f"{count} labels are referable for another reason than their grade.")
    scores["notes"] += attached.notes + [f"Grades: {doubt}." for doubt in grade_tables.doubts(rows)]
    return scores, sample


def details(scores: dict[str, Any], sample: sampling.Sample) -> dict[str, Any]:
    """Returns what `drjax evaluate` writes under `outcomes`, from the results of `evaluate`."""
    wrong = scorecard.wrong_eyes(sample)
    return {
        "photographs": {key: scores[key] for key in (*referral.RATES, "intervals", "counts")},
        "eyes": scores["by_eye"],
        "thresholds": scorecard.thresholds(sample),
        "missed": [eye for eye in wrong if eye["fault"] == scorecard.MISSED],
        "wrong": wrong,
    }


class LabelledTarget(NamedTuple):
    domain: str
    source: truth.Source
    digest: str  # It changes whenever the labels do.


def read_labels(domain: manifest.Domain, user_headings: columns.Headings) -> LabelledTarget:
    rows = truth.read(domain, user_headings).rows.query("grade >= 0")
    # The sheet's own columns may be weights.
    content = pd.concat([rows[["image", "grade", "patient"]], grade_tables.cells(rows)], axis=1)
    digest = files.digest_of(content.to_numpy().tolist())
    return LabelledTarget(domain.name, truth.Source(domain, user_headings), digest)


def as_scored(
    predictions: Path, domain: manifest.Domain, user_headings: columns.Headings
) -> sampling.Sample:
    """Returns each photograph's `outcome` and `weight`, as `score` takes them."""
    return sampling.weigh(_of_run(predictions, truth.Source(domain, user_headings)).rows)


def join(predictions: Path, labelled: LabelledTarget) -> tuple[np.ndarray, bootstrap.Graded]:
    """Returns a run's images and grades in the labels' order, which pairs the resamples of runs."""
    attached = _of_run(predictions, labelled.source)
    listed = attached.labels.rows.reset_index(drop=True).query("grade >= 0")
    rows = attached.rows.dropna(subset="label_row").set_index("label_row").reindex(listed.index)
    answers = rows["grade"].fillna(grades.BLANK).to_numpy(int)
    probabilities = np.where(answers[:, None] >= 0, rows[records.PROBABILITY_COLUMNS], 0.0)
    true_grades, patients = listed["grade"].to_numpy(int), listed["patient"].to_numpy()
    return rows["image"].to_numpy(), bootstrap.Graded(true_grades, patients, answers, probabilities)


def changes(predictions: Path, unadapted: Path | None, domain: str) -> dict[str, Any] | None:
    """Returns how adaptation moved the grades, if there are unadapted ones. It needs no labels."""
    return changes_in(grade_tables.read_pair(predictions, unadapted, domain))


def changes_in(tables: grade_tables.Pair) -> dict[str, Any] | None:
    if tables.before is None:
        return None
    new, old = tables.after["grade"].to_numpy(), tables.before["grade"].to_numpy()
    moves = comparison.changes(new[(new >= 0) & (old >= 0)], old[(new >= 0) & (old >= 0)])
    if lost := np.sum((new < 0) & (old >= 0)):
        moves["warnings"].append(f"{lost} photographs have a grade only without adaptation.")
    return moves


def _of_run(predictions: Path, source: truth.Source) -> truth.Attached:
    table = grade_tables.for_benchmark(grade_tables.read(predictions, source.domain.name))
    return truth.attach(table, source, predictions)


def _compared(rows: pd.DataFrame, before: pd.DataFrame) -> dict[str, Any]:
    """Returns both sides' scores of the grades, and their differences."""
    earlier = before.assign(**rows[["patient", "truth", "weight"]])
    is_used = (rows["truth"] >= 0) & (rows["grade"] >= 0) & (earlier["grade"] >= 0)
    later_scores = scorecard.of_grades(rows[is_used])
    del later_scores["notes"]
    return later_scores | {
        "unadapted": scorecard.of_grades(earlier[is_used]),
        "difference": comparison.paired(rows[is_used], earlier[is_used]),
    }
