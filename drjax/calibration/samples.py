"""Joins a site's labels to what a grader makes of its photographs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.calibration import fitting
from drjax.data.images import photographs as reading
from drjax.data.labels import columns, grades
from drjax.engines import calibrated
from drjax.evaluation import sampling, truth
from drjax.runtime import console, files
from drjax.screening import core, dust, intake, result_cache, results
from drjax.screening.engine import Engine


class Site(NamedTuple):
    """Without labels, its sample has every graded photograph."""

    sample: fitting.Sample
    notes: list[str]
    sources: Sequence[reading.Source] = ()  # Of the sample
    projections: Sequence[np.ndarray | None] = ()  # Of all graded photographs, for `drift`


class _Plain:
    """An engine with these dust maps and without its anchoring, which is where every fit starts."""

    def __init__(self, inner: Engine, maps: dust.Maps) -> None:
        own = inner.metadata
        self.metadata = own.with_dust(maps)._replace(decision=own.decision._replace(shift=0.0))
        if maps:  # The result cache must tell the answers apart.
            digest = files.digest_of([own.digest, dust.to_bytes(maps)])
            self.metadata = self.metadata._replace(digest=digest)
        self.runtime, self.prepare, self.answer = inner.runtime, inner.prepare, inner.answer


def of_table(table: pd.DataFrame, path: Path, labels: truth.Source | None) -> Site:
    """`table` is what `regrading.read` found at the path."""
    rows, notes = _attach(table, labels, path)
    rows = rows.assign(has_defect=rows["outcome"] == records.RETAKE, status="not graded")
    used, notes = _used(rows, labels, notes)
    site = Site(of_rows(used), notes)
    if labels:
        return site
    # Anchoring keeps the table's own referrals, and labels set them anew.
    is_kept = site.sample.has_findings | site.sample.refers
    return site._replace(sample=site.sample._replace(has_findings=is_kept))


def of_photographs(
    photographs: list[intake.Photograph],
    labels: truth.Source | None,
    engine: Engine,
    maps: dust.Maps = (),
    known: result_cache.ResultCache | None = None,
    keeps_embeddings: bool = False,
) -> Site:
    """Screens the photographs as the grader is, and again without the dust of those new maps.

    The photographs without a label are screened too, if their outcomes must give the weights.
    """
    readable = [photograph for photograph in photographs if not photograph.status]
    errors.require(readable, "no photograph can be read; drjax predict gives the reasons")
    rows, notes = _attach(_identities(readable), labels, "the photographs")
    if "weight" in rows or (labels and labels.is_unweighted):
        rows = rows[rows["truth"] != grades.BLANK]
    these, known = [readable[place] for place in rows.index], known or result_cache.ResultCache()
    before = core.screen(engine, these, known)
    after = rescreened(engine, these, maps, known, keeps_embeddings)
    rows = rows.reset_index(drop=True).join(rows_of(before, after))
    used, notes = _used(rows, labels, notes)
    # A fit goes into a model's head, whose logits have no floor.
    floor = float(np.finfo(np.float32).tiny) if engine.metadata.folder else calibrated.FLOOR
    return Site(
        sample=of_rows(used, floor),
        notes=notes,
        sources=[these[place].source for place in used.index],
        projections=[result.answer.projection for result in after if result.answer],
    )


def rescreened(
    engine: Engine,
    photographs: Sequence[intake.Photograph],
    maps: dust.Maps,
    known: result_cache.ResultCache | None = None,
    keeps_embeddings: bool = True,
) -> list[results.Result]:
    """Screens without the dust of those maps, and without any anchoring."""
    return core.screen(_Plain(engine, maps), photographs, known, keeps_embeddings=keeps_embeddings)


def rows_of(before: Sequence[results.Result], after: Sequence[results.Result]) -> pd.DataFrame:
    """Returns the present grades and outcomes, beside the answers from which a fit starts."""
    rows = [
        {
            "status": new.status if old.answer else old.status,
            "outcome": old.outcome,
            "grade": old.grade if old.answer and new.answer else grades.BLANK,
            "has_defect": bool(new.fault),
            "answer": new.answer,
        }
        for old, new in zip(before, after, strict=True)
    ]
    return pd.DataFrame(rows)


def of_rows(rows: pd.DataFrame, floor: float = calibrated.FLOOR) -> fitting.Sample:
    """`rows` are graded, as `rows_of` gives them, with `truth`, `weight` and whose they are."""
    answers = list(rows["answer"])
    probabilities = np.array([answer.probabilities for answer in answers], float)
    has_embeddings = all(answer.embedding is not None for answer in answers)
    return fitting.Sample(
        truth=rows["truth"].to_numpy(int),
        patients=rows["patient"].to_numpy(),
        visits=rows["visit"].to_numpy(),
        eyes=rows["eye"].to_numpy(),
        weights=rows["weight"].to_numpy(float),
        logits=np.log(np.maximum(probabilities, floor)).reshape(-1, records.NUM_GRADES),
        grades=rows["grade"].to_numpy(int),
        refers=(rows["outcome"] == records.REFER).to_numpy(),
        retakes=(rows["outcome"] == records.RETAKE).to_numpy(),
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
        return table.reset_index(drop=True).assign(
            patient="", visit="", eye="", truth=grades.BLANK
        ), []
    columns.require_five_grades(labels.user_headings, labels.domain.name)
    attached = truth.attach(table, labels, table_name)
    console.say(f"Labels read as {attached.labels.form}.")
    has_grade = attached.rows["truth"] >= 0
    errors.require(has_grade.any(), f"no photograph has a grade in {labels.domain.folder}")
    if attached.num_absent:
        attached.notes.append(f"Left out: {attached.num_absent} labels without a photograph.")
    return attached.rows, attached.notes


def _used(
    rows: pd.DataFrame, labels: truth.Source | None, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the rows of the sample with their `weight`, and the notes with those on that."""
    used = rows.assign(weight=1.0)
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
    return used, notes
