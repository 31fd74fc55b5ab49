"""Compares recipes at a hospital that they have not seen. It is meant for a GPU.

Each arm trains on IDRiD and grades DeepDRiD, and the reverse. The logits of every run are kept in
the output folder, so the same command goes on where it stopped, and then prints the table.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent import futures
from pathlib import Path

import numpy as np

from benchmarks.search import arms, examples, table
from drjax.data.images import crop
from drjax.runtime import files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with idrid/ and deepdrid/")
    parser.add_argument("--lesions", type=Path, required=True, help="IDRiD's masks")
    parser.add_argument(
        "--others", type=Path, nargs="+", required=True, help="folders with a findings.csv"
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arms", nargs="+", choices=arms.ARMS, default=list(arms.ARMS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=6, help="which share the device")
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    options.out.mkdir(parents=True, exist_ok=True)
    wanted = [name for name in options.arms if missing(name, options.seeds, options.out)]
    sizes = {name: crop.side(arms.ARMS[name].size) for name in wanted}
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        futures.ProcessPoolExecutor(options.processes, context, max_tasks_per_child=1) as pool,
    ):
        jobs = []
        for name, size in sizes.items():
            crops = Path(folder, str(size))
            if not crops.exists():
                examples.write(crops, size, options.data, options.lesions, options.others)
            jobs.append(pool.submit(run, name, options.seeds, crops, options.out))
        for job in jobs:
            job.result()
    print(table.markdown(options.out, options.arms))


def missing(name: str, num_seeds: int, out: Path) -> list[tuple[str, int]]:
    runs = [(hospital, seed) for seed in range(num_seeds) for hospital in examples.HOSPITALS]
    return [x for x in runs if not table.path(out, name, *x).exists()]


def run(name: str, num_seeds: int, crops: Path, out: Path) -> None:
    from benchmarks.search import training
    from drjax.runtime import startup

    startup.start()
    data = examples.read(crops)
    trainer = training.Trainer(arms.ARMS[name], data)
    graded = data.table[data.table["group"].isin(examples.HOSPITALS)]
    for hospital, seed in missing(name, num_seeds, out):
        started = time.monotonic()
        logits = trainer.logits(trainer.train(hospital, seed), graded.index.to_numpy())
        path = table.path(out, name, hospital, seed)
        with files.atomic(path) as partial, partial.open("wb") as file:
            np.savez_compressed(
                file,
                logits=logits,
                grades=graded["low"].to_numpy(),
                is_source=(graded["group"] == hospital).to_numpy(),
                is_scored=graded["is_scored"].to_numpy(bool),
            )
        print(f"{name}, {hospital}, seed {seed}: {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
