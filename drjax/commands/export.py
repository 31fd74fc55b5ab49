"""`drjax export`: writes a saved grader as an ONNX file."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from drjax import errors, records
from drjax.data import phantom
from drjax.graders import model_folder, onnx_export, storage
from drjax.runtime import console, startup


def main(values: argparse.Namespace) -> None:
    startup.start()
    run(values.model, values.out)


def run(model_path: str | None, out: Path) -> None:
    errors.require(
        out.suffix.lower() == ".onnx" and not out.is_dir(), f"--out is {out}; name an .onnx file"
    )
    errors.require(not out.exists(), f"{out} exists; remove it, or choose another --out")
    grader = storage.load(model_folder.named(model_path))
    side, random = grader.spec.crop_size, np.random.default_rng(0)
    eyes = [phantom.draw(random, grade, phantom.CAMERAS["amber"], False) for grade in (0, 2, 4)]
    samples = np.stack([np.asarray(Image.fromarray(eye).resize((side, side))) for eye in eyes])
    difference = onnx_export.write(grader, out, samples)
    console.say(
        f"Wrote {out}, which takes crops of the field of view as uint8 RGB [N, {side}, {side}, 3]. "
        f"On three phantom eyes, ONNX Runtime's outputs differ by at most {difference:.1g}."
    )
    console.say(records.DISCLAIMER)
