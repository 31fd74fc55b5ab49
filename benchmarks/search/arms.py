"""The arms of the search, which are ordinary runs. On two CPU cores, they take hours.

Each is configs/best.py with other values, and sets a fifth of its source aside for the temperature.
"""

import runpy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

import drjax
from drjax import records
from drjax.graders import model_folder
from drjax.runtime import run_folder

HOSPITALS = "idrid", "deepdrid"


def shipped_config(name: str) -> ConfigDict:
    return runpy.run_path(f"{Path(__file__).parents[2]}/configs/{name}.py")["get_config"]()


_COMMON = {
    "data.validation_fraction": 0.2,
    "network.precision": "bfloat16",
    "train.num_steps": 400,
    "train.validate_every_epochs": 1000,
    "screening.precision": "auto",
    "screening.fundus_check": False,
    "report.photographs_per_domain": 0,
}
_ERM = {"method": shipped_config("erm").method, "loss.name": "cross_entropy"}
_DGADR = {"method": shipped_config("dgadr").method, "loss.name": "focal"}
_FROZEN = _ERM | {
    "network.frozen_stages": 5,
    "network.low_rank": 0,
    "optimizer.learning_rate": 2e-3,
}
_ALL_TUNED = _ERM | {"network.frozen_stages": 1}
_COLOURS = {"augment.jitter": 0.3, "augment.hue": 0.05, "augment.greyscale": 0.1}
_AVERAGE = {"train.selection": "ema", "train.ema_decay": 0.99, "optimizer.schedule": "constant"}

CHOSEN = "Five blocks tuned, DG-ADR's loss"
ARMS: dict[str, dict[str, Any]] = {
    "New views": _FROZEN,
    "New views, 518 px": _FROZEN | {"network.image_size": 518},
    "New views, 588 px": _FROZEN | {"network.image_size": 588},
    "New views, eight blocks": _FROZEN | {"network.depth": 8},
    "New views, twelve blocks": _FROZEN | {"network.depth": 12},
    "New views, 1,200 steps": _FROZEN | {"train.num_steps": 1200},
    "New views, grades drawn evenly": _FROZEN | {"train.sampler": "grade"},
    "New views, ordinal loss": _FROZEN | {"loss.name": "ordinal"},
    "New views, DG-ADR's loss": _FROZEN | _DGADR,
    "Ten blocks tuned": _ALL_TUNED,
    "Ten blocks tuned, 518 px": _ALL_TUNED | {"network.image_size": 518},
    "Ten blocks tuned, 1,200 steps": _ALL_TUNED | {"train.num_steps": 1200},
    "Ten blocks tuned, more colours and crops": _ALL_TUNED | _COLOURS | {"augment.min_area": 0.7},
    "Ten blocks tuned, weight average": _ALL_TUNED | _AVERAGE,
    "Ten blocks tuned, grades drawn evenly": _ALL_TUNED | {"train.sampler": "grade"},
    "Ten blocks tuned, ordinal loss": _ALL_TUNED | {"loss.name": "ordinal"},
    "Ten blocks tuned, DG-ADR's loss": _ALL_TUNED | _DGADR,
    "Five blocks tuned": _ERM,
    CHOSEN: _DGADR,
    # These cost half as much to run as the chosen one.
    "Only five blocks, two of them tuned": _DGADR | {"network.depth": 5},
    "Only five blocks, all tuned": _DGADR | {"network.depth": 5, "network.frozen_stages": 1},
}


def run(arm: str, root: Path, source: str, target: str, seed: int) -> tuple[np.ndarray, float]:
    """Returns the logits at the target, in the order of its labels, and the grader's anchor."""
    data = {"data.root": root, "data.sources": source, "data.target": target}
    values = _COMMON | ARMS[arm] | data | {"seed": seed}
    config = shipped_config("best")
    config.method = values.pop("method")
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        drjax.run(config, workdir=folder, overrides=values)
        graded = pd.read_csv(folder / run_folder.PREDICTIONS, index_col="image")
        anchor = model_folder.metadata(folder).decision.anchor
    assert anchor is not None, f"{source} has too few healthy eyes for an anchor"
    names = pd.read_csv(root / target / "labels.csv")["image"]
    probabilities = graded.loc[names, records.PROBABILITY_COLUMNS].to_numpy()
    return np.log(probabilities + 1e-6), anchor
