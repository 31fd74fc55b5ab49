"""Photographs as the autoencoder's latents, each computed once and kept in the cache."""

import hashlib
from collections.abc import Sequence

import jax
import numpy as np

from drjax.diffusion import loading
from drjax.runtime import console, files, tensor_files

FORMAT_VERSION = 1
_NAME = "latents"


def of(model: loading.DiffusionModel, crops: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the posterior's means, which the stages take in the place of the crops."""
    networks, weights = model.networks, {"autoencoder": model.weights["autoencoder"]}
    encoder = hashlib.sha256(networks.dtype.encode())
    for weight in jax.tree.leaves(weights):
        encoder.update(weight.tobytes())
    folder = files.cache_folder() / f"latents-v{FORMAT_VERSION}" / encoder.hexdigest()[:32]
    paths = [folder / f"{hashlib.sha256(crop.tobytes()).hexdigest()}.safetensors" for crop in crops]
    if new := {path: crop for path, crop in zip(paths, crops, strict=True) if not path.exists()}:
        encode, placed = jax.jit(networks.encode), jax.device_put(weights)
        for path in console.progress(new, "Encoding", len(new), "photograph"):
            (mean,) = np.asarray(encode(placed, new[path][None], 0.0), np.float32)
            tensor_files.write(path, {_NAME: mean})
    return np.stack([tensor_files.read(path)[_NAME] for path in paths])
