"""Time and memory of `drjax prepare` as the number of photographs grows. Needs Linux.

The photographs are small, rotated copies of those in a folder, so that the audit sees a crowd of
look-alikes. Memory is the peak of the process's anonymous pages, which leaves out mapped files.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import pandas as pd
from PIL import Image

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from drjax.data import folders, manifest  # noqa: E402
from drjax.data.images import cache, photographs  # noqa: E402
from drjax.data.labels import tables  # noqa: E402

_SIDE = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of photographs, at any depth")
    parser.add_argument("counts", type=int, nargs="+", help="such as 3000 30000")
    options = parser.parse_args()
    paths = [options.photographs / name for name in folders.scan(options.photographs).photographs]
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch, "data", "domain"), cache.prepare(paths[:count], _SIDE), count)
            for name in ("first run", "second run"):
                seconds, peak = run(Path(scratch))
                flagged = (
                    pd.read_csv(Path(scratch, "out/files.csv"), usecols=["copies"]).count().item()
                )
                print(f"{count}, {name}: {seconds:.0f} s, {peak / 1e6:.0f} MB, {flagged} flagged")


def write(folder: Path, prepared: cache.Prepared, count: int) -> None:
    rows = prepared.rows[prepared.rows >= 0]
    degrees = 360 / math.ceil(count / len(rows))
    names = [f"images/{number // 2}_{('left', 'right')[number % 2]}.jpg" for number in range(count)]
    (folder / "images").mkdir(parents=True)

    def save(number: int) -> None:
        turn, index = divmod(number, len(rows))
        rotation = cv2.getRotationMatrix2D((_SIDE / 2, _SIDE / 2), turn * degrees, 1)
        pixels = cv2.warpAffine(prepared.pixels[rows[index]], rotation, (_SIDE, _SIDE))
        Image.fromarray(pixels).save(folder / names[number], quality=90)

    list(photographs.in_parallel(save, range(count)))
    table = pd.DataFrame({"image": names, "grade": [number % 5 for number in range(count)]})
    tables.write(folder / manifest.LABELS, table)


def run(scratch: Path) -> tuple[float, int]:
    """Returns the seconds and the peak bytes of one `drjax prepare`."""
    command = [
        sys.executable,
        "-m",
        "drjax.main",
        "prepare",
        f"{scratch}/data",
        f"--out={scratch}/out",
    ]
    environment = {**os.environ, "DRJAX_CACHE": f"{scratch}/cache"}
    started, peak = time.monotonic(), 0
    with subprocess.Popen(
        command, cwd=REPOSITORY, env=environment, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *(1024 * int(n) for n in re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    return time.monotonic() - started, peak


if __name__ == "__main__":
    main()
