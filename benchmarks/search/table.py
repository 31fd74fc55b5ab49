"""Scores the search's runs at the hospital that each has not seen."""

import re
from pathlib import Path

import numpy as np
from scipy import special

from benchmarks.search import groups
from drjax.evaluation import metrics


def path(folder: Path, arm: str, hospital: str, seed: int | str) -> Path:
    return folder / f"{re.sub(r'[^A-Za-z0-9]+', '_', arm)}-{hospital}-{seed}.npz"


def markdown(folder: Path, names: list[str]) -> str:
    lines = []
    for name in names:
        cells = []
        for hospital in groups.HOSPITALS:
            runs = [dict(np.load(x)) for x in folder.glob(path(folder, name, hospital, "*").name)]
            if runs:
                means = 100 * np.mean([_scores(x) for x in runs], 0)
                cells.append(f"{len(runs)}: " + " ".join(f"{x:5.1f}" for x in means))
        lines.append(f"{name:24} | " + " | ".join(cells))
    return "\n".join(lines)


def _scores(run: dict[str, np.ndarray]) -> list[float]:
    truth, probabilities = run["grades"], special.softmax(run["logits"], 1)
    grades = np.sum(probabilities.cumsum(1) < 0.5, 1)
    scores = metrics.score(truth, grades, probabilities)
    return [
        *(scores[x] for x in ("accuracy", "qwk", "auc", "referable_auc")),
        np.mean(grades[truth == 4] == 4),
    ]
