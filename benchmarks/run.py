"""Speed on whatever device is present, beside PyTorch, which needs the torch extra.

train, infer: the whole ResNet-50 DG-ADR step, and grading, in drjax and two styles of PyTorch.
On a GPU, a third style is tuned PyTorch on one batch that stays there, as its loader is too slow.
transformer, grade: the DG-ADR step on DINOv2-S, and grading with it.
pretrain, diffusion: SimCLR's step and DreamBooth's.
feed: the input path alone.
prepare: 12-megapixel JPEGs per CPU second, in drjax and with Pillow.
adapt: milliseconds per photograph of four adapters, and of GUES's step in drjax and PyTorch.

Each measurement has a process of its own, so that none inherits another's memory or threads.
They take turns for several rounds, and the medians are reported.
"""

import argparse
import importlib.util
import itertools
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import timing
from drjax.runtime import allocator, files, platforms

FORMAT_VERSION = 2
BASELINES = ("released_style", "tuned_torch")
WITHOUT_LOADER = "tuned_torch_without_loader"
STEPS = {
    "train": BASELINES,
    "infer": BASELINES,
    "transformer": (),
    "grade": (),
    "pretrain": (),
    "diffusion": (),
    "feed": (),
}
PARTS = (*STEPS, "prepare", "adapt")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="where to write the results")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="some parts")
    parser.add_argument(
        "--batch-size", type=positive, help="default: train 16, adapt 4 on CPU; else 128 and 64"
    )
    parser.add_argument(
        "--steps", type=positive, help="timed per round; default: train 5, adapt 2 on CPU; else 50"
    )
    parser.add_argument("--alone", action="store_true", help="time the steps without PyTorch's")
    parser.add_argument("--image-size", type=positive, default=224)
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument(
        "--photographs", type=Path, metavar="DIR", help="large JPEGs to prepare; default: phantoms"
    )
    options = parser.parse_args(arguments)
    needs_torch = not options.alone or "adapt" in options.only
    if needs_torch and not importlib.util.find_spec("torchvision"):
        sys.exit('the baselines need PyTorch: pip install ".[torch]"')
    if options.photographs and not options.photographs.is_dir():
        sys.exit(f"there is no folder {options.photographs}")
    results = run_steps(options) if set(options.only) & set(STEPS) else {}
    results |= run_prepare(options) if "prepare" in options.only else {}
    results |= run_adapt(options) if "adapt" in options.only else {}
    if options.json:
        files.write_json(options.json, results, FORMAT_VERSION)


def run_prepare(options: argparse.Namespace) -> dict[str, Any]:
    rates = timing.isolated(measure_preparation, options.photographs, options.rounds)
    print(
        f"Preparation, photographs per CPU second: drjax {rates['drjax']:.1f}, "
        f"Pillow {rates['pillow']:.1f}; {rates['drjax'] / rates['pillow']:.2f} x"
    )
    return {"prepare": rates}


def run_steps(options: argparse.Namespace) -> dict[str, Any]:
    on_cpu = timing.isolated(timing.on_cpu)
    batch_size = options.batch_size or (16 if on_cpu else 128)
    steps = options.steps or (5 if on_cpu else 50)
    results: dict[str, Any] = {"batch_size": batch_size, "image_size": options.image_size}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DRJAX_CACHE"] = f"{folder}/cache"
        root = Path(folder, "data")
        write_photographs(root, batch_size)

        def once(part: str, style: str) -> dict[str, Any]:
            # Tuned PyTorch gets the allocator settings of the drjax command too.
            os.environ["GLIBC_TUNABLES"] = "" if style == "released_style" else allocator.TUNABLES
            count = 20 * steps if part in ("feed", "products") else steps
            found = timing.isolated(
                measure, part, style, root, batch_size, options.image_size, count
            )
            if part != "products":  # At once, so that a run which is cut short still tells it.
                rate = found["images_per_second"]
                print(f"One round of {part}, {style}: {rate:.2f} images/s", flush=True)
            return found

        results["products"] = best = once("products", "drjax")
        print("Matrix multiplication: {gflops:.0f} GFLOP/s in {precision}, {device}".format(**best))
        for part in (name for name in STEPS if name in options.only):
            styles = ["drjax"] if options.alone else ["drjax", *STEPS[part]]
            if len(styles) > 1 and not on_cpu:
                styles.append(WITHOUT_LOADER)
            rounds = [{style: once(part, style) for style in styles} for _ in range(options.rounds)]
            results[part] = {
                style: summarize([found[style] for found in rounds]) for style in styles
            }
            for style in styles:
                print(
                    f"{part}, {style}: {describe(results[part], style, best['gflops'])}", flush=True
                )
    return results


