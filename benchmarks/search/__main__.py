"""Compares recipes for the built-in grader at a hospital that they have not seen.

Each arm trains on IDRiD and grades DeepDRiD, and the reverse. The logits of every run are kept in
the output folder, so the same command goes on where it stopped, and then prints the table.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.search import arms, table
from drjax.runtime import files, platforms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with idrid/ and deepdrid/")
    parser.add_argument(
        "--lesions",
        type=Path,
        required=True,
        help="IDRiD's masks, whose photographs are not scored",
    )
    parser.add_argument("--out", type=Path, required=True)
    names = list(arms.ARMS)
    parser.add_argument("--arms", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    platforms.start()
    for name in options.arms:
        run(name, options.seeds, options.data, options.lesions, options.out)
    print(table.markdown(options.out, options.arms))


def run(name: str, num_seeds: int, data: Path, lesions: Path, out: Path) -> None:
    # The photographs that also have masks are not scored, as in every row of docs/results.md.
    with_masks = set(pd.read_csv(lesions / "photographs.csv")["same_as"])
    directions = itertools.permutations(arms.HOSPITALS)
    for seed, (source, target) in itertools.product(range(num_seeds), directions):
        path, started = table.path(out, name, source, seed), time.monotonic()
        if path.exists():
            continue
        logits, anchor = arms.run(name, data, source, target, seed)
        labels = pd.read_csv(data / target / "labels.csv")
        is_scored = [Path(image).stem not in with_masks for image in labels["image"]]
        grades = labels["grade"].to_numpy(int)
        with files.atomic(path) as partial, partial.open("wb") as file:
            np.savez(file, logits=logits[is_scored], grades=grades[is_scored], anchor=anchor)
        print(f"{name}, from {source}, seed {seed}: {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
