"""The outcomes of one domain's photographs as they are, and of its severe eyes when degraded."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import drjax
from benchmarks import degradations
from drjax import records

_SEVERE = 3


def copies(photograph: Image.Image, random: np.random.Generator) -> dict[str, Image.Image]:
    pixels = np.asarray(photograph, np.float32)
    degraded = {
        degrade.__name__: Image.fromarray(degrade(pixels, random).clip(0, 255).astype(np.uint8))
        for degrade in degradations.KNOWN + degradations.UNSEEN
    }
    return degraded | {"only reduced to 224 px": ImageOps.contain(photograph, (224, 224))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", type=Path, help="a folder with a labels.csv of image and grade")
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    arguments = parser.parse_args()
    labels, grader = pd.read_csv(arguments.domain / "labels.csv"), drjax.load(arguments.model)
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(labels["image"][labels["grade"] >= _SEVERE]):
            for name, copy in copies(Image.open(arguments.domain / image), random).items():
                Path(folder, name).mkdir(exist_ok=True)
                copy.save(Path(folder, name, f"{number}.jpg"), quality=92)
        degraded = grader.predict(folder)
    kinds = [Path(image).parent.name for image in degraded["image"]]
    counts = pd.crosstab(np.array(kinds), degraded["outcome"])
    print(counts.reindex(columns=records.OUTCOMES, fill_value=0))
    print(degraded[degraded["status"] == records.OK].groupby(pd.Series(kinds)).size(), flush=True)
    untouched = grader.predict([arguments.domain / image for image in labels["image"]])
    print(pd.crosstab(labels["grade"], untouched["outcome"], margins=True))
    print(untouched[untouched["outcome"] == records.RETAKE].value_counts(["status", "reason"]))


if __name__ == "__main__":
    main()
