"""Whether drawing dust on the training photographs helps a grader whose blocks are tuned.

`configs/best.py:light` trains briefly on part of IDRiD and grades part of DeepDRiD, and the
reverse, with and without the drawn specks. It has eight blocks in bfloat16, so that a CPU will do.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import drjax
from benchmarks import calibration, finetuning
from drjax.augment import camera
from drjax.evaluation import metrics

_CONFIG = f"{Path(__file__).resolve().parents[1]}/configs/best.py:light"
_HOSPITALS, _NUM_PHOTOGRAPHS, _MAX_SPECKS = ("idrid", "deepdrid"), 400, 40
_DEVELOP = camera.develop


def develop_with_dust(key: jax.Array, image: jax.Array) -> jax.Array:
    """Half of the views get up to 40 grey specks, as wide and as dark as those of real cameras."""
    draws = jax.random.uniform(jax.random.fold_in(key, 1), (_MAX_SPECKS + 1, 4))
    (count, *_), (x, y, width, depth) = draws[0], draws[1:].T
    depths = (0.03 + 0.17 * depth**2) * (jnp.arange(_MAX_SPECKS) < (2 * count - 1) * _MAX_SPECKS)
    across, sigmas = jnp.linspace(0, 1, len(image))[:, None], 0.002 + 0.004 * width
    rows, columns = (jnp.exp(-(((across - at) / sigmas) ** 2) / 2) for at in (y, x))
    return _DEVELOP(key, image * jnp.exp(-(rows * depths) @ columns.T)[..., None])


def run(root: Path, source: str, target: str, seed: int, num_steps: int) -> dict[str, float]:
    values = {"data.root": root, "data.sources": source, "data.target": target, "seed": seed}
    values |= {"train.num_steps": num_steps, "train.validate_every_epochs": 1000}
    values |= {"data.validation_fraction": 0.1, "screening.precision": "bfloat16"}
    values |= {"network.precision": "bfloat16", "network.corners": False, "network.depth": 8}
    values |= {"screening.fundus_check": False, "report.photographs_per_domain": 0}
    with tempfile.TemporaryDirectory() as folder:
        drjax.run(_CONFIG, workdir=folder, overrides=values)
        graded = pd.read_csv(Path(folder, "predictions.csv"), index_col="image")
    truth = pd.read_csv(root / target / "labels.csv", index_col="image")["grade"][graded.index]
    found, is_mild = metrics.score(truth.to_numpy(), graded["grade"].to_numpy(int), None), truth < 2
    return {
        "accuracy": found["accuracy"],
        "qwk": found["qwk"],
        "any retinopathy, AUC": roc_auc_score(truth > 0, -graded["p0"]),
        "mild against healthy, AUC": roc_auc_score(truth[is_mild], -graded["p0"][is_mild]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with idrid/ and deepdrid/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100)
    options, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as root:
        for name in _HOSPITALS:
            labels = pd.read_csv(
                options.data / name / "labels.csv", dtype=str, keep_default_na=False
            )
            part, _ = calibration.draw(
                labels["patient"].to_numpy(), _NUM_PHOTOGRAPHS, np.random.default_rng(0)
            )
            finetuning.write_domain(labels.iloc[part], options.data / name, Path(root, name))
        directions = itertools.permutations(_HOSPITALS)
        for seed, (source, target), has_dust in itertools.product(
            range(options.seeds), directions, (False, True)
        ):
            start = time.monotonic()
            drawing = mock.patch.object(camera, "develop", develop_with_dust)
            with drawing if has_dust else contextlib.nullcontext():
                found = run(Path(root), source, target, seed, options.steps)
            jax.clear_caches()  # So that no compiled step outlives the patch
            rows[target, has_dust, seed] = found
            print(f"{time.monotonic() - start:.0f} s:", target, has_dust, seed, found, flush=True)
    table = 100 * pd.DataFrame(rows).T.rename_axis(["target", "dust drawn", "seed"])
    print(table.groupby(["target", "dust drawn"]).agg(["mean", "std"]).round(1).to_string())


if __name__ == "__main__":
    main()
