"""How often a model's default engine agrees with float32, on all photographs of a folder.

python -m benchmarks.engines PHOTOS [--model RUN]
"""

import argparse
import os
from unittest import mock

import pandas as pd

import drjax
from drjax import records


def differences(found: pd.DataFrame, exact: pd.DataFrame) -> str:
    grades = (found["grade"].fillna(-1) == exact["grade"].fillna(-1)).mean()
    outcomes = (found["outcome"] == exact["outcome"]).mean()
    largest = (found[records.PROBABILITY_COLUMNS] - exact[records.PROBABILITY_COLUMNS]).abs()
    return (
        f"Of {len(exact)} photographs, {grades:.1%} have float32's grade and {outcomes:.1%} its "
        f"outcome. A probability moves by {largest.max(axis=None):.3f} at most."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs")
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    options = parser.parse_args()
    found = drjax.load(options.model).predict(options.photographs)
    with mock.patch.dict(os.environ, DRJAX_ENGINE="jax"):
        print(differences(found, drjax.load(options.model).predict(options.photographs)))


if __name__ == "__main__":
    main()
