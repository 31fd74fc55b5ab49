"""The adapters' steps at full size: ResNet-50 as the grader, and the paper's generator."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from drjax.adapters import blend, gues
from drjax.config import loading
from drjax.data import phantom
from drjax.data.images import crop
from drjax.graders import model, storage
from drjax.models import classifier
from drjax.runtime import mesh, platforms
from drjax.tasks.adapt import assembly as adapt_assembly

ADAPTERS = "shot_im", "tent", "sar", "gues"  # As in table 3 of the GUES supplement
GENERATORS = "drjax", "eager_torch"


def steps(name: str, batch_size: int, size: int) -> Iterator[Any]:
    """Returns an endless run of an adapter's steps, or of a generator's. Each gives a scalar."""
    images = _photographs(batch_size, size)
    if name == "eager_torch":
        return _torch_steps(images)
    platforms.start()
    overrides = {"gues.image_size": size, "adapter": "gues" if name == "drjax" else name}
    config = loading.load("gues", {"data.root": "unused", **overrides}).config
    if name == "drjax":
        return _generator_steps(gues.GuesSettings(**config.gues), images)
    return _adapter_steps(config, _photographs(batch_size, crop.side(size)), size)


def _photographs(count: int, side: int) -> np.ndarray:
    random, camera = np.random.default_rng(0), phantom.CAMERAS["dusk"]
    drawn = np.stack([phantom.draw(random, n % 5, camera, right=True) for n in range(count)])
    return np.asarray(jax.image.resize(drawn, (count, side, side, 3), "nearest"))


def _adapter_steps(config: Any, crops: np.ndarray, size: int) -> Iterator[jax.Array]:
    key = jax.random.key(0)
    variables = jax.jit(classifier.Classifier("resnet50").init)(key, np.zeros((1, 32, 32, 3)))
    with tempfile.TemporaryDirectory() as folder:
        spec = model.Spec("resnet50", size, crops.shape[1])
        storage.save(model.Grader(spec, variables, {}), Path(folder, "model"))
        adapter = adapt_assembly.build(
            config, adapt_assembly.load_grader(folder, config.grader, None)
        )
    state = adapter.init(key)
    while True:
        images, valid = jax.device_put((crops, np.ones(len(crops), bool)), mesh.split())
        state, result = adapter.step(state, images, valid, key)
        yield jax.block_until_ready((state, result))[1].probabilities[0, 0]


def _generator_steps(settings: gues.GuesSettings, crops: np.ndarray) -> Iterator[jax.Array]:
    key = jax.random.key(0)
    state = gues.start(settings, key)
    while True:
        images, valid = jax.device_put((crops, np.ones(len(crops), bool)), mesh.split())
        state, overlays, _ = gues.learn(settings, state, images, valid, key)
        yield blend.mix(images, overlays).max()


def _torch_steps(crops: np.ndarray) -> Iterator[Any]:
    import torch

    from benchmarks import torch_gues

    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch_gues.Generator(side=crops.shape[1]).to(device)
    optimizer = torch.optim.SGD(generator.parameters(), 1.3e-6, momentum=0.9)
    while True:
        images = torch.tensor(crops, device=device).permute(0, 3, 1, 2).contiguous() / 255
        noise = torch.randn(len(crops), 10, device=device)
        yield torch_gues.step(generator, optimizer, images, noise)[2].max()
