"""Every step of both papers at its true size, traced from the shipped configs and shapes alone."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from drjax import records
from drjax.adapters import catalogue
from drjax.config import loading as configs
from drjax.data import loader
from drjax.data.images import crop
from drjax.diffusion import components, img2img, loading, tiny
from drjax.graders import batching, model, model_folder, storage
from drjax.methods import simclr
from drjax.models import classifier, low_rank, vit, weights
from drjax.runtime import mesh, platforms
from drjax.tasks import networks
from drjax.tasks.adapt import assembly as adapt_assembly
from drjax.tasks.draug import finetune
from drjax.tasks.grade import assembly
from drjax.training import optim, step

STABLE_DIFFUSION = components.Networks(
    unet={"sample_size": 64, "cross_attention_dim": 768},  # The rest are diffusers' defaults.
    autoencoder={
        "block_out_channels": [128, 256, 512, 512],
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "layers_per_block": 2,
    },
    text={"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12},
    schedule=tiny.SCHEDULE,
)
DEIT_BASE = vit.Architecture(768, 12, 12, 3072, 16, 14, 2, False, 1e-6)  # GUES's source model
DINOV2_LARGE = vit.Architecture(1024, 24, 16, 4096, 14, 37, 1, True, 1e-6)
LARGE_INPUT = {"network.image_size": 1022, "train.micro_batch_size": 4}
_RESNET_50 = weights.Backbone("resnet50", {})
Traced = jax.stages.Traced


def dgadr(backbone: weights.Backbone = _RESNET_50, **overrides: Any) -> Traced:
    config = _config("dgadr", **overrides)
    numbers = np.arange(config.train.batch_size)
    examples = loader.Examples(np.empty(0), numbers, numbers % records.NUM_GRADES, numbers % 3)
    job = assembly.job(config, backbone, examples, examples)
    return step.trace(job.method, job.optimizer, _batch(config), precision=job.precision)


def pretraining() -> Traced:
    config = _config("simclr")
    method = simclr.create(networks.setup(config, _RESNET_50), **config.method)
    optimizer = optim.make(1000, **config.optimizer)
    return step.trace(method, optimizer, _batch(config), precision=platforms.precision("auto"))


def adaptation(name: str) -> Traced:
    """GUES's step needs no grader. A white-box adapter's has DeiT-B."""
    config, spec = _config("gues", adapter=name), model.Spec(DEIT_BASE, 224, 256, "token")

    def build(variables: records.Tree) -> records.Adapter:
        if name == "gues":
            return adapt_assembly.build(config, None)
        grader = model.Grader(spec, variables, {})
        return catalogue.WHITE_BOX[name](grader, config.white_box.learning_rate)

    def advance(variables: records.Tree, *arguments: Any) -> Any:
        return build(variables).step(*arguments)

    count, key = config.stream.batch_size, jax.random.key(0)
    variables = classifier.variable_shapes(classifier.Classifier(DEIT_BASE, pooling="token"))
    state = jax.eval_shape(lambda given: build(given).init(key), variables)
    whole, split = mesh.replicated(), mesh.split()
    compiled = jax.jit(advance, in_shardings=(whole, whole, split, split, whole))
    images, valid = _images(count, spec.crop_size), np.ones(count, bool)
    return compiled.trace(variables, state, images, valid, jax.eval_shape(lambda: key))


def tuning(reference: str, stage: str, architecture: components.Networks | None = None) -> Traced:
    return finetune.trace(_config(reference), stage, _diffusion(architecture or STABLE_DIFFUSION))


def generation(reference: str) -> Traced:
    wanted, diffusion = _config(reference).generate, _diffusion(STABLE_DIFFUSION)
    settings = img2img.Sampling(
        wanted.strength, wanted.guidance, wanted.num_steps, wanted.scheduler
    )
    return img2img.trace(diffusion.networks, settings, mesh.round_up(wanted.batch_size), 512)


def grading() -> Traced:
    """Returns the built-in grader in float32, at the largest batch that it takes on the device."""
    with mesh.assume(jax.devices()):  # Its weights need a device that is there.
        grader = storage.load(model_folder.BUILT_IN)
        variables = jax.eval_shape(low_rank.folded, grader.variables)
    spec = grader.spec
    answer = functools.partial(model.outputs, spec, grader.precision, 0)
    images = _images(batching.size(spec.architecture, spec.image_size), spec.crop_size)
    return jax.jit(answer, in_shardings=(mesh.replicated(), mesh.split())).trace(variables, images)


# The quickest to compile come first.
STEPS: dict[str, Callable[[], Traced]] = {
    "grading": grading,
    **{name: functools.partial(adaptation, name) for name in ("gues", "tent", "shot_im", "sar")},
    "dgadr": dgadr,
    "simclr": pretraining,
    "img2img": functools.partial(generation, "draug"),
    "inversion": functools.partial(tuning, "draug", "inversion"),
    "lora": functools.partial(tuning, "draug:lora", "dreambooth"),
    "dreambooth": functools.partial(tuning, "draug", "dreambooth"),
    "large_input": lambda: dgadr(weights.Backbone(DINOV2_LARGE, {}), **LARGE_INPUT),
}
# For the tests
SMALL_STEPS: dict[str, Callable[[], Traced]] = {
    "small_dgadr": lambda: dgadr(weights.Backbone(vit.ARCHITECTURES["tiny_vit"], {})),
    "small_dreambooth": lambda: tuning("draug", "dreambooth", tiny.build()[0]),
}


def _config(reference: str, **overrides: Any) -> ConfigDict:
    return configs.load(reference, {"data.root": "unused", **overrides}).config


def _images(count: int, side: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((count, side, side, 3), np.uint8)


def _batch(config: ConfigDict) -> records.Batch:
    count = config.train.batch_size
    images, labels = _images(count, crop.side(config.network.image_size)), np.zeros(count, np.int32)
    return records.Batch(images, np.ones(count, bool), labels, labels)


def _diffusion(architecture: components.Networks) -> loading.DiffusionModel:
    typed = dataclasses.replace(architecture, dtype=platforms.precision("auto"))
    # Zeros that nothing touches take no memory.
    zeros = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), typed.weight_shapes())
    length = typed.text_encoder.max_position_embeddings
    return loading.DiffusionModel(typed, dataclasses.replace(tiny.build()[1], length=length), zeros)
