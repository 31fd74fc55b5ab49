"""Has PyTorch write Stable Diffusion 1.4 with random weights (4.3 GB), and runs DR-Aug on it."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from benchmarks.full_size_steps import STABLE_DIFFUSION  # noqa: E402
from drjax.data import phantom  # noqa: E402
from drjax.diffusion import tiny  # noqa: E402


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

    encoder = transformers.CLIPTextConfig(**STABLE_DIFFUSION.text)
    builders: dict[str, Any] = {
        "unet": lambda: diffusers.UNet2DConditionModel(**STABLE_DIFFUSION.unet),
        "vae": lambda: diffusers.AutoencoderKL(**(STABLE_DIFFUSION.autoencoder or {})),
        "text_encoder": lambda: transformers.CLIPTextModel(encoder),
        "scheduler": lambda: diffusers.PNDMScheduler(
            **STABLE_DIFFUSION.schedule, skip_prk_steps=True
        ),
    }
    for name, build in builders.items():
        build().save_pretrained(folder / name)
    tokenizer = tiny.build()[1]
    (folder / "tokenizer").mkdir()
    (folder / "tokenizer/vocab.json").write_text(json.dumps(tokenizer.vocabulary))
    (folder / "tokenizer/merges.txt").write_text("\n".join(map(" ".join, tokenizer.ranks)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch))
