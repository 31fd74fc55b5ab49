"""Checks the devices that JAX finds, in a few minutes and with no data or network.

It trains a small ResNet and a small transformer on phantoms, and compares the results with the
CPU's, with a second run's, and with those of a run that was stopped and resumed. Then it times the
steps at full size. The exit status is 1 if a comparison fails.
"""

import argparse
import contextlib
import io
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import drjax
from benchmarks import run, timing
from drjax import errors, records
from drjax.data import phantom
from drjax.runtime import mesh, platforms, run_folder
from drjax.tasks import workdir
from drjax.training import checkpoints

BACKBONES = {"ResNet": "random:tiny", "transformer": "random:tiny_vit"}
# The largest relative difference of a loss, and the largest difference of a probability
TOLERANCES = {"float32": 0.01, "bfloat16": 0.05, "float16": 0.05}
TIMED = "train", "transformer", "infer", "grade", "feed"


class Trial(NamedTuple):
    name: str
    backbone: str
    precision: str = "auto"
    stops: bool = False  # After its first checkpoint


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", metavar="FILE", help="where to write the speeds")
    parser.add_argument("--no-speed", action="store_true", help="only compare")
    options = parser.parse_args(arguments)
    try:
        devices, fastest = timing.isolated(describe)
        print(f"{devices}, whose fastest precision is {fastest}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            has_passed = compare_all(Path(folder), fastest)
    except errors.DrjaxError as error:
        sys.exit(f"check.py: error: {error}")
    if not options.no_speed:
        json = [f"--json={options.json}"] if options.json else []
        run.main(["--alone", "--rounds=1", *json, "--only", *TIMED])
    print("The comparisons passed." if has_passed else "A comparison FAILED.")
    return 0 if has_passed else 1


def describe() -> tuple[str, str]:
    platforms.require_devices()
    return mesh.describe(), platforms.precision("auto")


def compare_all(folder: Path, fastest: str) -> bool:
    """Each group of runs has a process and a compilation of its own, as a later run would."""
    phantom.write(folder / "data", num_patients=40)
    precisions = dict.fromkeys(["float32", fastest])
    references = [Trial(f"{name}-cpu", name, "float32") for name in BACKBONES]
    trials = [Trial(f"{name}-{kind}", name, kind) for name in BACKBONES for kind in precisions]
    on_cpu = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "DRJAX_IMITATE": "cpu"}
    with mock.patch.dict(os.environ, on_cpu):
        timing.isolated(train, folder, references)
    timing.isolated(train, folder, [*trials, Trial("resumed", "ResNet", stops=True)])
    timing.isolated(train, folder, [Trial("again", "ResNet"), Trial("resumed", "ResNet")])

    results = []
    for name, backbone, precision, _ in trials:
        title = f"A {backbone} in {precision} against the CPU"
        results.append(compare(title, folder / name, folder / f"{backbone}-cpu", precision))
    first = folder / f"ResNet-{fastest}"
    results.append(compare("A second run against the first", folder / "again", first, fastest))
    results.append(compare("A resumed run against a whole one", folder / "resumed", first, fastest))
    return all(results)


def train(folder: Path, trials: list[Trial]) -> None:
    os.environ["DRJAX_CACHE"] = tempfile.mkdtemp(dir=folder)
    for trial in trials:
        overrides = {
            "data.root": folder / "data",
            "data.target": "rose",
            "network.backbone": BACKBONES[trial.backbone],
            "network.image_size": 32,
            "network.precision": trial.precision,
            "screening.precision": trial.precision,
            "optimizer.learning_rate": 1e-4,  # A higher rate would magnify rounding.
            "train.batch_size": 64,
            "train.num_steps": 6,
            "train.selection": "last",
            "train.log_every_steps": 1,
            "train.checkpoint_every_steps": 2,
            "report.photographs_per_domain": 0,
        }
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
            if trial.stops:
                stack.enter_context(contextlib.suppress(errors.Stopped))
                stack.enter_context(signalling_at_a_checkpoint())
            drjax.run("dgadr", workdir=folder / trial.name, overrides=overrides)


def signalling_at_a_checkpoint() -> Any:
    save = checkpoints.Checkpoints.save

    def save_and_signal(*arguments: Any) -> None:
        save(*arguments)
        signal.raise_signal(signal.SIGTERM)

    return mock.patch.object(checkpoints.Checkpoints, "save", save_and_signal)


def compare(title: str, found: Path, expected: Path, precision: str) -> bool:
    loss = np.abs(losses(found) / losses(expected) - 1).max()
    probability = np.abs(probabilities(found) - probabilities(expected)).max()
    is_close = bool(np.max([loss, probability]) <= TOLERANCES[precision])
    differences = f"losses differ by {loss:.2%}, probabilities by {probability:.1e}"
    outcome = "identical" if loss == probability == 0 else differences
    print(f"{'ok  ' if is_close else 'FAIL'} {title}: {outcome}", flush=True)
    return is_close


def losses(folder: Path) -> np.ndarray:
    return np.array([row["train/loss"] for row in workdir.read_history(folder)])


def probabilities(folder: Path) -> np.ndarray:
    return pd.read_csv(folder / run_folder.PREDICTIONS)[records.PROBABILITY_COLUMNS].to_numpy()


if __name__ == "__main__":
    sys.exit(main())
