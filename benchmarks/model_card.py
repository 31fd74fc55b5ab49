"""Prints every figure of the built-in grader's model card, in the card's order.

    python -m benchmarks.model_card DATA RFMID2

DATA holds the domains rahim, idrid and deepdrid. It takes about twenty minutes on two cores.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from drjax.graders import model_folder

_REPOSITORY = Path(__file__).resolve().parents[1]


def python(*arguments: object) -> None:
    print("\n$ python", *arguments, flush=True)
    subprocess.run([sys.executable, *map(str, arguments)], cwd=_REPOSITORY, check=True)


def at_rahim(rahim: Path, folder: Path) -> None:
    grades, scores = folder / "grades.csv", folder / "scores"
    python("-m", "drjax.main", "predict", rahim, "--out", grades)
    python("-m", "drjax.main", "evaluate", grades, "--labels", rahim, "--out", scores)
    found = json.loads((scores / "metrics.json").read_text())["targets"][rahim.name]
    print("By patient:", found["by_patient"], "\nCalibration error:", found["calibration_error"])
    table = pd.read_csv(grades)
    labels = pd.read_csv(rahim / "labels.csv")
    by_name = dict(zip(labels["image"].map(os.path.basename), labels["grade"], strict=True))
    truth = table["image"].map(os.path.basename).map(by_name).rename("label")
    for column in "grade", "outcome", "unusual", "poor_quality":
        print(pd.crosstab(truth, table[column]))
    print(pd.crosstab(truth, table["oedema"] > 0.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("rfmid2", type=Path, metavar="RFMID2")
    options = parser.parse_args()
    rahim = options.data.resolve() / "rahim"
    recorded = model_folder.metadata(model_folder.BUILT_IN).origin["screening"]
    print("Recorded by its training run:", json.dumps(recorded, indent=2))
    with tempfile.TemporaryDirectory() as folder:
        at_rahim(rahim, Path(folder))
    python("benchmarks/cameras.py", rahim, "--every", 2)
    python("benchmarks/other_diseases.py", options.rfmid2.resolve())
    python("benchmarks/outcomes.py", rahim)
    os.environ["DRJAX_TEST_FUNDUS"] = str(rahim.parent)
    tests = "tests/screening/test_real_pictures.py", "tests/graders/test_builtin.py"
    python("-m", "pytest", "-m", "(fundus or hub) and not full", "-rP", *tests)


if __name__ == "__main__":
    main()
