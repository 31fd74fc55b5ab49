"""The fine-tuning of DR-Aug's models, stage after stage, and the folder that keeps them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import optax
import pandas as pd
from flax import traverse_util
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.data import loader, provenance, synthetic
from drjax.data.images import cache
from drjax.diffusion import img2img, loading, text
from drjax.methods import denoising
from drjax.models import low_rank
from drjax.records import Method, Tree
from drjax.runtime import console, mesh, platforms, run_folder, tensor_files
from drjax.tasks import workdir, workload
from drjax.tasks.draug import image_writer, latents
from drjax.training import checkpoints, loop, optim, step

STAGES = {
    "pretraining": "Pretraining",
    "dreambooth": "DreamBooth",
    "inversion": "Textual inversion",
}
WEIGHTS = "weights.safetensors"
_BASE = "base"  # The folder of what all models start from


class TuningSet(NamedTuple):
    """The photographs on which one model is fine-tuned, as rows of an inventory."""

    grades: list[int]
    pretraining: pd.DataFrame  # Of every grade, and the same for all models
    dreambooth: pd.DataFrame
    classes: pd.DataFrame  # Empty if they are to be generated, or not needed
    inversion: pd.DataFrame

    def rows(self) -> list[int]:
        return [
            row
            for part in (self.pretraining, self.dreambooth, self.classes, self.inversion)
            for row in part.index
        ]


def tuning_sets(config: ConfigDict, training: pd.DataFrame) -> dict[str, TuningSet]:
    """Class photographs are of any grade, but never among the model's own."""
    pool = synthetic.shuffled(training, config.seed, "fine-tuning")
    place = pool.groupby("grade").cumcount()
    groups = {"all-grades": list(range(records.NUM_GRADES))}
    if config.diffusion.per_grade:
        groups = {f"grade-{grade}": [grade] for grade in range(records.NUM_GRADES)}
    booth, inversion = config.dreambooth, config.inversion
    takes_classes = _has_prior(config) and not booth.generate_class_images
    num_classes = booth.num_class_images if takes_classes else 0
    pretraining = pool[
        (place < config.pretraining.photographs_per_grade) & config.pretraining.enabled
    ]
    result = {}
    for name, grades in groups.items():
        has_grade = pool["grade"].isin(grades)
        for_booth = has_grade & (place < booth.photographs_per_grade) & booth.enabled
        for_inversion = has_grade & (place < inversion.photographs_per_grade) & inversion.enabled
        classes = pool[~for_booth].head(num_classes)
        result[name] = TuningSet(grades, pretraining, pool[for_booth], classes, pool[for_inversion])
    return result


def check(config: ConfigDict, model: loading.DiffusionModel) -> None:
    for stage in STAGES:
        optim.make(config[stage].num_steps, **config[stage].optimizer)
    tokens = model.tokenizer.split(config.inversion.initial_word)
    errors.require(
        len(tokens) == 1,
        f"inversion.initial_word {config.inversion.initial_word!r} is {len(tokens)} tokens; use a "
        "word that is one, such as 'the'",
    )


def train(
    config: ConfigDict,
    model: loading.DiffusionModel,
    sets: Mapping[str, TuningSet],
    rows: pd.Series,
    pixels: np.ndarray,
    seen: provenance.Seen,
    folder: Path,
) -> None:
    """Trains what is not yet trained. `rows` has each photograph's row of `pixels`."""
    stages = [stage for stage in STAGES if config[stage].enabled]

    def examples(table: pd.DataFrame) -> loader.Examples:
        grades = table["grade"].to_numpy()
        return loader.Examples(pixels, rows[table.index].to_numpy(), grades, 0 * grades)

    def encoded(part: loader.Examples) -> loader.Examples:
        known = latents.of(model, [part.pixels[row] for row in part.rows])
        return part._replace(pixels=known, rows=np.arange(len(known)))

    for name, tuning_set in sets.items():
        current = model
        for stage in stages:
            place = stage_folder(folder, name, stage)
            if not (place / WEIGHTS).exists():
                parts = [examples(getattr(tuning_set, stage))]
                if stage == "dreambooth" and _has_prior(config):
                    classes = examples(tuning_set.classes.assign(grade=denoising.CLASS))
                    parts.append(
                        classes if len(classes.rows) else _classes(config, current, folder)
                    )
                if config.diffusion.encode_once:
                    parts = list(map(encoded, parts))
                _train_stage(
                    config, stage, method(config, stage, current, tuning_set.grades), parts, place
                )
            checkpoints.remove(place)  # Three times the weights
            trained = _read_weights(place)
            current = current._replace(weights=low_rank.merge(current.weights, trained))
    grades = {name: tuning_set.grades for name, tuning_set in sets.items()}
    details = {"base": base_name(config), "grades": grades, "stages": stages}
    provenance.save(folder / synthetic.ORIGIN, seen, details)


