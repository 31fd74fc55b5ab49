"""Scores the search's runs at the hospital that each has not seen."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.search import arms
from drjax.config import keys
from drjax.evaluation import metrics
from drjax.screening import anchoring
from drjax.screening.decision import Decision

_HEADINGS = "Arm", "Seeds", "IDRiD to DeepDRiD", "DeepDRiD to IDRiD"
_MEDIAN = Decision("median")


class _Run(NamedTuple):
    logits: np.ndarray  # At the unseen hospital
    grades: np.ndarray  # The true ones there
    anchor: float


def path(folder: Path, arm: str, source: str, seed: int | str) -> Path:
    return folder / f"{re.sub(r'[^A-Za-z0-9]+', '_', arm)}-{source}-{seed}.npz"


def markdown(folder: Path, names: list[str]) -> str:
    """A cell has accuracy, QWK, referable AUC, and the share of grade 4 that is given 4."""
    rows = [_HEADINGS, ("---",) * len(_HEADINGS)]
    for name in names:
        runs = [_runs(folder, name, source) for source in arms.HOSPITALS]
        if not all(runs):
            continue
        rows.append(_row(name, runs))
        if name == arms.CHOSEN:
            rows.append(_row("The same, with the seeds' logits averaged", list(map(_mean, runs))))
            moved = [[_with_offsets(run) for run in some] for some in runs]
            rows.append(_row("Each seed with the offsets", moved))
            anchored = [[_anchored(run) for run in some] for some in moved]
            rows.append(_row("Each seed with the offsets, and anchored", anchored))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _runs(folder: Path, name: str, source: str) -> list[_Run]:
    return [_Run(**np.load(file)) for file in folder.glob(path(folder, name, source, "*").name)]


def _mean(runs: list[_Run]) -> list[_Run]:
    return [runs[0]._replace(logits=np.mean([run.logits for run in runs], 0))] * len(runs)


def _with_offsets(run: _Run) -> _Run:
    """Adds the built-in grader's offsets. That of grade 0 lowers the log-odds of retinopathy."""
    settings = arms.shipped_config("builtin").screening
    offsets = np.array(keys.between_commas(settings.grade_offsets), float)
    return run._replace(logits=run.logits + offsets, anchor=run.anchor - offsets[0])


def _anchored(run: _Run) -> _Run:
    """Anchors the run on all of the unseen hospital's photographs."""
    at_home, probabilities = _MEDIAN._replace(anchor=run.anchor), special.softmax(run.logits, 1)
    at_site = anchoring.anchor(probabilities, at_home) or at_home
    return run._replace(logits=np.log(at_site.anchored(probabilities)))


def _row(title: str, directions: list[list[_Run]]) -> tuple[str, str, str, str]:
    means = (100 * np.mean([_scores(run) for run in runs], 0) for runs in directions)
    there, back = (" / ".join(f"{score:.1f}" for score in scores) for scores in means)
    return title, str(min(map(len, directions))), there, back


def _scores(run: _Run) -> list[float]:
    probabilities = special.softmax(run.logits, 1)
    given = _MEDIAN.grades(probabilities)
    scores = metrics.score(run.grades, given, probabilities)
    found = [scores[name] for name in ("accuracy", "qwk", "referable_auc")]
    return [*found, np.mean(given[run.grades == 4] == 4)]
