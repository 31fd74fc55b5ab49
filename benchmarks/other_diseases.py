"""The outcomes of eyes with other diseases than diabetic retinopathy.

FOLDER has a findings.csv with each `image` and its `findings`, as RFMiD 2.0 abbreviates them,
joined by `+`.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import drjax
from drjax import records
from drjax.screening import results

_DISEASES = {
    "RD": "detachment",
    "BRVO": "vein occlusion",
    "CRVO": "vein occlusion",
    "CRAO": "artery occlusion",
    "ODE": "disc oedema",
    "RP": "retinitis pigmentosa",
}


def disease(findings: str) -> str | None:
    return next((name for key, name in _DISEASES.items() if key in findings.split("+")), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    options = parser.parse_args()
    eyes = pd.read_csv(options.folder / "findings.csv")
    eyes = eyes.assign(disease=eyes["findings"].map(disease)).dropna(ignore_index=True)
    table = drjax.load(options.model).predict([options.folder / image for image in eyes["image"]])
    outcomes = table["outcome"].mask(table["reason"] == results.UNUSUAL, "refer, as unusual alone")
    print(pd.crosstab(eyes["disease"], outcomes, margins=True).to_string())
    print(f"Clear: {(outcomes == records.CLEAR).mean():.1%}")


if __name__ == "__main__":
    main()