def stage_folder(folder: Path, model_name: str, stage: str) -> Path:
    return folder / (_BASE if stage == "pretraining" else model_name) / stage


def base_name(config: ConfigDict) -> str:
    return " with ".join(filter(None, [config.diffusion.model, config.diffusion.autoencoder]))


def batch_size(config: ConfigDict, stage: str) -> int:
    """Returns the photographs in a step. Prior preservation adds as many class images."""
    size = config[stage].batch_size
    if not config.diffusion.fill_devices:
        return size
    return mesh.round_up(size * _num_parts(config, stage)) // _num_parts(config, stage)


def trace(config: ConfigDict, stage: str, model: loading.DiffusionModel) -> jax.stages.Traced:
    """Returns a stage's step, from shapes alone."""
    count = mesh.round_up(batch_size(config, stage) * _num_parts(config, stage))
    side, labels = config.diffusion.resolution, np.zeros(count, np.int32)
    images = jax.ShapeDtypeStruct((count, side, side, 3), np.uint8)
    if config.diffusion.encode_once:
        images = jax.ShapeDtypeStruct((count, *model.networks.latent_shape(side)), np.float32)
    grades = [0] if config.diffusion.per_grade else range(records.NUM_GRADES)
    return step.trace(
        method(config, stage, model, grades),
        optimizer(config[stage], stage),
        records.Batch(images, np.ones(count, bool), labels, labels),
        config.diffusion.shard,
        model.networks.dtype,
    )


def sizes(
    config: ConfigDict, model: loading.DiffusionModel, sets: Mapping[str, TuningSet]
) -> list[workload.Stage]:
    found = []
    if _has_prior(config) and any(tuning_set.classes.empty for tuning_set in sets.values()):
        count, side = config.dreambooth.num_class_images, config.diffusion.resolution
        found.append(image_writer.size(model, _from_noise(config), count, side, "Class images"))
    if sets and config.diffusion.encode_once:
        count, side = (
            len({row for own in sets.values() for row in own.rows()}),
            config.diffusion.resolution,
        )
        crop = jax.ShapeDtypeStruct((1, side, side, 3), np.uint8)
        each = workload.operations_of_call(model.networks.encode, model.weights, crop, 0.0)
        found.append(workload.Stage("Encoding, by photograph", count, each))
    for stage, title in STAGES.items():
        settings = config[stage]
        if sets and settings.enabled:
            count = 1 if stage == "pretraining" else len(sets)
            num_steps = count * settings.num_steps * settings.accumulation_steps
            each = workload.operations(functools.partial(trace, config, stage, model))
            images = batch_size(config, stage) * _num_parts(config, stage)
            described = f"{title} (x {count}), in batches of {images}"
            found.append(workload.Stage(described, num_steps, each))
    return found


def _num_parts(config: ConfigDict, stage: str) -> int:
    return 2 if stage == "dreambooth" and _has_prior(config) else 1


def _has_prior(config: ConfigDict) -> bool:
    return config.dreambooth.enabled and config.dreambooth.prior_weight > 0


def method(
    config: ConfigDict, stage: str, model: loading.DiffusionModel, grades: Sequence[int]
) -> Method:
    networks = dataclasses.replace(model.networks, rematerialize=config.diffusion.rematerialize)
    model = model._replace(networks=networks)
    if stage == "inversion":
        (token,) = model.tokenizer.split(config.inversion.initial_word)
        return denoising.textual_inversion(model, grades, token)
    if stage == "pretraining":
        return denoising.dreambooth(model, prior_weight=0, lora_rank=0)
    booth = config.dreambooth
    return denoising.dreambooth(model, prior_weight=booth.prior_weight, lora_rank=booth.lora_rank)


