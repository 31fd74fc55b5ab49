"""The names of the splits, and the validation split of one source domain."""

import re

import numpy as np
import pandas as pd

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_SPLITS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "crossval"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}


def named(text: str) -> str:
    """Returns the one split that words name, as `a. Training Set` and `trainLabels` do."""
    said = re.findall("[A-Z]?[a-z]+|[A-Z]+", text)
    found = {_SPLITS[word.lower()] for word in said if word.lower() in _SPLITS}
    return found.pop() if len(found) == 1 else ""


def validation_mask(labels: pd.DataFrame, fraction: float, seed: int) -> np.ndarray:
    """Marks about `fraction` of the patients of each grade, with all their photographs.

    A patient counts under their worst grade, and a photograph without a patient stands for
    one. Every grade keeps at least one patient for training. The order of the rows does
    not matter.
    """
    patients = ("patient " + labels["patient"]).where(
        labels["patient"] != "", "/" + labels["image"]
    )
    worst = labels["grade"].groupby(patients).max()
    random = np.random.default_rng(seed)
    chosen: list[str] = []
    for _, group in worst.groupby(worst):
        count = min(round(fraction * len(group)), len(group) - 1)
        chosen.extend(random.permutation(group.index.to_numpy())[:count])
    return patients.isin(chosen).to_numpy()
