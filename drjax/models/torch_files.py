"""PyTorch checkpoints, read without running any code that they hold."""

import argparse
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drjax import errors
from drjax.models.families import family

_TRAINING_STATE = re.compile(r"optim|scheduler|scaler|rng|^opt$|num_batches_tracked$")


class Checkpoint(NamedTuple):
    """What it holds at any depth, under its dictionaries' keys with dots between."""

    tensors: family.Tensors
    collections: dict[str, Any]  # Its lists and dictionaries, some of which may name the classes


def read(path: Path) -> Checkpoint:
    try:
        import torch
    except ImportError:
        raise errors.DrjaxError('drjax import needs PyTorch; pip install "drjax[torch]"') from None

    def flatten(content: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(content, argparse.Namespace):
            content = vars(content)
        if isinstance(content, torch.Tensor):
            yield name, content.detach().float().numpy()
        elif isinstance(content, list | tuple | Mapping):
            yield name, content
        if isinstance(content, Mapping):
            for key, value in content.items():
                if not _TRAINING_STATE.search(str(key)):
                    yield from flatten(value, f"{name}.{key}".lstrip("."))

    try:
        with torch.serialization.safe_globals(_plain_data()):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (EOFError, IndexError, KeyError, RuntimeError, pickle.UnpicklingError) as error:
        held = re.search(r"GLOBAL (\S+)", str(error))
        fault = (
            f"holds {held[1]}, which could run code" if held else "is no whole PyTorch checkpoint"
        )
        raise errors.DrjaxError(
            f"{path} {fault}; give a file written by torch.save(model.state_dict(), ...)"
        ) from error
    found = dict(flatten(content, ""))
    tensors = {key: value for key, value in found.items() if isinstance(value, np.ndarray)}
    return Checkpoint(tensors, {key: value for key, value in found.items() if key not in tensors})


def _plain_data() -> list[Any]:
    """Returns the types that scripts save beside weights: their arguments, and NumPy's numbers."""
    number = np.float64().__reduce__()[0]
    kinds = np.dtypes.Float64DType, np.dtypes.Float32DType, np.dtypes.Int64DType
    return [argparse.Namespace, number, (number, "numpy.core.multiarray.scalar"), np.dtype, *kinds]
