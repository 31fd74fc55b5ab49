"""The steps and the input path that drjax's configs run, with random weights."""

import contextlib
import dataclasses
import functools
import io
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from benchmarks import timing
from drjax.config import loading
from drjax.data import loader
from drjax.data.images import crop
from drjax.graders import model
from drjax.methods import simclr
from drjax.models import classifier, vit, weights
from drjax.records import Method
from drjax.runtime import mesh, platforms
from drjax.tasks import inputs, networks
from drjax.tasks.grade import assembly as grade_assembly
from drjax.training import loop, optim, step

_ENDLESS = 10**6  # Steps
_DINOV2_S = vit.Architecture(384, 10, 6, 1536, 14, 37, 1, True, 1e-6)  # As the built-in grader's


def train(root: Path, batch_size: int, size: int) -> timing.Workload:
    return _dgadr(weights.load("random:resnet50"), root, batch_size, size)


def transformer(root: Path, batch_size: int, size: int) -> timing.Workload:
    return _dgadr(weights.Backbone(_DINOV2_S, {}), root, batch_size, size)


def _dgadr(backbone: weights.Backbone, root: Path, batch_size: int, size: int) -> timing.Workload:
    config = _config("dgadr", root, batch_size, size)
    config.train.selection = "last"
    job = grade_assembly.job(config, backbone, _examples(root, size), None)
    return _training(job, batch_size, config.network.precision)


