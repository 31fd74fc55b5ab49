"""What `drjax predict` costs on a CPU, beside its peers and the previous release.

    python benchmarks/grading.py PHOTOS [--model RUN] [--previous CHECKOUT]

Every figure is of a whole process, from JPEG files to a table. A further photograph's cost is the
time for many less the time for one. OpenVINO and ONNX Runtime run the model's exported float32
network. PyTorch runs its backbone, on all patches. On two cores, this takes about five minutes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from drjax.graders import model_folder  # noqa: E402

_PEERS = REPOSITORY / "benchmarks/grading_peers.py"
_NUM_FOR_PEERS, _NUM_FOR_SLOW_PEERS = 60, 4
_SLOW = 2.0  # Seconds for a further photograph, as bfloat16 takes on a processor without it
_NUM_COPIES, _NUM_UNKNOWN = 10, 40
_MEMORY_LIMIT = 700


class Cost(NamedTuple):
    seconds: float
    core_seconds: float  # A busy machine changes these much less.
    megabytes: float


class Speed(NamedTuple):
    one: float  # Seconds for one photograph, with warm caches
    further: float
    further_core_seconds: float
    size: int  # Of the larger set
    megabytes: float  # For that many


Grade = Callable[[Sequence[Path]], Cost]


def cost(*arguments: object, checkout: Path = REPOSITORY) -> Cost:
    command, started = [sys.executable, *map(str, arguments)], time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=checkout, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - started, status
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(command[:6])} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def drjax(*arguments: object, checkout: Path = REPOSITORY) -> Cost:
    return cost("-m", "drjax.main", *arguments, checkout=checkout)


def speed(grade: Grade, paths: list[Path], repeats: int, may_be_slow: bool = False) -> Speed:
    grade(paths[:1])  # To warm every cache
    one = sorted(grade(paths[:1]) for _ in range(repeats))[(repeats - 1) // 2]
    for count in [_NUM_FOR_SLOW_PEERS, len(paths)] if may_be_slow else [len(paths)]:
        many = grade(paths[:count])
        further = (many.seconds - one.seconds) / (count - 1)
        if further > _SLOW:
            break
    on_cores = (many.core_seconds - one.core_seconds) / (count - 1)
    return Speed(one.seconds, further, on_cores, count, many.megabytes)


def predicting(scratch: Path, *flags: object, checkout: Path = REPOSITORY) -> Grade:
    """Each call grades anew, as it first deletes the result cache."""

    def grade(paths: Sequence[Path]) -> Cost:
        for cached in *scratch.glob("*.sqlite"), *scratch.glob("cache/ledger*"):
            cached.unlink()
        (out := scratch / "grades.csv").unlink(missing_ok=True)
        return drjax("predict", *paths, *flags, "--out", out, checkout=checkout)

    return grade


def peers(model: Path, scratch: Path) -> dict[str, Grade]:
    def peer(file: Path, *flags: str) -> Grade:
        return lambda paths: cost(_PEERS, file, *paths, *flags, "--out", scratch / "peer.csv")

    description, graph = model / model_folder.DESCRIPTION, scratch / "float32.onnx"
    drjax("export", model, "--float32", "--out", graph)
    return {
        "OpenVINO bfloat16": peer(graph, "--openvino", "--precision=bfloat16"),
        "OpenVINO float32": peer(graph, "--openvino"),
        "ONNX Runtime float32": peer(graph),
        "PyTorch float32": peer(description),
        "PyTorch bfloat16": peer(description, "--precision=bfloat16"),
    }


def tenfold(paths: list[Path], scratch: Path, model: Path, are_all_new: bool) -> tuple[Cost, int]:
    """Returns the cost of ten copies of each photograph, and how many of them are not cached."""
    (folder := scratch / "tenfold").mkdir()
    count = _NUM_COPIES * len(paths)
    num_new = count if are_all_new else min(count, _NUM_UNKNOWN)
    for number in range(count):
        copy, path = folder / f"{number}.jpg", paths[number % len(paths)]
        if number < num_new:  # Decoders ignore what follows a picture's end.
            copy.write_bytes(path.read_bytes() + str(number).encode())
        else:
            copy.symlink_to(path)
    return drjax("predict", folder, "--model", model, "--out", scratch / "tenfold.csv"), num_new


def show(name: str, found: Speed) -> Speed:
    print(
        f"{name}: one photograph {found.one:.2f} s; each further of {found.size} "
        f"{1000 * found.further:.0f} ms, or {1000 * found.further_core_seconds:.0f} of one core; "
        f"{found.megabytes:.0f} MB",
        flush=True,
    )
    return found


def judge(what: str, value: float, limit: float) -> None:
    print(f"{what}: {value:.3g}, {'within' if value <= limit else 'BEYOND'} {limit:g}")


def compare(values: argparse.Namespace, scratch: Path) -> None:
    paths = sorted(values.photographs.resolve().rglob("*.jpg"))[: values.most]
    model = model_folder.locate(model_folder.named(values.model)).resolve()
    content = model_folder.description(model)
    print(
        f"{content['image_size']} px; corners {content['architecture'].get('corners', True)}; "
        f"8 bits {content['eight_bits']}; {len(os.sched_getaffinity(0))} cores"
    )
    predict = predicting(scratch, "--model", model)
    print(f"drjax, first use: {predict(paths[:1]).seconds:.0f} s", flush=True)
    ours = show("drjax", speed(predict, paths, repeats=3))
    large, num_new = tenfold(paths, scratch, model, values.all_new)
    print(f"drjax, {_NUM_COPIES * len(paths)} files, {num_new} new: {large.megabytes:.0f} MB")
    commands = ["--help"], ["predict", "--help"]
    helping = max(
        statistics.median(drjax(*command).seconds for _ in range(3)) for command in commands
    )
    print(f"drjax, help: {helping:.2f} s", flush=True)
    few = paths[:_NUM_FOR_PEERS]
    others = [
        show(name, speed(grade, few, repeats=1, may_be_slow="bfloat16" in name))
        for name, grade in peers(model, scratch).items()
    ]
    earlier = None
    if values.previous:
        predict = predicting(scratch, checkout=values.previous)
        earlier = show("The previous release's built-in grader", speed(predict, few, repeats=2))
    print()
    fastest = min(other.further for other in others)
    judge("A further photograph, over the fastest peer's", ours.further / fastest, 0.5)
    judge("Megabytes", max(ours.megabytes, large.megabytes), _MEMORY_LIMIT)
    if earlier:
        judge("One photograph, over the previous release's", ours.one / earlier.one, 1)
        judge("Help, over the previous release's one photograph", helping / earlier.one, 0.1)
        judge(
            "A further photograph, over the previous release's", ours.further / earlier.further, 1
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photographs", type=Path, help="a folder with 50 or more .jpg files")
    parser.add_argument("--model", help="a transformer's folder (default: the built-in grader)")
    parser.add_argument("--previous", type=Path, help="a checkout of the previous release")
    parser.add_argument("--most", type=int, help="use no more photographs than this")
    parser.add_argument(
        "--all-new", action="store_true", help="grade every file of the tenfold folder anew"
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DRJAX_CACHE=f"{folder}/cache", JAX_PLATFORMS="cpu")
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
