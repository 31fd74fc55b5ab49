"""Joins a site's labels to what a grader makes of its photographs."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import manifest
from drjax.data.images import photographs
from drjax.data.labels import columns
from drjax.evaluation import grade_tables, scoring
from drjax.graders import batching, daily, gradebook, model, outside
from drjax.models import classifier
from drjax.runtime import console, mesh
from drjax.screening import examination, flaws, intake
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
        outside.logits(probabilities[places]),
        table["grade"].to_numpy(int)[places],
        grade_tables.referrals(table, path)[places],
        np.zeros(len(places), bool),
        np.zeros((len(places), 0)),
    )
    return Site(sample, notes)


def of_photographs(
    taken: intake.Intake,
    labels: manifest.Domain,
    user_headings: columns.Headings,
    grader: daily.AnyGrader,
) -> Site:
    """Grades only the photographs that have a label, with the checks of `predict`."""
    listed = taken.who.assign(image=[path.as_posix() for path in taken.paths])
    listed = listed[np.array(taken.statuses) == ""]
    places, truth, notes = scoring.labelled(listed, labels, user_headings)
    paths = [taken.paths[row] for row in listed.index[places]]
    statuses: list[str] = []
    found: list[str] = []

    def crops() -> Iterator[np.ndarray]:
        size, kinds = grader.crop_size, grader.kinds
        seen = photographs.in_parallel(lambda path: examination.examine(path, size, kinds), paths)
        for status, flaw, pixels in console.progress(seen, "Grading", len(paths), "photograph"):
            statuses.append(status)
            found.append(flaw)
            if pixels is not None:
                yield pixels

    answers, logits, embeddings = _measure(grader, crops())
    table = gradebook.screened(list(map(str, paths)), statuses, answers, grader.decision)
    is_graded = (table["status"] == records.OK).to_numpy()
    kept, graded = is_graded[np.array(statuses) == records.OK], table[is_graded]
    sample = fitting.Sample(
        truth["grade"].to_numpy(int)[is_graded],
        truth["patient"].to_numpy()[is_graded],
        logits[kept].astype(float),
        graded["grade"].to_numpy(int),
        graded["refer"].to_numpy(bool),
        answers.checks.get(model.OEDEMA, np.zeros(len(kept)))[kept] > 0,
        embeddings[kept],
    )
    faults = collections.Counter(table["status"][~is_graded])
    notes += [f"Left out: {count} {status}." for status, count in faults.items()]
    poor = table.get("poor_quality", pd.Series(0, table.index)).fillna(0).to_numpy(bool)
    is_poor = (poor | np.isin(found, list(flaws.REMEDIES)))[is_graded]
    sketches = None if answers.sketches is None else answers.sketches[kept]
    return Site(sample, notes, sketches, is_poor, faults.total())


def _measure(
    grader: daily.AnyGrader, crops: Iterator[np.ndarray]
) -> tuple[model.Answers, np.ndarray, np.ndarray]:
    """The answers, the logits, and the embeddings if a head reads them directly."""
    nothing = model.Answers(np.empty((0, records.NUM_GRADES)), {})
    if not isinstance(grader, model.Grader):
        answers = batching.join([nothing, *grader.answer_by_batch(crops)])
        return answers, outside.logits(answers.probabilities), answers.probabilities[:, :0]
    # The lesions' maps are large, and not needed.
    parts = [x._replace(lesions=None) for x in grader.measure_by_batch(crops)]
    errors.require(parts, "no labelled photograph could be graded; drjax predict gives the reasons")
    measures = batching.join(parts)
    is_direct = classifier.ENCODER not in grader.variables["params"]
    answers = mesh.get(model.answers_from(grader.variables, measures))
    return answers, measures.logits, measures.embedding[:, : None if is_direct else 0]
