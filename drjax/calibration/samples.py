"""Joins a site's labels to what a grader makes of its photographs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.calibration import fitting
from drjax.data.labels import columns, grades
from drjax.engines import calibrated
from drjax.evaluation import sampling, truth
from drjax.runtime import console
from drjax.screening import core, intake, result_cache, results
from drjax.screening.engine import Engine


class Site(NamedTuple):
    """Without labels, its sample has every graded photograph."""

    sample: fitting.Sample
    notes: list[str]
    images: Sequence[str]  # Of the sample
    projections: np.ndarray  # Of all graded photographs, for `drift`
    share_ungraded: float


class _Unshifted:
    """An engine without its anchoring, as every fit starts from the grader's own answers."""

    def __init__(self, inner: Engine) -> None:
        decision = inner.metadata.decision._replace(shift=0.0)
        self.metadata = inner.metadata._replace(decision=decision)
        self.runtime, self.prepare, self.answer = inner.runtime, inner.prepare, inner.answer


def of_table(table: pd.DataFrame, path: Path, labels: truth.Source | None) -> Site:
    """`table` is what `regrading.read` found at the path."""
    rows, notes = _attach(table, labels, path)
    rows = rows.assign(has_defect=rows["outcome"] == records.RETAKE, status="not graded")
    site = _site(rows, labels, notes, calibrated.FLOOR)
    if labels:
        return site
    # Anchoring keeps the table's own referrals, and labels set them anew.
    is_kept = site.sample.has_findings | site.sample.refers
    return site._replace(sample=site.sample._replace(has_findings=is_kept))


def of_photographs(
    photographs: list[intake.Photograph],
    labels: truth.Source | None,
    engine: Engine,
    known: result_cache.ResultCache | None = None,
    has_linear_head: bool = False,
) -> Site:
    """Only a linear head can take up a new kernel.

    The photographs without a label are screened too, if their outcomes must give the weights.
    """
    readable = [photograph for photograph in photographs if not photograph.status]
    errors.require(readable, "no photograph can be read; drjax predict gives the reasons")
    rows, notes = _attach(_identities(readable), labels, "the photographs")
    labelled = list(rows.index[rows["truth"] != grades.BLANK])
    has_weights = "weight" in rows or (labels and labels.is_unweighted)
    others = [] if has_weights else list(rows.index[rows["truth"] == grades.BLANK])
    plain, screened = _Unshifted(engine), []
    for places, keeps_embeddings in (labelled, has_linear_head), (others, False):
        chosen = [readable[place] for place in places]
        screened += core.screen(plain, chosen, known, keeps_embeddings=keeps_embeddings)
    rows = rows.loc[labelled + others].reset_index(drop=True).join(rows_of(screened))
    # A fit goes into a model's head, whose logits have no floor.
    floor = float(np.finfo(np.float32).tiny) if engine.metadata.folder else calibrated.FLOOR
    if engine.metadata.decision.shift:  # The labels were drawn by the anchored grader's results.
        graded = rows[rows["grade"] >= 0]
        sample = of_rows(graded.assign(weight=1.0), floor)
        before = sample.under(calibrated.Calibration(plain.metadata.decision))
        now = sample.under(calibrated.Calibration(engine.metadata.decision))
        rows.loc[graded.index, "grade"] = now.grades
        rows.loc[graded.index[now.refers & ~before.refers], "outcome"] = records.REFER
    return _site(rows, labels, notes, floor)


def rows_of(screened: Sequence[results.Result]) -> pd.DataFrame:
    rows = [
        {
            "status": result.status,
            "outcome": result.outcome,
            "grade": grades.BLANK if result.grade is None else result.grade,
            "has_defect": bool(result.defect) or result.outcome == records.RETAKE,
            "answer": result.answer,
        }
        for result in screened
    ]
    return pd.DataFrame(rows)


def of_rows(rows: pd.DataFrame, floor: float = calibrated.FLOOR) -> fitting.Sample:
    """`rows` are graded, as `rows_of` gives them, and have a `truth`, `patient` and `weight`."""
    answers = list(rows["answer"])
    probabilities = np.array([answer.probabilities for answer in answers], float)
    has_embeddings = all(answer.embedding is not None for answer in answers)
    return fitting.Sample(
        truth=rows["truth"].to_numpy(int),
        patients=rows["patient"].to_numpy(),
        weights=rows["weight"].to_numpy(float),
        logits=np.log(np.maximum(probabilities, floor)).reshape(-1, records.NUM_GRADES),
        grades=rows["grade"].to_numpy(int),
        refers=(rows["outcome"] == records.REFER).to_numpy(),
        has_findings=np.array([bool(results.other_findings(answer)) for answer in answers], bool),
        has_defect=rows["has_defect"].to_numpy(bool),
        embeddings=np.array([answer.embedding if has_embeddings else [] for answer in answers]),
    )


def _identities(photographs: Sequence[intake.Photograph]) -> pd.DataFrame:
    who = pd.DataFrame([photograph.who for photograph in photographs], dtype=object)
    images = [photograph.image for photograph in photographs]
    return who[["scope", "patient", "eye", "visit"]].assign(image=images)


def _attach(
    table: pd.DataFrame, labels: truth.Source | None, table_name: object
) -> tuple[pd.DataFrame, list[str]]:
    if labels is None:
        return table.reset_index(drop=True).assign(patient="", truth=grades.BLANK), []
    columns.require_five_grades(labels.user_headings, labels.domain.name)
    attached = truth.attach(table, labels, table_name)
    console.say(f"Labels read as {attached.labels.form}.")
    has_grade = attached.rows["truth"] >= 0
    errors.require(has_grade.any(), f"no photograph has a grade in {labels.domain.folder}")
    if attached.num_absent:
        attached.notes.append(f"Left out: {attached.num_absent} labels without a photograph.")
    return attached.rows, attached.notes


def _site(rows: pd.DataFrame, labels: truth.Source | None, notes: list[str], floor: float) -> Site:
    is_graded, used = rows["grade"] >= 0, rows.assign(weight=1.0)
    if labels:
        weighed = sampling.weigh(rows, is_unweighted=labels.is_unweighted)
        errors.require(not weighed.is_blind, weighed.note)
        used = weighed.rows[rows["truth"] >= 0]
        lost = used["status"][used["grade"] < 0].value_counts(sort=False)
        left_out = [f"Left out: {count} {status}." for status, count in lost.items()]
        notes = list(filter(None, [weighed.note, *left_out, *notes]))
    used = used[used["grade"] >= 0]
    kind = "labelled photograph" if labels else "photograph"
    errors.require(len(used), f"no {kind} could be graded; drjax predict gives the reasons")
    projections = np.array([answer.projection for answer in rows["answer"][is_graded]])
    share_ungraded = float(np.mean(~is_graded))
    return Site(of_rows(used, floor), notes, list(used["image"]), projections, share_ungraded)
