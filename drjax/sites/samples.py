"""Joins a site's labels to what a grader makes of its photographs."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import manifest
from drjax.data.labels import columns, grades
from drjax.engines import calibrated
from drjax.evaluation import grade_tables, sampling, truth
from drjax.runtime import console
from drjax.screening import core, intake, ledger, results
from drjax.screening.engine import Card, Engine
from drjax.sites import fitting, regrading


class Labels(NamedTuple):
    """Where the site's labels are, and how to read them."""

    domain: manifest.Domain
    user_headings: columns.Headings
    is_unweighted: bool = False


class Site(NamedTuple):
    sample: fitting.Sample
    notes: list[str]
    images: Sequence[str]  # Of the sample
    sketches: np.ndarray | None = None  # Of all graded photographs. For `drift`, as is the next
    share_ungraded: float = 0.0


def of_table(path: Path, labels: Labels) -> Site:
    table, _ = regrading.read(path)
    rows, notes = _attach(table, labels, path)
    rows = rows.join(grade_tables.results(table, path))
    weighed = _weigh(rows, labels.is_unweighted)
    used = weighed.rows[(rows["truth"] >= 0) & (rows["grade"] >= 0)]
    nothing = np.zeros(len(used), bool)
    sample = fitting.Sample(
        truth=used["truth"].to_numpy(int),
        patients=used["patient"].to_numpy(),
        weights=used["weight"].to_numpy(float),
        logits=calibrated.logits(used[records.PROBABILITY_COLUMNS].to_numpy()),
        grades=used["grade"].to_numpy(int),
        refers=(used["outcome"] == records.REFER).to_numpy(),
        has_findings=nothing,
        is_flawed=(used["outcome"] == records.RETAKE).to_numpy(),
        embeddings=np.zeros((len(used), 0)),
    )
    return Site(sample, [*filter(None, [weighed.note]), *notes], list(used["image"]))


def of_photographs(
    photographs: list[intake.Photograph],
    labels: Labels,
    engine: Engine,
    known: ledger.Ledger | None = None,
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
    screened = core.screen(engine, labelled, known, keeps_embeddings=has_linear_head)
    if labels.is_unweighted or "weight" in rows:
        rows = rows[is_labelled]
    else:
        screened += core.screen(engine, [readable[x] for x in np.flatnonzero(~is_labelled)], known)
        rows = pd.concat([rows[is_labelled], rows[~is_labelled]])
    site = of_results(engine.card, screened, rows, labels.is_unweighted)
    return site._replace(notes=[*site.notes, *notes])


def of_results(
    card: Card,
    screened: Sequence[results.Result],
    labels: pd.DataFrame,
    is_unweighted: bool = False,
) -> Site:
    """From all of a site's results in memory, and for each its `truth`, which is -1 for no label.

    `labels` may also have a `weight`, and a `patient` and `eye` in place of the results' own.
    """
    rows = _identities(screened).assign(
        outcome=[x.outcome for x in screened],
        grade=[grades.BLANK if x.grade is None else x.grade for x in screened],
        **{name: column.to_numpy() for name, column in labels.items()},
    )
    weighed = _weigh(rows, is_unweighted)
    used = weighed.rows[(rows["truth"] >= 0) & (rows["grade"] >= 0)]
    errors.require(
        len(used), "no labelled photograph could be graded; drjax predict gives the reasons"
    )
    graded = [screened[place] for place in used.index]
    answers = [x.answer for x in graded if x.answer]
    probabilities = np.array([x.probabilities for x in answers], float)
    if card.folder:  # The fit goes into its head, whose logits have no floor.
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
        is_flawed=np.array([bool(x.flaw) or x.outcome == records.RETAKE for x in graded]),
        embeddings=np.array([x.embedding if has_embeddings else [] for x in answers]),
    )
    lost = rows.index[(rows["truth"] >= 0) & (rows["grade"] < 0)]
    faults = collections.Counter(screened[place].status for place in lost)
    notes = [weighed.note] * bool(weighed.note) + [f"Left out: {n} {x}." for x, n in faults.items()]
    sketches = [x.answer.sketch for x in screened if x.answer and x.answer.sketch is not None]
    share_ungraded = float(np.mean(rows["grade"] < 0))
    images = list(used["image"])
    return Site(sample, notes, images, np.array(sketches) if sketches else None, share_ungraded)


def _identities(photographs: Sequence[intake.Photograph | results.Result]) -> pd.DataFrame:
    rows = [(x.image, x.who.patient, x.who.eye, x.who.visit) for x in photographs]
    return pd.DataFrame(rows, columns=["image", "patient", "eye", "visit"], dtype=object)


def _attach(table: pd.DataFrame, labels: Labels, source: object) -> tuple[pd.DataFrame, list[str]]:
    domain, user_headings, is_unweighted = labels
    columns.require_five_grades(user_headings, domain.name)
    attached = truth.attach(table, domain, user_headings, source, takes_weights=not is_unweighted)
    console.say(f"Labels read as {attached.form}.")
    absent = [f"Left out: {attached.num_absent} labels without a photograph."]
    return attached.rows, attached.notes + (absent if attached.num_absent else [])


def _weigh(rows: pd.DataFrame, is_unweighted: bool) -> sampling.Sample:
    weighed = sampling.as_they_are(rows) if is_unweighted else sampling.weigh(rows)
    errors.require(not weighed.is_blind, weighed.note)
    return weighed
