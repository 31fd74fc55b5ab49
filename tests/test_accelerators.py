"""What can be known of GPU and TPU runs without either. Lowering checks no memory or speed."""

import dataclasses
import functools
import math
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from drjax import mesh, methods, optim, records
from drjax.adapters import gues, prevalence, sar, shot_im, statistics, tent
from drjax.augment import views
from drjax.config import loading
from drjax.diffusion import img2img
from drjax.diffusion import loading as diffusion
from drjax.graders import model
from drjax.methods import grading, simclr, textual_inversion
from drjax.models import classifier, vit
from drjax.training import step

pytestmark = pytest.mark.slow
KEY, SIZE = jax.random.key(0), 48
LABELS = np.arange(SIZE, dtype=np.int32)
IMAGES = np.zeros((SIZE, 32, 32, 3), np.uint8)
BATCH = records.Batch(IMAGES, np.ones(SIZE, bool), LABELS % 5, LABELS % 2)
COUNTS = np.full((2, 5), 10)


def lower(function, *arguments):
    return jax.export.export(function, platforms=["tpu", "cuda"])(*arguments)


def step_of(method, settings):
    optimizer = optim.make(100, **settings)
    state, frozen = jax.eval_shape(lambda: step.init(method, optimizer, KEY, BATCH))
    return step.make(method, optimizer), state, frozen, BATCH, KEY


def training_step(name, architecture="tiny"):
    config = loading.load(name, {"data.root": "unused"}).config
    network, policy = (
        classifier.Classifier(architecture, "bfloat16"),
        views.Policy(**config.augment),
    )
    loss = grading.grade_loss(COUNTS, **config.loss) if "loss" in config else None
    setup = grading.Setup(network, {}, 0, 32, policy, loss, COUNTS, 100)
    build = simclr.create if name == "simclr" else methods.build
    return step_of(build(setup, **config.method), config.optimizer)


@pytest.mark.parametrize("name", [*methods.names(), "simclr"])
def test_each_training_step_lowers_in_mixed_precision(name):
    exported = lower(*training_step(name))
    lines = exported.mlir_module().splitlines()
    assert sum("stablehlo.convolution" in line and "bf16" in line for line in lines) >= 24
    assert {str(x.dtype) for x in exported.out_avals} == {"float32", "int32"}


@pytest.mark.parametrize("name", [*methods.names(), "simclr"])
def test_each_method_takes_a_transformer(name):
    advance, state, *rest = training_step(name, vit.ARCHITECTURES["tiny_vit"])
    after, scalars = advance.eval_shape(state, *rest)
    assert jax.tree.map(np.shape, after) == jax.tree.map(np.shape, state) and "loss" in scalars


def test_inversion_and_generation_lower():
    """tests/diffusion/test_full_size.py has DreamBooth."""
    tiny = diffusion.load("random:tiny")
    networks = dataclasses.replace(tiny.networks, dtype="bfloat16")
    weights = jax.tree.map(jnp.asarray, tiny.weights)
    method = textual_inversion.create(diffusion.Model(networks, tiny.tokenizer, weights), [0, 1], 3)
    settings = loading.load("draug", {}).config.inversion.optimizer
    assert "bf16" in lower(*step_of(method, settings)).mlir_module()
    generate = img2img.make(networks, img2img.Settings(0.5, 7.5, 4, "pndm"))
    tokens = np.stack([tiny.tokenizer(["", "a photo"])] * SIZE)
    assert lower(generate, weights, IMAGES, tokens, LABELS).out_avals[0].shape == IMAGES.shape


@pytest.mark.parametrize("inner", [statistics, tent, shot_im, sar])
def test_each_adapter_lowers(inner, monkeypatch):
    monkeypatch.setattr(mesh, "on_cpu", lambda: False)
    variables = jax.tree.map(
        lambda x: np.ones(x.shape, x.dtype), classifier.variable_shapes("tiny")
    )
    adapter = inner.make(model.Grader(model.Spec("tiny", 32, 32), variables, {}), 1e-3)
    if inner is statistics:
        adapter = prevalence.make(adapter, source=[1.0] * 5, prior_count=10, memory=100)
        adapter = gues.make(adapter, gues.Settings(**loading.load("gues", {}).config.gues))
    state = jax.eval_shape(adapter.init, KEY)
    advance = jax.jit(lambda *arguments: jax.tree.leaves(adapter.step(*arguments)))
    leaves, structure = jax.tree.flatten(state)
    flat = jax.jit(lambda x, *rest: advance(structure.unflatten(x), *rest))
    assert "stablehlo.convolution" in lower(flat, leaves, IMAGES, BATCH.valid, KEY).mlir_module()


def test_eight_devices_exchange_features_and_gradients_but_no_images(repository):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "8", "PYTHONPATH": str(repository)}
    program = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    moved = functools.partial(shapes_of, program)
    features = 128
    assert f"u8[{SIZE // 8},32,32,3]" in program and f"u8[{SIZE},32,32,3]" not in program
    assert max(map(math.prod, moved("all-gather|all-to-all|collective-permute"))) == SIZE * features
    # Sums are of weights' gradients, whose first axis is no batch.
    assert moved("all-reduce")
    assert not [x for x in moved("all-reduce") if len(x) > 2 and x[0] in (SIZE, SIZE // 8)]


def shapes_of(program, operations):
    results = re.findall(rf"= (.*?) (?:{operations})(?:-start)?\(", program)
    return [tuple(map(int, x.split(","))) for x in re.findall(r"\[([\d,]+)\]", " ".join(results))]


if __name__ == "__main__":
    advance, *arguments = training_step("dgadr")
    print(advance.lower(*arguments).compile().as_text())
