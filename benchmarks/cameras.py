"""A grader's scores on photographs as they are, and as poorer cameras would give them."""

import argparse
import io
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from scipy import special

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from drjax.data.images import crop, photographs
from drjax.evaluation import metrics
from drjax.graders import model, model_folder, storage
from drjax.runtime import platforms

Change = Callable[[Image.Image], Image.Image]


def compressed(eye: Image.Image) -> Image.Image:
    file = io.BytesIO()
    eye.save(file, "JPEG", quality=30)
    return Image.open(file)


def tinted(eye: Image.Image) -> Image.Image:
    return Image.fromarray((np.asarray(eye) * [0.85, 1.1, 1.4]).clip(0, 255).astype(np.uint8))


CHANGES: dict[str, Change] = {
    "untouched": lambda eye: eye,
    "small": lambda eye: ImageOps.contain(eye, (224, 224)),
    "squashed": lambda eye: eye.resize((eye.width * 3 // 4, eye.height)),
    "tinted": tinted,
    "compressed": compressed,
}


def score(grader: model.Grader, rows: pd.DataFrame, changes: list[Change]) -> dict[str, float]:
    """The photographs take the `changes` in turn."""

    def read(number: int) -> np.ndarray:
        eye = changes[number % len(changes)](Image.open(rows["path"].iloc[number]).convert("RGB"))
        return np.asarray(crop.square(eye, grader.crop_size))

    measures = grader.measure(photographs.in_parallel(read, range(len(rows))))
    truth, probabilities = rows["grade"].to_numpy(int), special.softmax(measures.logits, 1)
    grades, refers = grader.decision.grades(probabilities), grader.decision.refers(probabilities)
    scores = metrics.score(truth, grades, probabilities)
    shares = {name: scores[name] for name in ("accuracy", "qwk", "referable_auc")}
    shares["healthy as 0"] = np.mean(grades[truth == 0] == 0)
    if measures.oedema is not None:
        refers |= measures.oedema > 0
        shares["healthy with oedema"] = np.mean(measures.oedema[truth == 0] > 0)
    shares |= {"sensitivity": refers[truth > 1].mean(), "specificity": 1 - refers[truth < 2].mean()}
    if measures.lesions is not None:
        has_overlay = special.expit(measures.lesions.max((1, 2, 3))) > grader.decision.lesion_level
        shares["healthy with overlay"] = has_overlay[truth == 0].mean()
        shares["severe with overlay"] = has_overlay[truth > 2].mean()
    return {name: round(100 * float(share), 1) for name, share in shares.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a domain with a labels.csv; or with --split, DATA")
    parser.add_argument("--split", type=Path, help="a run's split.csv, for its validation part")
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    parser.add_argument("--copies", default=",".join(CHANGES), help="or `mixed`, for all in turn")
    parser.add_argument("--every", type=int, default=1, help="2 takes every second photograph")
    arguments = parser.parse_args()
    if arguments.split:
        rows = pd.read_csv(arguments.split).query("split == 'validation'")
        rows["image"] = rows["domain"] + "/" + rows["image"]
    else:
        rows = pd.read_csv(arguments.data / "labels.csv")
    rows["path"] = [arguments.data / image for image in rows["image"]]
    rows = rows.iloc[:: arguments.every]
    platforms.start()
    grader = storage.load(model_folder.named(arguments.model))
    for name in arguments.copies.split(","):
        changes = list(CHANGES.values())[1:] if name == "mixed" else [CHANGES[name]]
        print(name, len(rows), score(grader, rows, changes), flush=True)


if __name__ == "__main__":
    main()
