"""Draws the figures that explain a grader, once the targets have been scored."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from drjax import records
from drjax.data import splits
from drjax.evaluation import bootstrap, divergence
from drjax.graders import inspection, model
from drjax.report import domain_figures, figures, grader_figures, page
from drjax.screening import lesion_overlays
from drjax.tasks import inputs

_CASES = 6  # Of each kind, for each target
Joined = Mapping[str, tuple[np.ndarray, bootstrap.Graded]]  # By target, from `scoring.join`


def gather(
    grader: model.Grader, prepared: inputs.Inputs, joined: Joined, per_domain: int, folder: Path
) -> page.Insights:
    pixels = prepared.train.pixels
    targets = _with_labels(prepared.targets[prepared.targets["status"] == records.OK], joined)
    curves, cases = {}, {}
    for name, (_, graded) in joined.items():
        curves[name] = figures.save(filter(None, [grader_figures.roc(name, graded)]), folder)
        drawn = _cases(grader, pixels, targets[targets["domain"] == name], name)
        cases[name] = dict(zip(drawn, figures.save(drawn.values(), folder), strict=True))
    sources = prepared.sources[prepared.sources["status"] == records.OK]
    # Photographs that the grader has not learned from come first.
    shuffled = pd.concat([sources, targets]).sample(frac=1, random_state=0)
    ordered = shuffled.iloc[np.argsort(shuffled["split"] == splits.TRAIN, kind="stable")]
    sample = ordered.groupby("domain").head(per_domain)
    sample = sample.groupby("domain").filter(lambda rows: len(rows) >= divergence.MIN_PHOTOGRAPHS)
    domains = _domains(grader, pixels, sample, set(targets["domain"])) if len(sample) else []
    return page.Insights(curves, cases, figures.save(domains, folder))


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
    grader: model.Grader, pixels: np.ndarray, rows: pd.DataFrame, target: str
) -> dict[str, figures.Figure]:
    """Draws right and wrong grades at random, with the labels taking turns from the worst down."""
    rows = rows[rows["answer"] >= 0].sample(frac=1, random_state=0)
    is_right, examples = rows["grade"] == rows["answer"], {}
    for title, part in ("Right", rows[is_right]), ("Wrong", rows[~is_right]):
        turns = part.assign(turn=part.groupby("grade").cumcount())
        chosen = turns.sort_values(["turn", "grade"], ascending=[True, False]).head(_CASES)
        if len(chosen):
            crops = list(pixels[chosen["row"].to_numpy()])
            table = chosen[["image", "grade", "answer", "confidence"]]
            examples[title] = grader_figures.cases(
                f"{title.lower()}-grades-{target}",
                table.rename(columns={"grade": "label", "answer": "grade"}),
                crops,
                inspection.draw_explanations(grader, crops),
                lesion_overlays.legend(grader.spec.findings.lesions),
            )
    return examples


def _domains(
    grader: model.Grader, pixels: np.ndarray, sample: pd.DataFrame, held_out: set[str]
) -> Iterator[figures.Figure]:
    crops = [pixels[row] for row in sample["row"]]
    features = inspection.features(grader, crops)
    titles = [f"{name} (held out)" if name in held_out else name for name in sample["domain"]]
    points = pd.DataFrame({"domain": titles, "grade": sample["grade"].to_numpy(int)})
    points[["x", "y"]] = domain_figures.embed(features)
    yield domain_figures.tsne(points)
    yield domain_figures.tsne_by_grade(points)
    members = {str(name): rows.index for name, rows in points.groupby("domain")}
    between = divergence.between_domains([features[rows] for rows in members.values()])
    yield domain_figures.divergences(between, list(members))
    yield domain_figures.colours_by_grade(points, crops)
