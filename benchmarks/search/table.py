"""Scores the search's runs at the hospital that each has not seen."""

import re
from pathlib import Path

import numpy as np
from scipy import special

from benchmarks.search import arms, groups
from drjax.evaluation import metrics
from drjax.screening.decision import Decision

_Run = tuple[np.ndarray, np.ndarray]  # The logits, and the true grades
_HEADINGS = "Arm", "Seeds", "IDRiD to DeepDRiD", "DeepDRiD to IDRiD"


def path(folder: Path, arm: str, source: str, seed: int | str) -> Path:
    return folder / f"{re.sub(r'[^A-Za-z0-9]+', '_', arm)}-{source}-{seed}.npz"


def markdown(folder: Path, names: list[str]) -> str:
    """A cell has accuracy, QWK, referable AUC, and the share of grade 4 that is given 4."""
    rows = [_HEADINGS, ("---",) * len(_HEADINGS)]
    for name in names:
        runs = [_runs(folder, name, source) for source in groups.HOSPITALS]
        if not all(runs):
            continue
        rows.append(_row(name, runs))
        if name == arms.CHOSEN:
            rows.append(_row("The same, with the seeds' heads averaged", list(map(_mean, runs))))
            moved = [[(logits + arms.OFFSETS, truth) for logits, truth in x] for x in runs]
            rows.append(_row("The same, with the lines moved", moved))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _runs(folder: Path, name: str, source: str) -> list[_Run]:
    stored = map(np.load, folder.glob(path(folder, name, source, "*").name))
    return [(x["logits"], x["grades"]) for x in stored]


def _mean(runs: list[_Run]) -> list[_Run]:
    return [(np.mean([logits for logits, _ in runs], 0), runs[0][1])] * len(runs)


def _row(title: str, directions: list[list[_Run]]) -> tuple[str, str, str, str]:
    means = (100 * np.mean([_scores(*run) for run in runs], 0) for runs in directions)
    there, back = (" / ".join(f"{x:.1f}" for x in scores) for scores in means)
    return title, str(min(map(len, directions))), there, back


def _scores(logits: np.ndarray, truth: np.ndarray) -> list[float]:
    probabilities = special.softmax(logits, 1)
    grades = Decision("median").grades(probabilities)
    scores = metrics.score(truth, grades, probabilities)
    found = [scores[name] for name in ("accuracy", "qwk", "referable_auc")]
    return [*found, np.mean(grades[truth == 4] == 4)]
