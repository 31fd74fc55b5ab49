"""Checks that each variant keeps its parent's grade, with a grader from the sources alone."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from PIL import Image

from drjax import errors, records
from drjax.config import loading
from drjax.data import provenance
from drjax.engines import opening
from drjax.runtime import console, run_folder
from drjax.screening import engine as engines
from drjax.tasks import workdir, workload
from drjax.tasks.grade import run as grade_task

FOLDER, TABLE = "grader", "check.csv"
_IMAGE_SIZE = 224  # At which the paper's grader sees the variants


def plan(config: ConfigDict, folder: Path) -> workload.Work:
    """Plans the grader's training, on the run's own split."""
    values = {f"data.{key}": value for key, value in config.data.items() if value != ""}
    values |= {"seed": config.seed, "network.image_size": _IMAGE_SIZE}
    experiment = loading.load(config.check.grader, values | {"report.photographs_per_domain": 0})
    errors.require(
        experiment.config.task == "grade",
        f"{config.check.grader} trains no grader; set check.grader to a config such as best:cpu",
    )
    return workdir.plan_unless_finished(grade_task.plan, experiment, folder / FOLDER)


def grade(
    config: ConfigDict, table: pd.DataFrame, pixels: np.ndarray, folder: Path
) -> tuple[pd.DataFrame, provenance.Seen]:
    """Adds `parent_graded`, `graded` and `kept` to the images, and returns what the grader saw."""
    engine = opening.open_model(str(folder / FOLDER))
    side = engine.metadata.crop_size

    def grades(pictures: Iterable[Image.Image], title: str) -> np.ndarray:
        shown = console.progress(pictures, title, len(table), "image")
        crops = (np.asarray(picture.resize((side, side))) for picture in shown)
        answers = [answer.probabilities for answer in engines.answer_crops(engine, crops)]
        return engine.metadata.decision.grades(np.array(answers))

    parents = (Image.fromarray(pixels[row]) for row in table["row"])
    variants = (Image.open(folder / run_folder.SYNTHETIC / name) for name in table["image"])
    table = table.assign(
        parent_graded=grades(parents, "Grading the parents"),
        graded=grades(variants, "Grading the variants"),
    )
    table["kept"] = _same_side(table["graded"], table["grade"]) | (not config.check.drop)
    errors.require(
        table["kept"].any(),
        "no variant keeps its parent's grade; lower generate.strength, and use a new --workdir",
    )
    return table, provenance.of_model(engine.metadata.folder, engine.metadata.origin)


def shares(table: pd.DataFrame) -> dict[str, float]:
    """The parents are graded too, as they show how often the grader itself is wrong."""
    found = {}
    for name, column in {"variants": "graded", "parents": "parent_graded"}.items():
        found[f"{name}_same_grade"] = float(np.mean(table[column] == table["grade"]))
        found[f"{name}_same_side"] = float(_same_side(table[column], table["grade"]).mean())
    return found


def describe(table: pd.DataFrame) -> str:
    return (
        "A grader from the sources puts {variants_same_side:.0%} of the variants on their label's "
        "side of the referral line, and gives {variants_same_grade:.0%} its grade. For the "
        "parents, which it has learned from, these are {parents_same_side:.0%} and "
        "{parents_same_grade:.0%}. {dropped} variants are dropped"
    ).format(**shares(table), dropped=np.sum(~table["kept"]))


def _same_side(grades: pd.Series, labels: pd.Series) -> pd.Series:
    return (grades >= records.REFERABLE_GRADE) == (labels >= records.REFERABLE_GRADE)
