"""`drjax export`: writes a saved grader as an ONNX file."""

from pathlib import Path

import numpy as np
from PIL import Image

from drjax import errors, records
from drjax.commands import parser as parsers
from drjax.data import phantom
from drjax.graders import onnx_export, storage
from drjax.runtime import console, files, startup


def main(arguments: list[str]) -> None:
    parser = parsers.Parser("export", "Write a grader as ONNX.")
    parser.add_argument("model", nargs="?", metavar="RUN", help=parsers.MODEL_HELP)
    parser.add_argument("--out", required=True, type=files.local, help="the .onnx file to write")
    values = parser.parse_args(arguments)
    startup.start()
    run(values.model, values.out)


def run(model_path: str | None, out: Path) -> None:
    errors.require(
        out.suffix.lower() == ".onnx" and not out.is_dir(), f"--out is {out}; name an .onnx file"
    )
    errors.require(not out.exists(), f"{out} exists; remove it, or choose another --out")
    grader = storage.load(storage.named(model_path))
    side, random = grader.spec.crop_size, np.random.default_rng(0)
    eyes = [phantom.draw(random, grade, phantom.CAMERAS["amber"], False) for grade in (0, 2, 4)]
    samples = np.stack([np.asarray(Image.fromarray(eye).resize((side, side))) for eye in eyes])
    difference = onnx_export.write(grader, out, samples)
    console.say(
        f"Wrote {out}, which takes crops of the field of view as uint8 RGB [N, {side}, {side}, 3]. "
        f"On three phantom eyes, ONNX Runtime's outputs differ by at most {difference:.1g}."
    )
    console.say(records.DISCLAIMER)