def optimizer(settings: ConfigDict, stage: str) -> optax.GradientTransformation:
    """With accumulation, an update takes the mean gradient of several steps of the loop."""
    plain = optim.make(settings.num_steps, **settings.optimizer)
    if stage != "inversion":
        plain = optim.clipped(plain, denoising.MAX_GRADIENT_NORM)
    if settings.accumulation_steps == 1:
        return plain
    return optax.MultiSteps(plain, settings.accumulation_steps).gradient_transformation()


def _train_stage(
    config: ConfigDict, stage: str, method: Method, parts: Sequence[loader.Examples], place: Path
) -> None:
    settings, size = config[stage], batch_size(config, stage)
    job = loop.Job(
        method=method,
        optimizer=optimizer(settings, stage),
        batches=functools.partial(loader.batches, parts, size, config.seed),
        seed=config.seed,
        num_steps=settings.num_steps * settings.accumulation_steps,
        log_every=config.diffusion.log_every_steps,
        checkpoint_every=config.diffusion.checkpoint_every_steps,
        shard=config.diffusion.shard,
        precision=platforms.precision(config.diffusion.precision),
    )
    counts = " photographs and ".join(str(len(part.rows)) for part in parts)
    console.say(
        f"{STAGES[stage]} for {place.parent.name}: {counts} "
        f"{'class images' if len(parts) > 1 else 'photographs'}, {job.num_steps} steps of {size} "
        f"on {mesh.describe()}."
    )
    chosen, _, history = loop.train(job, place)
    workdir.write_history(place, history)
    tensors = traverse_util.flatten_dict(mesh.get(chosen.params), sep="/")
    tensor_files.write(place / WEIGHTS, tensors)


def _from_noise(config: ConfigDict) -> img2img.Sampling:
    wanted = config.generate
    return img2img.Sampling(1, wanted.guidance, wanted.num_steps, wanted.scheduler, from_noise=True)


def _classes(config: ConfigDict, model: loading.DiffusionModel, folder: Path) -> loader.Examples:
    """Class images from the base model, which all tuned models share."""
    count, side = config.dreambooth.num_class_images, config.diffusion.resolution
    console.say(f"The base model generates {count} class images.")
    (prompt,), blank = model.tokenizer([text.CLASS_PROMPT]), np.zeros((side, side, 3), np.uint8)
    orders = [
        image_writer.Order(folder / "class-images" / f"{number:05}.png", blank, prompt, seed)
        for number, seed in enumerate(synthetic.seeds(count, config.seed, "class images"))
    ]
    generate = config.generate
    generator = image_writer.ImageWriter(
        model, _from_noise(config), generate.batch_size, generate.negative_prompt
    )
    generator.write(orders, lambda: model.weights, "Class images")
    prepared = cache.prepare([order.path for order in orders], side)
    for order, row in zip(orders, prepared.rows, strict=True):
        errors.require(row >= 0, f"{order.path} is damaged; delete it, and run the command again")
    grades = np.full(count, denoising.CLASS)
    return loader.Examples(prepared.pixels, prepared.rows, grades, 0 * grades)


class Tuned(NamedTuple):
    """A finished folder of models.

    Its `origin.safetensors` is written last, and names the base model and the grades of each model.
    Each has a folder, with `dreambooth/` and `inversion/` if those stages were on. They
    start from `base/pretraining/`, if that was.
    """

    folder: Path
    seen: provenance.Seen
    base: str
    grades: dict[str, list[int]]  # By model
    stages: list[str]

    def weights(self, name: str, base: Tree) -> Tree:
        for stage in self.stages:
            base = low_rank.merge(base, _read_weights(stage_folder(self.folder, name, stage)))
        return base

    def prompts(self, name: str, tokenizer: text.Tokenizer) -> np.ndarray:
        learned = self.grades[name] if "inversion" in self.stages else []
        return denoising.learned_prompts(tokenizer, learned)


def load(run: Path) -> Tuned | None:
    """Returns the models of a DR-Aug run or a pipeline, if they are finished."""
    folder = run_folder.find(run, run_folder.TUNED_MODELS)
    origin = folder / synthetic.ORIGIN
    record = provenance.read(origin) if folder != run and origin.is_file() else None
    if not record:
        return None
    seen, details = record
    return Tuned(folder, seen, **details)


def _read_weights(place: Path) -> Tree:
    return traverse_util.unflatten_dict(tensor_files.read(place / WEIGHTS), sep="/")
