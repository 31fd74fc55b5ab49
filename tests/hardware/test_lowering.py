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
from jax._src.cudnn import fused_attention_stablehlo

from drjax import methods, records
from drjax.adapters import black_box, catalogue, gues
from drjax.augment import views
from drjax.config import loading
from drjax.diffusion import img2img
from drjax.diffusion import loading as diffusion
from drjax.graders import model
from drjax.methods import denoising, grading, simclr
from drjax.models import classifier, kernels, vit
from drjax.runtime import platforms
from drjax.training import optim, step
from tests import lowering

pytestmark = pytest.mark.slow
KEY, SIZE = jax.random.key(0), 48
LABELS = np.arange(SIZE, dtype=np.int32)
IMAGES = np.zeros((SIZE, 32, 32, 3), np.uint8)
BATCH = records.Batch(IMAGES, np.ones(SIZE, bool), LABELS % 5, LABELS % 2)
BATCH = BATCH._replace(teacher=np.full((SIZE, 5), 0.2, np.float32))
COUNTS = np.full((2, 5), 10)


def lower(function, *arguments, platform="tpu"):
    """The program for a TPU, which must fetch and place no single pixels."""
    with platforms.assume(platforms.TPU if platform == "tpu" else platforms.STOCK):
        exported = jax.export.export(function, platforms=[platform])(*arguments)
    if platform == "tpu":
        assert max(lowering.lookups(exported.mlir_module()), default=0) < SIZE * 32 * 32 // 8
    return exported


def step_of(method, settings, precision="bfloat16"):
    optimizer = optim.make(100, **settings)
    state, frozen = jax.eval_shape(lambda: step.init(method, optimizer, KEY, BATCH))
    return step.make(method, optimizer, precision=precision), state, frozen, BATCH, KEY


def method_of(name, architecture, precision="bfloat16"):
    config = loading.load(name, {"data.root": "unused"}).config
    network, policy = (
        classifier.Classifier(architecture, precision),
        views.Policy(**config.augment),
    )
    loss = grading.grade_loss(COUNTS, **config.loss) if "loss" in config else None
    setup = grading.GradingSetup(network, {}, 0, 32, policy, loss, COUNTS, 100)
    build = simclr.create if name == "simclr" else methods.build
    return build(setup, **config.method), config.optimizer


def training_step(name, architecture="tiny", precision="bfloat16"):
    return step_of(*method_of(name, architecture, precision), precision)


@pytest.mark.parametrize("name", [*methods.GRADING, "simclr"])
def test_each_training_step_lowers_in_mixed_precision(name):
    exported = lower(*training_step(name))
    lines = exported.mlir_module().splitlines()
    assert sum("stablehlo.convolution" in line and "bf16" in line for line in lines) >= 24
    assert {str(output.dtype) for output in exported.out_avals} == {"float32", "int32"}


def test_a_gpu_keeps_the_lookups_and_a_t4_trains_in_float16():
    exported = lower(*training_step("dgadr", precision="float16"), platform="cuda")
    assert max(lowering.lookups(exported.mlir_module())) >= SIZE * 32 * 32
    lines = exported.mlir_module().splitlines()
    assert sum("stablehlo.convolution" in line and "xf16" in line for line in lines) >= 24


def test_the_transformer_and_the_unet_get_cudnns_attention(monkeypatch):
    """JAX's own checks of the shapes run, as on a card with cuDNN 9.12."""
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91200)
    transformer = training_step("dgadr", vit.ARCHITECTURES["tiny_vit"])
    for advance, *arguments in transformer, inversion_step():
        with platforms.assume(platforms.CUDA):
            traced = str(advance.trace(*arguments).jaxpr)
        assert "dot_product_attention_fwd" in traced and "dot_product_attention_bwd" in traced


def test_jax_needs_the_padding_of_an_odd_number_of_tokens_without_a_bias_too(monkeypatch):
    """When this fails on the oldest JAX that drjax allows, the padding can go."""
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91200)

    def trace(attend):
        x = jax.ShapeDtypeStruct((2, 197, 6, 64), jnp.bfloat16)
        with platforms.assume(platforms.CUDA):
            jax.eval_shape(jax.grad(lambda x: attend(x, x, x).sum()), x)

    trace(kernels.attention)
    with pytest.raises(NotImplementedError, match="Unsupported sequence length"):
        trace(functools.partial(jax.nn.dot_product_attention, implementation="cudnn"))