def pretrain(root: Path, batch_size: int, size: int) -> timing.Workload:
    """Takes half as many photographs, as each has two views."""
    count = mesh.round_up(max(batch_size // 2, 2))
    config = _config("simclr", root, count, size)
    setup = networks.setup(config, weights.load("random:resnet50"))
    method, optimizer = simclr.create(setup, **config.method), optim.make(99, **config.optimizer)
    job = _job(method, optimizer, [_examples(root, size)], count)
    return _training(job, count, config.network.precision)


def diffusion(root: Path, batch_size: int, size: int) -> timing.Workload:
    """DreamBooth with LoRA on Stable Diffusion 1.4's architecture; on a CPU, on the demo's."""
    from benchmarks import full_size_steps
    from drjax.diffusion import loading as models
    from drjax.methods import denoising
    from drjax.tasks.draug import finetune

    config = loading.load("draug:lora", {"data.root": root}).config
    own, tiny, on_cpu = config.dreambooth, models.load("random:tiny"), timing.on_cpu()
    networks = dataclasses.replace(
        tiny.networks if on_cpu else full_size_steps.STABLE_DIFFUSION,
        dtype=platforms.precision(config.diffusion.precision),
        rematerialize=config.diffusion.rematerialize,
    )
    random, shapes = np.random.default_rng(0), networks.weight_shapes()
    drawn = jax.tree.map(lambda like: 0.02 * random.standard_normal(like.shape, np.float32), shapes)
    tokenizer = tiny.tokenizer if on_cpu else dataclasses.replace(tiny.tokenizer, length=77)
    method = denoising.dreambooth(
        models.DiffusionModel(networks, tokenizer, drawn),
        prior_weight=own.prior_weight,
        lora_rank=own.lora_rank,
    )
    side, count = 64 if on_cpu else config.diffusion.resolution, jax.device_count()
    pixels, zeros = random.integers(256, size=(8, side, side, 3), dtype=np.uint8), np.zeros(8, int)
    parts = [
        loader.Examples(pixels, np.arange(8), zeros + grade, zeros)
        for grade in (0, denoising.CLASS)
    ]
    job = _job(method, finetune.optimizer(own, "dreambooth"), parts, count)
    return _training(job, 2 * count, config.diffusion.precision)


def infer(root: Path, batch_size: int, size: int) -> timing.Workload:
    """Times prepared crops to probabilities, as in validation and in the scoring of a target."""
    return _grading(model.Spec("resnet50", size, crop.side(size)), "float32", root, batch_size)


def grade(root: Path, batch_size: int, size: int) -> timing.Workload:
    """DINOv2-S with attention pooling, at 336 px where the others have 224, in `auto` precision."""
    side = size * 3 // 2
    spec = model.Spec(_DINOV2_S, side, crop.side(side), "attention")
    return _grading(spec, platforms.precision("auto"), root, batch_size // 4)


def _grading(spec: model.Spec, precision: str, root: Path, batch_size: int) -> timing.Workload:
    examples = _examples(root, spec.image_size)
    init = jax.jit(classifier.Classifier(spec.architecture, pooling=spec.pooling).init)
    variables = mesh.put(init(jax.random.key(0), np.zeros((1, 32, 32, 3))), mesh.replicated())
    grader = model.Grader(spec, variables, {}, precision=precision)
    count = grader.batch_size * max(batch_size // grader.batch_size, 1)
    crops = [examples.pixels[row] for row in np.resize(examples.rows, count)]
    answer = jax.jit(functools.partial(model.outputs, spec, precision, 0))
    return timing.Workload(
        itertools.repeat(crops),
        lambda batch: grader.grade_all(batch)[0, 0],
        count,
        _details(precision),
        _device_bytes,
        lambda: _flops(answer, variables, np.stack(crops)),
    )


def feed(root: Path, batch_size: int, size: int) -> timing.Workload:
    """Returns the loader alone, in shuffled batches of 128 from a mapped file of 4,000 crops."""
    examples, count = _examples(root, size), 4000
    with tempfile.TemporaryFile() as file:
        pixels = np.memmap(file, np.uint8, "w+", shape=(count, *examples.pixels.shape[1:]))
    pixels[:] = examples.pixels[examples.rows[0]]
    rows = np.arange(count)
    batches = loader.batches([loader.Examples(pixels, rows, rows, rows)], 128, 0, 0, _ENDLESS)
    corner = jax.jit(lambda images: images[0, 0, 0, 0])
    return timing.Workload(
        batches, lambda batch: corner(batch.image), 128, _details("uint8"), _device_bytes
    )


def products(root: Path, batch_size: int, size: int) -> timing.Workload:
    """A large matrix multiplication on each device, in the precision of training there."""
    side, dtype = 2048 if timing.on_cpu() else 8192, platforms.precision("auto")
    drawn = jax.random.normal(jax.random.key(0), (jax.device_count(), side, side), dtype)
    square = jax.jit(lambda x: (x @ x, jnp.zeros(())))
    return timing.Workload(
        itertools.repeat(mesh.put(drawn, mesh.split())),
        lambda matrix: square(matrix)[1],
        0,
        _details(dtype),
        _device_bytes,
        lambda: 2 * len(drawn) * side**3,
    )


def _config(name: str, root: Path, batch_size: int, size: int) -> ConfigDict:
    values = {"data.root": root, "network.image_size": size, "train.batch_size": batch_size}
    return loading.load(name, values).config


def _examples(root: Path, size: int) -> loader.Examples:
    data = loading.load("erm", {"data.root": root, "data.validation_fraction": 0}).config.data
    with contextlib.redirect_stdout(io.StringIO()):
        return inputs.prepare(inputs.survey(data), crop.side(size), data).train


def _job(method: Method, optimizer: Any, parts: list[loader.Examples], count: int) -> loop.Job:
    batches = functools.partial(loader.batches, parts, count, 0)
    return loop.Job(method, optimizer, batches, 0, _ENDLESS, _ENDLESS, _ENDLESS)


def _training(job: loop.Job, num_images: int, precision: str) -> timing.Workload:
    state, frozen, key = loop.start(job)
    advance = step.make(job.method, job.optimizer, precision=platforms.precision(precision))
    batches: Iterator[Any] = job.batches(0, _ENDLESS)

    def one(batch: Any) -> jax.Array:
        nonlocal state
        state, scalars = advance(state, frozen, batch, key)
        return scalars["loss"]

    return timing.Workload(
        batches,
        one,
        num_images,
        _details(platforms.precision(precision)),
        _device_bytes,
        lambda: _flops(advance, state, frozen, next(batches), key),
    )


def _flops(function: Any, *arguments: Any) -> float | None:
    """Returns XLA's count for the program as written, where the backend has one."""
    return (function.lower(*arguments).cost_analysis() or {}).get("flops")


def _details(precision: str) -> dict[str, Any]:
    return {"device": mesh.describe(), "precision": precision}


def _device_bytes() -> int | None:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
