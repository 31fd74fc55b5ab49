"""Writes `f3913ca.tar.xz`: a small example of every format that this release stores.

    git worktree add ../released f3913ca
    PYTHONPATH=../released python tests/released/make_f3913ca.py

It needs the export extra and the hub. The archive is never made again by later code, as its
purpose is to stay as users have it. A later release adds an archive of its own.
"""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import fsspec
from fsspec.implementations import memory
from PIL import Image

import drjax
from drjax import main
from drjax.data import phantom
from drjax.training import checkpoints

PLACE = "/RELEASED"  # Stands for the folder into which the archive is unpacked
GRADING = {
    "data.target": "rose",
    "data.validation_fraction": 0.5,
    "network.backbone": "random:tiny_vit",
    "network.image_size": 32,
    "network.frozen_stages": 4,
    "train.batch_size": 8,
    "train.num_steps": 4,
    "train.validate_every_epochs": 1,
    "train.log_every_steps": 1,
    "train.checkpoint_every_steps": 2,
    "report.photographs_per_domain": 0,
}
RESNET = {"network.backbone": "random:tiny", "network.frozen_stages": 5}
SIMCLR = {key: GRADING[key] for key in GRADING if key.startswith(("network.", "train.batch"))}
DRAUG = {
    "data.target": "rose",
    "data.validation_fraction": 0.5,
    "diffusion.model": "random:tiny",
    "diffusion.per_grade": False,
    "diffusion.resolution": 32,
    "diffusion.log_every_steps": 1,
    "diffusion.checkpoint_every_steps": 2,
    "dreambooth.photographs_per_grade": 1,
    "dreambooth.lora_rank": 2,
    "dreambooth.accumulation_steps": 2,
    "dreambooth.num_steps": 2,
    "inversion.num_steps": 2,
    "generate.images_per_domain": 5,
    "generate.num_steps": 4,
}
STOPPED = {
    "sgd-best": ("erm", GRADING | RESNET),
    "adam-ema": ("erm", GRADING | {"optimizer.name": "adam", "train.selection": "ema"}),
    "adamw-last": (
        "erm",
        GRADING
        | {"optimizer.name": "adamw", "optimizer.layer_decay": 0.5, "train.selection": "last"},
    ),
    "restart-swad": ("drgen", GRADING),
    "dreambooth": ("draug", DRAUG),
}


class Bucket(memory.MemoryFileSystem):
    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("gs://"))


def make(top, scratch):
    commands = {}

    def run(name, config, values, workdir=None):
        values = {"data.root": str(top / "data"), **values}
        commands[name] = {"config": config, "overrides": values}
        drjax.run(config, workdir=workdir or top / name, overrides=values)

    write_photographs(top / "data")
    for name, (config, values) in STOPPED.items():
        with stopping_at_the_first_checkpoint():
            run(f"stopped/{name}", config, values)
        run(f"whole/{name}", config, values)
        # Two finished runs stay whole. Of the others, only the results are needed.
        if name in ("adam-ema", "adamw-last", "restart-swad"):
            shutil.rmtree(top / "whole" / name / "model")
        shutil.rmtree(top / "whole" / name / "checkpoints", ignore_errors=True)

    fsspec.register_implementation("gs", Bucket, clobber=True)
    with stopping_at_the_first_checkpoint():
        run("bucket", *STOPPED["sgd-best"], workdir="gs://released/run")
    Bucket().get("gs://released/run", str(top / "bucket"), recursive=True)

    run("simclr", "simclr", SIMCLR | {"data.target": "rose", "train.num_steps": 2})
    shutil.rmtree(top / "simclr/checkpoints")
    head = {
        "network.backbone": str(top / "simclr"),
        "network.frozen_stages": 5,
        "network.pooling": "attention",
        "screening.calibrate": True,
        "screening.flips": "horizontal",
        "screening.rule": "median",
        "screening.fundus_margin": 3.0,
        "data.synthetic": str(top / "whole/dreambooth"),
        "augment.min_area": 1.0,
        "augment.horizontal_flip": False,
        **dict.fromkeys(["augment.jitter", "augment.hue", "augment.greyscale"], 0.0),
    }
    run("transformer", "erm", GRADING | head)
    shutil.rmtree(top / "transformer/checkpoints")
    assert main.main(["export", str(top / "transformer"), f"--out={top}/exported.onnx"]) == 0
    assert main.main(["prepare", f"{top}/data/rose", f"--tfds={top}/tfds", f"--out={scratch}"]) == 0

    stream = {
        "model": str(top / "transformer"),
        "adapter": "tent+gues+prevalence",
        "stream.batch_size": 5,
        "stream.order": "name",
        "gues.image_size": 32,
        "gues.width": 2,
        "data.root": str(top / "camera"),
    }
    shutil.copytree(top / "data/rose/images", top / "camera")
    run("whole/stream", "gues", stream)
    for path in sorted((top / "camera").iterdir())[10:]:
        path.unlink()
    run("stopped/stream", "gues", stream)

    own = {f"run.{key}": value for key, value in GRADING.items() if key != "data.target"}
    run("sweep", "sweep", own | {"data.target": "rose", "methods": "erm", "seeds": "0"})
    shutil.copytree(Path(drjax.__file__).parent / "builtin", top / "builtin")
    eyes = sorted((top / "data/rose/images").iterdir())[:10:2]
    drjax.load().predict(eyes).to_csv(top / "builtin.csv", index=False)
    (top / "commands.json").write_text(json.dumps(commands, indent=2))


def write_photographs(root):
    phantom.write(root, num_patients=10)
    shutil.rmtree(root / "pale")
    for path in root.glob("*/images/*"):
        Image.open(path).reduce(2).save(path, quality=80)


@contextlib.contextmanager
def stopping_at_the_first_checkpoint():
    save = checkpoints.Checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with (
        contextlib.suppress(KeyboardInterrupt),
        mock.patch.object(checkpoints.Checkpoints, "save", save_and_stop),
    ):
        yield


def tidy(top):
    """Takes out the machine's name and paths, and what no later run reads."""
    for name in "xla", "photographs-v1/256", "photographs-v1/32":
        shutil.rmtree(top / "cache" / name, ignore_errors=True)
    for path in [*top.rglob("events.*"), *top.rglob("__pycache__/*")]:
        path.unlink()
    contents = json.loads((top / "bucket/drjax-files.json").read_text())
    contents["files"] = [name for name in contents["files"] if not name.startswith("events.")]
    (top / "bucket/drjax-files.json").write_text(json.dumps(contents))
    for path in top.rglob("*"):
        if path.suffix in (".json", ".csv", ".html"):
            path.write_text(path.read_text().replace(str(top), PLACE))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "released").resolve()
        os.environ["DRJAX_CACHE"] = str(folder / "cache")
        make(folder, Path(temporary, "scratch"))
        tidy(folder)
        shutil.make_archive(str(Path(__file__).with_name("f3913ca")), "xztar", folder)
