"""Joins a site's labels to what a grader makes of its photographs."""

import collections
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors
from drjax.data import manifest, patients
from drjax.data.labels import columns
from drjax.engines import calibrated
from drjax.evaluation import grade_tables, scoring
from drjax.screening import core, intake, ledger, results
from drjax.screening.engine import Engine
from drjax.sites import fitting, regrading


class Site(NamedTuple):
    sample: fitting.Sample
    notes: list[str]
    sketches: np.ndarray | None = None  # For `drift`, as are the next
    is_poor: np.ndarray | None = None
    num_ungraded: int = 0


def of_table(path: Path, labels: manifest.Domain, user_headings: columns.Headings) -> Site:
    table, probabilities = regrading.read(path)
    table = table[table["grade"] >= 0]
    places, truth, notes = scoring.labelled(table, labels, user_headings)
    sample = fitting.Sample(
        truth["grade"].to_numpy(int),
        truth["patient"].to_numpy(),
        calibrated.logits(probabilities[places]),
        table["grade"].to_numpy(int)[places],
        grade_tables.referrals(table, path)[places],
        np.zeros(len(places), bool),
        np.zeros((len(places), 0)),
    )
    return Site(sample, notes)


def of_photographs(
    photographs: list[intake.Photograph],
    labels: manifest.Domain,
    user_headings: columns.Headings,
    engine: Engine,
    known: ledger.Ledger | None = None,
    has_linear_head: bool = False,
) -> Site:
    """Screens the photographs that have a label. Only a linear head can take up a new kernel."""
    readable = [x for x in photographs if not x.status]
    listed = pd.DataFrame(
        [x.who for x in readable], columns=patients.Identity._fields, dtype=object
    )
    listed["image"] = [x.image for x in readable]
    places, truth, notes = scoring.labelled(listed, labels, user_headings)
    screened = core.screen(
        engine, [readable[place] for place in places], known, keeps_embeddings=has_linear_head
    )
    is_graded = np.array([x.answer is not None for x in screened], bool)
    graded, answers = [x for x in screened if x.answer], [x.answer for x in screened if x.answer]
    errors.require(
        graded, "no labelled photograph could be graded; drjax predict gives the reasons"
    )
    probabilities = np.array([x.probabilities for x in answers], float)
    if engine.card.folder:  # The fit goes into its head, whose logits have no floor.
        logits = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
    else:
        logits = calibrated.logits(probabilities)
    sample = fitting.Sample(
        truth["grade"].to_numpy(int)[is_graded],
        truth["patient"].to_numpy()[is_graded],
        logits,
        np.array([x.grade for x in graded]),
        np.array([x.refers for x in graded]),
        np.array([bool(results.other_findings(x)) for x in answers]),
        np.array([x.embedding if has_linear_head else [] for x in answers]),
    )
    faults = collections.Counter(x.status for x in screened if not x.answer)
    notes += [f"Left out: {count} {status}." for status, count in faults.items()]
    sketches = None if answers[0].sketch is None else np.array([x.sketch for x in answers])
    return Site(sample, notes, sketches, np.array([bool(x.flaw) for x in graded]), faults.total())