@pytest.mark.parametrize("name", [*methods.GRADING, "simclr"])
def test_each_method_gives_every_weight_of_a_transformer_a_gradient(name):
    """A weight that the loss does not depend on has a gradient that needs no input."""
    method, _ = method_of(name, vit.ARCHITECTURES["tiny_vit"])
    params, frozen, carry = jax.eval_shape(method.init, KEY, BATCH)

    def gradient(images, params, frozen, carry):
        batch = BATCH._replace(image=images)
        return jax.grad(lambda trained: method.loss(trained, frozen, carry, batch, KEY, 50)[0])(
            params
        )["backbone"]

    with platforms.assume(platforms.STOCK):
        program = jax.make_jaxpr(gradient)(IMAGES, params, frozen, carry).jaxpr
    touched = {id(program.invars[0])}
    for equation in program.eqns:
        if touched & set(map(id, equation.invars)):
            touched |= set(map(id, equation.outvars))
    assert len(program.outvars) > 50 and set(map(id, program.outvars)) <= touched


def tiny_diffusion():
    tiny = diffusion.load("random:tiny")
    networks = dataclasses.replace(tiny.networks, dtype="bfloat16")
    weights = jax.tree.map(jnp.asarray, tiny.weights)
    return diffusion.DiffusionModel(networks, tiny.tokenizer, weights)


def inversion_step():
    method = denoising.textual_inversion(tiny_diffusion(), [0, 1], 3)
    return step_of(method, loading.load("draug", {}).config.inversion.optimizer)


def test_inversion_and_generation_lower():
    """test_full_size.py has DreamBooth."""
    assert "bf16" in lower(*inversion_step()).mlir_module()
    networks, tokenizer, weights = tiny_diffusion()
    generate = img2img.make(networks, img2img.Sampling(0.5, 7.5, 4, "pndm"))
    tokens = np.stack([tokenizer(["", "a photo"])] * SIZE)
    assert lower(generate, weights, IMAGES, tokens, LABELS).out_avals[0].shape == IMAGES.shape


@pytest.mark.parametrize("inner", catalogue.WHITE_BOX)
def test_each_adapter_lowers(inner):
    variables = jax.tree.map(
        lambda like: np.ones(like.shape, like.dtype),
        classifier.variable_shapes(classifier.Classifier("tiny")),
    )
    adapter = catalogue.WHITE_BOX[inner](
        model.Grader(model.Spec("tiny", 32, 32), variables, {}), 1e-3
    )
    if inner == "statistics":
        adapter = black_box.prevalence(adapter, source=[1.0] * 5, prior_count=10, memory=100)
        adapter = gues.make(adapter, gues.GuesSettings(**loading.load("gues", {}).config.gues))
    state = jax.eval_shape(adapter.init, KEY)
    advance = jax.jit(lambda *arguments: jax.tree.leaves(adapter.step(*arguments)))
    leaves, structure = jax.tree.flatten(state)
    flat = jax.jit(lambda leaves, *rest: advance(structure.unflatten(leaves), *rest))
    assert "stablehlo.convolution" in lower(flat, leaves, IMAGES, BATCH.valid, KEY).mlir_module()


def test_eight_devices_exchange_features_and_gradients_but_no_images(repository):
    environment = {
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "8",
        "DRJAX_IMITATE": "tpu",
        "PYTHONPATH": str(repository),
    }
    program = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    moved = functools.partial(shapes_of, program)
    features = 128
    assert f"u8[{SIZE // 8},32,32,3]" in program and f"u8[{SIZE},32,32,3]" not in program
    assert max(map(math.prod, moved("all-gather|all-to-all|collective-permute"))) == SIZE * features
    # Sums are of weights' gradients, whose first axis is no batch.
    assert moved("all-reduce")
    assert not [
        shape for shape in moved("all-reduce") if len(shape) > 2 and shape[0] in (SIZE, SIZE // 8)
    ]


def shapes_of(program, operations):
    results = re.findall(rf"= (.*?) (?:{operations})(?:-start)?\(", program)
    return [
        tuple(map(int, sides.split(",")))
        for sides in re.findall(r"\[([\d,]+)\]", " ".join(results))
    ]


if __name__ == "__main__":
    advance, *arguments = training_step("dgadr")
    print(advance.lower(*arguments).compile().as_text())
