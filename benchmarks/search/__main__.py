"""Compares recipes for the built-in grader at a hospital that they have not seen.

Each arm trains on IDRiD and grades DeepDRiD, and the reverse. The logits of every run are kept in
the output folder, so the same command goes on where it stopped, and then prints the table.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np

from benchmarks.search import arms, groups, table, training
from drjax.runtime import files, startup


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
    options = parser.parse_args()
    startup.start()
    folders = groups.Folders(options.data, options.lesions, tuple(options.others))
    for name in options.arms:
        run(name, arms.ARMS[name], options.seeds, folders, options.out)
    print(table.markdown(options.out, options.arms))


def run(name: str, arm: arms.Arm, num_seeds: int, folders: groups.Folders, out: Path) -> None:
    trainer = training.Trainer(arm, folders)
    directions = itertools.permutations(groups.HOSPITALS)
    for seed, (source, target) in itertools.product(range(num_seeds), directions):
        path, started = table.path(out, name, source, seed), time.monotonic()
        if path.exists():
            continue
        unseen = folders.hospital(target)
        params = trainer.train(source, seed)
        logits, home = (trainer.logits(params, x) for x in (unseen, folders.hospital(source)))
        is_scored, grades = (unseen.table[x].to_numpy() for x in ("is_scored", "low"))
        with files.atomic(path) as partial, partial.open("wb") as file:
            np.savez(file, logits=logits[is_scored], grades=grades[is_scored], home=home)
        print(f"{name}, from {source}, seed {seed}: {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
