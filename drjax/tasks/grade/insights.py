"""Gathers what a run's report explains a grader with, once the targets have been scored."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from drjax import records
from drjax.data import splits
from drjax.evaluation import bootstrap, divergence
from drjax.graders import inspection, model
from drjax.report import figures, page
from drjax.screening import lesion_overlays
from drjax.tasks import inputs

_CASES = 6  # Of each kind, for each target
Joined = Mapping[str, tuple[np.ndarray, bootstrap.Graded]]  # By target, from `scoring.join`


def gather(
    grader: model.Grader, prepared: inputs.Inputs, joined: Joined, per_domain: int
) -> page.Insights:
    pixels = prepared.train.pixels
    targets = _with_labels(prepared.targets[prepared.targets["status"] == records.OK], joined)
    cases = {name: _cases(grader, pixels, targets[targets["domain"] == name]) for name in joined}
    curves = {name: figures.roc(graded) for name, (_, graded) in joined.items()}
    sources = prepared.sources[prepared.sources["status"] == records.OK]
    # Photographs that the grader has not learned from come first.
    shuffled = pd.concat([sources, targets]).sample(frac=1, random_state=0)
    ordered = shuffled.iloc[np.argsort(shuffled["split"] == splits.TRAIN, kind="stable")]
    sample = ordered.groupby("domain").head(per_domain)
    sample = sample.groupby("domain").filter(lambda rows: len(rows) >= divergence.MIN_PHOTOGRAPHS)
    domains = _domains(grader, pixels, sample, set(targets["domain"])) if len(sample) else None
    return page.Insights(
        curves, cases, domains, lesion_overlays.legend(grader.spec.findings.lesions)
    )


def _with_labels(targets: pd.DataFrame, joined: Joined) -> pd.DataFrame:
    """Adds the `grade` of the label, the `answer` and its `confidence`; -1 without a label."""
    by_image: dict[tuple[str, str], tuple[int, int, float]] = {}
    for name, (images, (truth, _, answers, probabilities, _)) in joined.items():
        assert probabilities is not None
        rows = zip(truth, answers, probabilities[np.arange(len(answers)), answers], strict=True)
        by_image |= {(name, image): row for image, row in zip(images, rows, strict=True)}
    keys = zip(targets["domain"], targets["image"], strict=True)
    values = np.array([by_image.get(key, (-1, -1, -1)) for key in keys]).reshape(-1, 3)
    grade, answer = values[:, :2].T.astype(int)
    return targets.assign(grade=grade, answer=answer, confidence=values[:, 2])


def _cases(
    grader: model.Grader, pixels: np.ndarray, rows: pd.DataFrame
) -> dict[str, list[page.Example]]:
    """Draws right and wrong grades at random, with the labels taking turns from the worst down."""
    rows = rows[rows["answer"] >= 0].sample(frac=1, random_state=0)
    is_right, examples = rows["grade"] == rows["answer"], {}
    for title, part in ("Right", rows[is_right]), ("Wrong", rows[~is_right]):
        turns = part.assign(turn=part.groupby("grade").cumcount())
        chosen = turns.sort_values(["turn", "grade"], ascending=[True, False]).head(_CASES)
        if len(chosen):
            crops = pixels[chosen["row"].to_numpy()]
            pictures = map(figures.beside, crops, inspection.draw_explanations(grader, list(crops)))
            columns = (chosen[name] for name in ("image", "grade", "answer", "confidence"))
            examples[title] = list(map(page.Example, pictures, *columns))
    return examples


def _domains(
    grader: model.Grader, pixels: np.ndarray, sample: pd.DataFrame, held_out: set[str]
) -> page.Domains:
    numbers, listed = pd.factorize(sample["domain"], sort=True)
    crops = [pixels[row] for row in sample["row"]]
    features = inspection.features(grader, crops)
    members = [np.flatnonzero(numbers == number) for number in range(len(listed))]
    intensities = [figures.intensities([crops[i] for i in rows]) for rows in members]
    points = figures.embed(features)
    by_grade = [
        figures.GRADE_COLOURS[grade] if grade >= 0 else "#cccccc" for grade in sample["grade"]
    ]
    return page.Domains(
        legend=[
            page.LegendEntry(name, figures.domain_colour(n), name in held_out, len(members[n]))
            for n, name in enumerate(listed)
        ],
        by_domain=figures.scatter(points, list(map(figures.domain_colour, numbers))),
        by_grade=figures.scatter(points, by_grade),
        divergences=divergence.between_domains([features[rows] for rows in members]).tolist(),
        histograms=figures.histograms(intensities),
        means=[(shares @ np.arange(256)).tolist() for shares in intensities],
    )
