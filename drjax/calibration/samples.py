"""Joins a site's labels to what a grader makes of its photographs."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.calibration import fitting, regrading
from drjax.data import manifest
from drjax.data.labels import columns, grades
from drjax.engines import calibrated
from drjax.evaluation import grade_tables, sampling, truth
from drjax.runtime import console
from drjax.screening import core, intake, result_cache, results
from drjax.screening.engine import Engine, ModelMetadata


class Labels(NamedTuple):
    """Where the site's labels are, and how to read them."""

    domain: manifest.Domain
    user_headings: columns.Headings
    is_unweighted: bool = False


class Site(NamedTuple):
    sample: fitting.Sample
    notes: list[str]
    images: Sequence[str]  # Of the sample
    projections: np.ndarray | None = None  # Of all graded photographs. For `drift`, as is the next
    share_ungraded: float = 0.0


class _Unshifted:
    """An engine without its anchoring, as every fit starts from the grader's own answers."""

    def __init__(self, inner: Engine) -> None:
        self.metadata = inner.metadata._replace(
            decision=inner.metadata.decision._replace(shift=0.0)
        )
        self.runtime, self.prepare, self.answer = inner.runtime, inner.prepare, inner.answer


def of_table(path: Path, labels: Labels | None) -> Site:
    """Without labels, here and below, the sample has every graded photograph."""
    table, answers = regrading.read(path)
    rows, notes = _attach(table, labels, path)
    rows = rows.join(grade_tables.results(table, path))
    used, of_weights = _used(rows, labels is not None, bool(labels and labels.is_unweighted))
    is_referred = (used["outcome"] == records.REFER).to_numpy()
    has_findings = np.array([bool(results.other_findings(answers[x])) for x in used.index])
    sample = fitting.Sample(
        truth=used["truth"].to_numpy(int),
        patients=used["patient"].to_numpy(),
        weights=used["weight"].to_numpy(float),
        logits=calibrated.logits(used[records.PROBABILITY_COLUMNS].to_numpy()),
        grades=used["grade"].to_numpy(int),
        refers=is_referred,
        # Anchoring keeps the table's own referrals, and labels set them anew.
        has_findings=has_findings if labels else has_findings | is_referred,
        has_defect=(used["outcome"] == records.RETAKE).to_numpy(),
        embeddings=np.zeros((len(used), 0)),
    )
    return Site(sample, of_weights + notes, list(used["image"]))


def of_photographs(
    photographs: list[intake.Photograph],
    labels: Labels | None,
    engine: Engine,
    known: result_cache.ResultCache | None = None,
    has_linear_head: bool = False,
) -> Site:
    """Only a linear head can take up a new kernel.

    The photographs without a label are screened too, if their outcomes must give the weights.
    """
    readable = [x for x in photographs if not x.status]
    errors.require(readable, "no photograph can be read; drjax predict gives the reasons")
    rows, notes = _attach(_identities(readable), labels, "the photographs")
    is_labelled = rows["truth"].to_numpy() != grades.BLANK
    labelled = [readable[place] for place in np.flatnonzero(is_labelled)]
    plain, is_unweighted = _Unshifted(engine), bool(labels and labels.is_unweighted)
    screened = core.screen(plain, labelled, known, keeps_embeddings=has_linear_head)
    if is_unweighted or "weight" in rows:
        rows = rows[is_labelled]
    else:
        screened += core.screen(plain, [readable[x] for x in np.flatnonzero(~is_labelled)], known)
        rows = pd.concat([rows[is_labelled], rows[~is_labelled]])
    site = of_results(engine.metadata, screened, rows, is_unweighted)
    return site._replace(notes=[*site.notes, *notes])


