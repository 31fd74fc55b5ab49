"""Compares recipes for the built-in grader at a hospital that they have not seen.

Each arm trains on IDRiD and grades DeepDRiD, and the reverse. The logits of every run are kept in
the output folder, so the same command goes on where it stopped, and then prints the table.
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.search import arms, groups, table, training, whole_runs
from drjax.runtime import files, startup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with idrid/ and deepdrid/")
    parser.add_argument("--lesions", type=Path, required=True, help="IDRiD's masks")
    parser.add_argument(
        "--others", type=Path, nargs="+", required=True, help="folders with a findings.csv"
    )
    parser.add_argument("--out", type=Path, required=True)
    names = [*arms.ARMS, *whole_runs.ARMS]
    parser.add_argument("--arms", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    startup.start()
    folders = groups.Folders(options.data, options.lesions, tuple(options.others))
    for name in options.arms:
        run(name, options.seeds, folders, options.out)
    print(table.markdown(options.out, options.arms))


def run(name: str, num_seeds: int, folders: groups.Folders, out: Path) -> None:
    train_and_grade: Callable[[str, str, int], tuple[np.ndarray, float]]
    if name in whole_runs.ARMS:
        train_and_grade = functools.partial(whole_runs.run, name, folders)
    else:
        train_and_grade = training.Trainer(arms.ARMS[name], folders).run
    directions = itertools.permutations(groups.HOSPITALS)
    for seed, (source, target) in itertools.product(range(num_seeds), directions):
        path, started = table.path(out, name, source, seed), time.monotonic()
        if path.exists():
            continue
        logits, anchor = train_and_grade(source, target, seed)
        unseen = folders.hospital(target).table
        is_scored, grades = (unseen[x].to_numpy() for x in ("is_scored", "low"))
        with files.atomic(path) as partial, partial.open("wb") as file:
            np.savez(file, logits=logits[is_scored], grades=grades[is_scored], anchor=anchor)
        print(f"{name}, from {source}, seed {seed}: {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
