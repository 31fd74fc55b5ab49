"""PyTorch checkpoints, read without running any code that they hold."""

import argparse
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from drjax import errors
from drjax.models.families import family

_TRAINING_STATE = re.compile(r"optim|scheduler|scaler|rng|^opt$|num_batches_tracked$")


def read(path: Path) -> family.Tensors:
    """The weights at any depth, under their dictionaries' keys with dots between."""
    errors.require(path.is_file(), f"there is no file {path}; check the path")
    try:
        import torch
    except ImportError:
        raise errors.DrjaxError('drjax import needs PyTorch; pip install "drjax[torch]"') from None

    def flatten(content: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
        if isinstance(content, torch.Tensor):
            yield name, content.detach().float().numpy()
        elif isinstance(content, Mapping):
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
    return dict(flatten(content, ""))


def _plain_data() -> list[Any]:
    """What training scripts save beside their weights: their arguments, and NumPy's numbers."""
    number = np.float64().__reduce__()[0]
    kinds = np.dtypes.Float64DType, np.dtypes.Float32DType, np.dtypes.Int64DType
    return [argparse.Namespace, number, (number, "numpy.core.multiarray.scalar"), np.dtype, *kinds]
