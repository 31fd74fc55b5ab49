"""Grades JPEG files with PyTorch, ONNX Runtime or OpenVINO, as a careful user of each would.

Each uses drjax's crop on all cores, and looks for no defects.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from drjax.data.images import photographs
from drjax.engines import openvino_runtime
from drjax.runtime import batches

_TORCH_BATCH_SIZE = 2  # The fastest on two cores


def crop(path: Path, size: int) -> np.ndarray:
    return np.asarray(photographs.read(path, size).pixels)


def with_onnx(model: Path, paths: list[Path]) -> Iterator[np.ndarray]:
    """Each core grades a photograph of its own, as in drjax."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    size = session.get_inputs()[0].shape[1]
    return photographs.in_parallel(
        lambda path: session.run(None, {"crops": crop(path, size)[None]})[0][0], paths
    )


def with_openvino(model: Path, paths: list[Path], precision: str) -> Iterator[np.ndarray]:
    """It has a fixed shape, a stream for each core, and its cache of compiled models."""
    core = openvino_runtime.load().Core()
    graph = core.read_model(model)
    size = graph.input().get_partial_shape()[1].get_length()
    graph.reshape([1, size, size, 3])
    settings = {
        "INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[precision],
        "NUM_STREAMS": photographs.num_cores(),
        "CACHE_DIR": str(model.with_suffix("")),
    }
    compiled = core.compile_model(graph, "CPU", settings)

    def run(crops: np.ndarray) -> dict[str, np.ndarray]:
        return {"first": compiled.create_infer_request().infer([crops])[0]}

    return photographs.in_parallel(
        lambda path: openvino_runtime.first_alone(run, crop(path, size)[None])["first"][0], paths
    )


def with_torch(description: Path, paths: list[Path], precision: str) -> Iterator[np.ndarray]:
    """The model's backbone without its small heads. Random weights cost the same."""
    import torch
    import transformers

    model, dtype = json.loads(description.read_text()), getattr(torch, precision)
    shape = model["architecture"]
    config = transformers.Dinov2Config(
        hidden_size=shape["width"],
        num_hidden_layers=shape["depth"],
        num_attention_heads=shape["num_heads"],
        patch_size=shape["patch_size"],
        image_size=model["image_size"],
    )
    network = transformers.Dinov2Model(config).eval().to(dtype)
    crops = photographs.in_parallel(lambda path: crop(path, model["crop_size"]), paths)
    with torch.inference_mode():
        for batch in batches.of(crops, _TORCH_BATCH_SIZE):
            images = torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2) / 255
            images = torch.nn.functional.interpolate(
                images, model["image_size"], mode="bilinear", antialias=True
            )
            yield from network(images.to(dtype)).pooler_output[:, :5].float().softmax(1).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an .onnx file, or for PyTorch a model.json")
    parser.add_argument("photographs", nargs="+", type=Path)
    parser.add_argument("--precision", default="float32", help="for PyTorch and OpenVINO")
    parser.add_argument("--openvino", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    values = parser.parse_args()
    if values.openvino:
        rows = with_openvino(values.model, values.photographs, values.precision)
    elif values.model.suffix == ".onnx":
        rows = with_onnx(values.model, values.photographs)
    else:
        rows = with_torch(values.model, values.photographs, values.precision)
    np.savetxt(values.out, list(rows), delimiter=",")


if __name__ == "__main__":
    main()