def of_results(
    metadata: ModelMetadata,
    screened: Sequence[results.Result],
    labels: pd.DataFrame,
    is_unweighted: bool = False,
) -> Site:
    """From all of a site's results in memory, and for each its `truth`, which is -1 for no label.

    `labels` may also have a `weight`, and a `patient` and `eye` in place of the results' own.
    The results must be decided without the shift that the metadata may have.
    """
    rows = _identities(screened).assign(
        outcome=[x.outcome for x in screened],
        grade=[grades.BLANK if x.grade is None else x.grade for x in screened],
        **{name: column.to_numpy() for name, column in labels.items()},
    )
    _add_shift(rows, screened, metadata)
    used, notes = _used(rows, (rows["truth"] != grades.BLANK).any(), is_unweighted)
    graded = [screened[place] for place in used.index]
    answers = [x.answer for x in graded if x.answer]
    probabilities = np.array([x.probabilities for x in answers], float)
    if metadata.folder:  # The fit goes into its head, whose logits have no floor.
        logits = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
    else:
        logits = calibrated.logits(probabilities)
    has_embeddings = all(x.embedding is not None for x in answers)
    sample = fitting.Sample(
        truth=used["truth"].to_numpy(int),
        patients=used["patient"].to_numpy(),
        weights=used["weight"].to_numpy(float),
        logits=logits,
        grades=used["grade"].to_numpy(int),
        refers=(used["outcome"] == records.REFER).to_numpy(),
        has_findings=np.array([bool(results.other_findings(x)) for x in answers]),
        has_defect=np.array([bool(x.defect) or x.outcome == records.RETAKE for x in graded]),
        embeddings=np.array([x.embedding if has_embeddings else [] for x in answers]),
    )
    lost = rows.index[(rows["truth"] >= 0) & (rows["grade"] < 0)]
    faults = collections.Counter(screened[place].status for place in lost)
    notes += [f"Left out: {n} {x}." for x, n in faults.items()]
    projections = [
        x.answer.projection for x in screened if x.answer and x.answer.projection is not None
    ]
    share_ungraded = float(np.mean(rows["grade"] < 0))
    images = list(used["image"])
    return Site(
        sample, notes, images, np.array(projections) if projections else None, share_ungraded
    )


def _add_shift(
    rows: pd.DataFrame, screened: Sequence[results.Result], metadata: ModelMetadata
) -> None:
    """Gives the rows the grades and referrals that the grader has with its present anchoring."""
    answers = [results.anchored(metadata, x.answer) for x in screened if x.answer]
    if metadata.decision.shift and answers:
        places, shifted = (
            rows.index[rows["grade"] >= 0],
            np.array([x.probabilities for x in answers]),
        )
        was_referred = np.array([bool(x.refers) for x in screened if x.answer])
        rows.loc[places, "grade"] = metadata.decision.grades(shifted)
        rows.loc[places[metadata.decision.refers(shifted) & ~was_referred], "outcome"] = (
            records.REFER
        )


def _identities(photographs: Sequence[intake.Photograph | results.Result]) -> pd.DataFrame:
    rows = [(x.image, x.who.patient, x.who.eye, x.who.visit) for x in photographs]
    return pd.DataFrame(rows, columns=["image", "patient", "eye", "visit"], dtype=object)


def _attach(
    table: pd.DataFrame, labels: Labels | None, source: object
) -> tuple[pd.DataFrame, list[str]]:
    if labels is None:
        return table[["image"]].reset_index(drop=True).assign(patient="", truth=grades.BLANK), []
    domain, user_headings, is_unweighted = labels
    columns.require_five_grades(user_headings, domain.name)
    attached = truth.attach(table, domain, user_headings, source, takes_weights=not is_unweighted)
    console.say(f"Labels read as {attached.form}.")
    absent = [f"Left out: {attached.num_absent} labels without a photograph."]
    errors.require(
        (attached.rows["truth"] >= 0).any(), f"no photograph has a grade in {domain.folder}"
    )
    return attached.rows, attached.notes + (absent if attached.num_absent else [])


def _used(
    rows: pd.DataFrame, has_labels: bool, is_unweighted: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The rows to fit to, with their weights, and a note on those."""
    used, notes = rows.assign(weight=1.0), []
    if has_labels:
        weighed = sampling.as_they_are(rows) if is_unweighted else sampling.weigh(rows)
        errors.require(not weighed.is_blind, weighed.note)
        used, notes = weighed.rows[rows["truth"] >= 0], [weighed.note] if weighed.note else []
    used = used[used["grade"] >= 0]
    kind = "labelled photograph" if has_labels else "photograph"
    errors.require(len(used), f"no {kind} could be graded; drjax predict gives the reasons")
    return used, notes
