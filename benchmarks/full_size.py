"""Stable Diffusion 1.4 at its true size, with random weights.

`generate` has PyTorch write a whole folder (4.3 GB), and runs configs/draug.py on it at 512 px.
`memory` adds up what one device holds in DreamBooth's step, from the shapes alone.
"""

import argparse
import dataclasses
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from drjax import records  # noqa: E402
from drjax.config import loading as configs  # noqa: E402
from drjax.data import phantom  # noqa: E402
from drjax.diffusion import components, loading, tiny  # noqa: E402
from drjax.methods import dreambooth  # noqa: E402
from drjax.runtime import mesh, platforms  # noqa: E402
from drjax.tasks.draug import finetune  # noqa: E402
from drjax.training import step  # noqa: E402

NETWORKS = components.Networks(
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["generate", "memory"])
    parser.add_argument("--config", default="configs/draug.py", help="for memory")
    parser.add_argument("--devices", type=int, default=8, help="for memory")
    options = parser.parse_args()
    if options.what == "memory":
        memory(options.config, options.devices)
        return
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))


def training_step(reference: str) -> tuple[records.Method, Any, tuple[Any, ...]]:
    """DreamBooth and its step under a config, and the step's arguments as shapes."""
    config = configs.load(reference, {"data.root": "unused"}).config
    own, side = config.dreambooth, config.diffusion.resolution
    networks = dataclasses.replace(
        NETWORKS, dtype="bfloat16", rematerialize=config.diffusion.rematerialize
    )
    tokenizer = dataclasses.replace(tiny.build()[1], length=77)
    optimizer, size = finetune.optimizer(own, "dreambooth"), mesh.round_up(2 * own.batch_size)
    key = jax.eval_shape(jax.random.key, 0)
    batch = records.Batch(
        np.zeros((size, side, side, 3), np.uint8), np.ones(size, bool), np.zeros(size, np.int32)
    )

    def method(weights: records.Tree) -> records.Method:
        model = loading.DiffusionModel(networks, tokenizer, weights)
        return dreambooth.create(model, prior_weight=own.prior_weight, lora_rank=own.lora_rank)

    def start(key: jax.Array, weights: records.Tree) -> tuple[step.State, records.Tree]:
        params, frozen, carry = method(weights).init(key, batch)
        return step.State(jax.numpy.int32(0), params, carry, optimizer.init(params)), frozen

    trees = jax.eval_shape(start, key, networks.weight_shapes())
    advance = step.make(method(None), optimizer, step.layout(trees, config.diffusion.shard))
    return method(None), advance, (*trees, batch, key)


def memory(reference: str, num_devices: int) -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", num_devices)
    method, _, (state, frozen, batch, key) = training_step(reference)
    shard = configs.load(reference, {"data.root": "unused"}).config.diffusion.shard

    def share(tree: records.Tree) -> int:
        pairs = zip(*map(jax.tree.leaves, (tree, step.layout(tree, shard))), strict=True)
        return sum(math.prod(where.shard_shape(x.shape)) * x.dtype.itemsize for x, where in pairs)

    def backward(params: records.Tree, *rest: Any) -> Any:
        return jax.vjp(lambda x: method.loss(x, *rest)[0], params)[1]

    own = jax.tree.map(lambda x: x[: len(x) // num_devices], batch)
    with platforms.assume(platforms.TPU):
        traced = jax.make_jaxpr(backward)(
            state.params, frozen, state.carry, own, key, state.step
        ).jaxpr
    kept = {id(x): x.aval for x in traced.outvars}
    for argument in traced.invars:
        kept.pop(id(argument), None)
    sizes = {
        "weights and optimizer": share((state, frozen)),
        "gradients": share(state.params),
        "kept for the backward pass": sum(x.size * x.dtype.itemsize for x in kept.values()),
    }
    listed = ", ".join(f"{name} {size / 2**30:.2f}" for name, size in sizes.items())
    print(f"{reference}, GiB on each of {num_devices} ({len(own.image)} images): {listed}")


def generate(folder: Path) -> None:
    write_random_model(folder / "model")
    phantom.write(folder / "data", num_patients=5)
    values = {
        "data.root": folder / "data",
        "data.sources": "amber",
        "diffusion.model": folder / "model",
        "diffusion.per_grade": False,
        "dreambooth.enabled": False,
        "inversion.enabled": False,
        "generate.images_per_domain": 5,
        "generate.num_steps": 4,
        "generate.batch_size": 1,
    }
    command = [sys.executable, "-m", "drjax.main", "--config=draug", f"--workdir={folder}/run"]
    command += [f"--config.{key}={value}" for key, value in values.items()]
    started = time.monotonic()
    environment = {**os.environ, "DRJAX_CACHE": str(folder / "cache")}
    subprocess.run(command, cwd=REPOSITORY, env=environment, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    count = len(list(folder.glob("run/synthetic/amber/*/*.png")))
    print(f"{count} images of 512 px in {time.monotonic() - started:.0f} s and {peak:.1f} GiB")


def write_random_model(folder: Path) -> None:
    import diffusers
    import transformers

    encoder = transformers.CLIPTextConfig(**NETWORKS.text)
    builders: dict[str, Any] = {
        "unet": lambda: diffusers.UNet2DConditionModel(**NETWORKS.unet),
        "vae": lambda: diffusers.AutoencoderKL(**(NETWORKS.autoencoder or {})),
        "text_encoder": lambda: transformers.CLIPTextModel(encoder),
        "scheduler": lambda: diffusers.PNDMScheduler(**NETWORKS.schedule, skip_prk_steps=True),
    }
    for name, build in builders.items():
        build().save_pretrained(folder / name)
    tokenizer = tiny.build()[1]
    (folder / "tokenizer").mkdir()
    (folder / "tokenizer/vocab.json").write_text(json.dumps(tokenizer.vocabulary))
    (folder / "tokenizer/merges.txt").write_text("\n".join(map(" ".join, tokenizer.ranks)))


if __name__ == "__main__":
    main()
