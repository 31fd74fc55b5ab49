"""The built-in grader from JPEG files to a table: drjax, tuned PyTorch and ONNX Runtime.

Each is a whole process. The two rivals use drjax's crop on all cores, and look for no flaws.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from drjax.data.images import crop

_SIZE, _DEPTH, _BATCH_SIZE = 336, 10, 2
Grade = Callable[[np.ndarray], np.ndarray]


def with_onnx(model: Path) -> Grade:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    return lambda crops: session.run(None, {"crops": crops})[0]


def with_torch(model: Path) -> Grade:
    """The same backbone, as if its low-rank factors were merged, without the small heads."""
    import torch
    import transformers

    network = transformers.Dinov2Model.from_pretrained(
        "facebook/dinov2-small", num_hidden_layers=_DEPTH, local_files_only=True
    ).eval()

    @torch.inference_mode()
    def grade(crops: np.ndarray) -> np.ndarray:
        images = torch.from_numpy(crops).permute(0, 3, 1, 2) / 255
        images = torch.nn.functional.interpolate(images, _SIZE, mode="bilinear", antialias=True)
        return network(images).pooler_output[:, :5].softmax(1).numpy()

    return grade


RIVALS = {"PyTorch": with_torch, "ONNX Runtime": with_onnx}


def batches(paths: list[Path]) -> Iterator[np.ndarray]:
    def read(start: int) -> np.ndarray:
        opened = (Image.open(x).convert("RGB") for x in paths[start : start + _BATCH_SIZE])
        return np.stack([np.asarray(crop.square(x, crop.side(_SIZE))) for x in opened])

    with futures.ThreadPoolExecutor() as pool:
        yield from pool.map(read, range(0, len(paths), _BATCH_SIZE))


def seconds(*arguments: object) -> float:
    started = time.monotonic()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.monotonic() - started


def compare(paths: list[Path], folder: Path) -> None:
    model, drjax = folder / "model.onnx", ("-m", "drjax.main")
    seconds(*drjax, "export", "--out", model)
    for name in "drjax", *RIVALS:
        command = (
            (*drjax, "predict") if name == "drjax" else (__file__, "--rival", name, "--onnx", model)
        )
        seconds(*command, paths[0], "--out", folder / f"{name}-warming.csv")
        one, many = (
            seconds(*command, *paths[:count], "--out", folder / f"{name}-{count}.csv")
            for count in (1, len(paths))
        )
        rate = (len(paths) - 1) / (many - one)
        print(f"{name}: one {one:.1f} s; {len(paths)} {many:.1f} s; then {rate:.1f} a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", nargs="+", type=Path, help="JPEG files, 50 or more")
    parser.add_argument("--rival", choices=RIVALS, help="only grade, with this one")
    parser.add_argument("--onnx", type=Path, help="with --rival: the exported model")
    parser.add_argument("--out", type=Path, help="with --rival: the table")
    arguments = parser.parse_args()
    if arguments.rival:
        grade = RIVALS[arguments.rival](arguments.onnx)
        rows = np.concatenate([grade(crops) for crops in batches(arguments.photographs)])
        np.savetxt(arguments.out, rows, delimiter=",")
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(arguments.photographs, Path(folder))


if __name__ == "__main__":
    main()
