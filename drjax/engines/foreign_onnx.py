"""Someone else's ONNX file as a function of crops."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from drjax import errors
from drjax.graders import onnx_files

_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8"}


def load(
    path: Path,
    *,
    image_size: int,
    layout: str,
    pixel_range: float,
    mean: Sequence[float],
    std: Sequence[float],
    output: str,
) -> Callable[[np.ndarray], np.ndarray]:
    """A float input gets `(pixels / 255 * pixel_range - mean) / std`; a uint8 one, the pixels."""
    opened = onnx_files.session(path)
    inputs, outputs = opened.get_inputs(), [entry.name for entry in opened.get_outputs()]
    errors.require(len(inputs) == 1, f"{path} has {len(inputs)} inputs; it must take only images")
    (entry,) = inputs
    errors.require(
        entry.type in (*_TYPES, "tensor(uint8)"), f"{path} takes {entry.type}, not floats or uint8"
    )
    order = ["NHWC".index(axis) for axis in layout.upper()]
    shape = [(None, image_size, image_size, 3)[axis] for axis in order]
    fixed = [side if isinstance(side, int) else None for side in entry.shape]
    errors.require(
        len(fixed) == 4 and all(a in (None, b) for a, b in zip(fixed[1:], shape[1:], strict=True)),
        f"{path} takes the shape {entry.shape}, not {['batch', *shape[1:]]}; set "
        "grader.image_size and grader.layout to fit",
    )
    errors.require(
        output or len(outputs) == 1,
        f"{path} has the outputs {', '.join(outputs)}; name one in grader.output",
    )
    if output and output not in outputs:
        raise errors.unknown("grader.output", output, outputs)

    def grade(images: np.ndarray) -> np.ndarray:
        if entry.type in _TYPES:
            images = ((images * (pixel_range / 255) - mean) / std).astype(_TYPES[entry.type])
        # A file with a fixed batch size gets whole batches, the last one filled with repeats.
        size = fixed[0] or len(images)
        filled = np.resize(images, (len(images) + -len(images) % size, *images.shape[1:]))
        answers = [
            opened.run([output or outputs[0]], {entry.name: batch.transpose(order)})[0]
            for batch in np.split(filled, len(filled) // size)
        ]
        return np.concatenate(answers)[: len(images)]

    return grade
