"""`drjax export`: writes a saved grader as an ONNX file."""

import argparse
import dataclasses

from drjax import errors, records
from drjax.graders import model_folder, onnx_export, storage
from drjax.runtime import console, files, platforms


def main(values: argparse.Namespace) -> None:
    out = values.out
    errors.require(model_folder.is_onnx(out), f"--out is {out}; name an .onnx file")
    errors.require(not out.exists(), f"{out} exists; remove it, or choose another --out")
    files.require_writable(out, "choose another --out")
    platforms.start()
    grader = storage.load(model_folder.named(values.model), values.code)
    if values.float32:
        grader = dataclasses.replace(grader, eight_bits=False)
    difference, side = onnx_export.write(grader, out), grader.crop_size
    remark = ""
    if grader.eight_bits:
        remark = ", before the int8 quantization that it was validated with"
    console.say(
        f"Wrote {out}, which takes crops of the field of view as uint8 RGB [N, {side}, {side}, 3]. "
        f"On three phantom eyes, ONNX Runtime's outputs differ by at most {difference:.1g}{remark}."
    )
    if grader.dust:
        console.say("The file holds the site's dust maps, which only drjax applies.")
    console.say(records.DISCLAIMER)