def summarize(rounds: list[dict[str, Any]]) -> dict[str, Any]:
    """Medians, but for the compiling, which only the first round does without a cache."""
    keys = [
        key for key in ("images_per_second", "peak_gib", "input_wait", "gflops") if rounds[0][key]
    ]
    medians = {key: statistics.median(found[key] for found in rounds) for key in keys}
    return rounds[0] | medians | {"rounds": [found["images_per_second"] for found in rounds]}


def describe(styles: dict[str, Any], style: str, best_gflops: float) -> str:
    own = styles[style]
    facts = [f"{own['images_per_second']:.2f} images/s in {own['precision']}"]
    if released := styles.get("released_style"):
        facts.append(f"{own['images_per_second'] / released['images_per_second']:.2f} x released")
    facts.append(f"compiling {own['compile_seconds']:.0f} s, peak {own['peak_gib']:.1f} GiB")
    facts.append(f"waiting for input {own['input_wait']:.1%}")
    if own["gflops"]:
        facts.append(f"{own['gflops']:.0f} GFLOP/s, {own['gflops'] / best_gflops:.0%} of the peak")
    return ", ".join(facts)


def run_adapt(options: argparse.Namespace) -> dict[str, Any]:
    from benchmarks import adaptation

    on_cpu = timing.isolated(timing.on_cpu)
    batch_size = options.batch_size or (4 if on_cpu else 64)
    steps = options.steps or (2 if on_cpu else 50)
    rounds: dict[str, list[float]] = {
        name: [] for name in adaptation.ADAPTERS + adaptation.GENERATORS
    }
    os.environ["GLIBC_TUNABLES"] = allocator.TUNABLES
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DRJAX_CACHE"] = folder
        for _ in range(options.rounds):
            for name, times in rounds.items():
                times.append(
                    timing.isolated(measure_adapter, name, batch_size, options.image_size, steps)
                )
                print(f"{name:15}{times[-1]:9.1f} ms per photograph", flush=True)
    medians = {name: statistics.median(times) for name, times in rounds.items()}
    print(f"GUES's step is {medians['eager_torch'] / medians['drjax']:.2f} x as fast as PyTorch's.")
    return {
        "adapt": {
            "adapter_ms": {name: medians[name] for name in adaptation.ADAPTERS},
            "gues_step_ms": {name: medians[name] for name in adaptation.GENERATORS},
            "batch_size": batch_size,
            "rounds": rounds,
        }
    }


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("use 1 or more")
    return int(text)


def write_photographs(root: Path, batch_size: int) -> None:
    """Four batches or more of phantoms, as the paper stores photographs: square at 512 px."""
    from PIL import Image

    from drjax.data import phantom

    phantom.write(root, num_patients=max(10, batch_size // 2))
    for path in root.glob("*/images/*"):
        with Image.open(path) as image:
            image.resize((512, 512)).save(path, quality=92)


def measure_preparation(folder: Path | None, rounds: int) -> dict[str, Any]:
    from benchmarks import preparation

    return preparation.measure(folder, rounds)


def measure_adapter(name: str, batch_size: int, size: int, steps: int) -> float:
    from benchmarks import adaptation

    results = adaptation.steps(name, batch_size, size)
    workload = timing.Workload(itertools.repeat(results), next, batch_size, {}, lambda: None)
    return 1000 / timing.measure(workload, steps, num_warmups=2)["images_per_second"]


def measure(
    part: str, style: str, root: Path, batch_size: int, size: int, steps: int
) -> dict[str, Any]:
    if style == "drjax":
        from benchmarks import drjax_step

        platforms.start()
        return timing.measure(getattr(drjax_step, part)(root, batch_size, size), steps)
    from benchmarks import torch_step

    workload = torch_step.start(root, batch_size, size, style != "released_style", part == "train")
    if style == WITHOUT_LOADER:
        batch = [tensor.cuda() for tensor in next(workload.batches)]
        workload = workload._replace(batches=itertools.repeat(batch))
    return timing.measure(workload, steps)


if __name__ == "__main__":
    main()
