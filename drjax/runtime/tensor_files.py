"""safetensors files, the one form in which drjax reads and keeps weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from drjax import errors
from drjax.runtime import files

RECORD = "drjax"  # The prefix of what drjax keeps in a file beside the weights


def write(path: Path, tensors: Mapping[str, Any], metadata: dict[str, str] | None = None) -> None:
    arrays = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    with files.atomic(path) as partial:
        # `save_file` would make a file that only its owner can read.
        partial.write_bytes(safetensors.numpy.save(arrays, metadata))


def read(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        message = f"{path} is not a whole safetensors file ({error}); no other format is read"
        raise errors.DrjaxError(message) from error
