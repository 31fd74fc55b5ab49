"""How `drjax serve` bears kills, a full disk, a backlog and many visits, on Linux.

    python -m benchmarks.service PHOTOS

kills: eight clients send photographs while the server is killed ten times.
pages: the time of each page with the visits that those make, and with a hundred times as many.
disk: uploads until a small disk is full, and again after another program has filled it.
speed: the time of a photograph from the chair behind a backlog, and throughput beside `predict`.

Only `speed` runs a real grader, and the others a stand-in that takes no time. It stops with an
error if a photograph is lost or doubled, or a refusal is not clean. The times are only printed.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.service import disk, kills, pages, sending, speed

PARTS = "kills", "pages", "disk", "speed"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, metavar="PHOTOS", help="a folder with JPEG files")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="pages needs kills")
    parser.add_argument("--count", type=int, default=2000, help="photographs, for kills")
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--timed", type=int, default=200, help="photographs, for speed")
    parser.add_argument("--model", help="for speed; default: the built-in grader")
    options = parser.parse_args(arguments)
    photographs = sending.Photographs(options.photos.resolve())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if {"kills", "pages"} & set(options.only):
            kills.run(scratch / "kills", photographs, options.count, options.kills)
        if "pages" in options.only:
            pages.run(scratch / "kills", photographs)
        if "disk" in options.only:
            disk.run(scratch / "disk", photographs)
        if "speed" in options.only:
            model = ["--model", options.model] if options.model else []
            speed.run(scratch / "speed", photographs, options.timed, model)


if __name__ == "__main__":
    main()
