"""The tuning of DR-Aug's models: which photographs teach each, stage after stage."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optax
import pandas as pd
from flax import traverse_util
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.data import loader, provenance, synthetic
from drjax.data.images import cache
from drjax.diffusion import img2img, loading, text
from drjax.methods import dreambooth, textual_inversion
from drjax.models import low_rank
from drjax.records import Method
from drjax.runtime import console, mesh, platforms, tensor_files
from drjax.tasks import workdir
from drjax.tasks.draug import image_writer, tuned_models
from drjax.training import checkpoints, loop, optim

STAGES = {"dreambooth": "DreamBooth", "inversion": "Textual inversion"}


class Lesson(NamedTuple):
    """The photographs of one model, as rows of an inventory."""

    grades: list[int]
    dreambooth: pd.DataFrame
    classes: pd.DataFrame  # Empty if they are to be generated, or not needed
    inversion: pd.DataFrame

    def rows(self) -> list[int]:
        return [*self.dreambooth.index, *self.classes.index, *self.inversion.index]


def lessons(config: ConfigDict, training: pd.DataFrame) -> dict[str, Lesson]:
    """Class photographs are of any grade, but never among the model's own."""
    pool = synthetic.shuffled(training, config.seed, "fine-tuning")
    place = pool.groupby("grade").cumcount()
    groups = {"all-grades": list(range(records.NUM_GRADES))}
    if config.diffusion.per_grade:
        groups = {f"grade-{grade}": [grade] for grade in range(records.NUM_GRADES)}
    booth, inversion = config.dreambooth, config.inversion
    takes_classes = _has_prior(config) and not booth.generate_class_images
    num_classes = booth.num_class_images if takes_classes else 0
    result = {}
    for name, grades in groups.items():
        has_grade = pool["grade"].isin(grades)
        for_booth = has_grade & (place < booth.photographs_per_grade) & booth.enabled
        for_inversion = has_grade & (place < inversion.photographs_per_grade) & inversion.enabled
        classes = pool[~for_booth].head(num_classes)
        result[name] = Lesson(grades, pool[for_booth], classes, pool[for_inversion])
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
    planned: Mapping[str, Lesson],
    rows: pd.Series,
    pixels: np.ndarray,
    seen: provenance.Seen,
    folder: Path,
) -> None:
    """Trains what is not yet trained. `rows` has each photograph's row of `pixels`."""
    networks = dataclasses.replace(
        model.networks, rematerialize=config.diffusion.rematerialize, is_trained=True
    )
    stages = [stage for stage in STAGES if config[stage].enabled]

    def examples(table: pd.DataFrame) -> loader.Examples:
        grades = table["grade"].to_numpy()
        return loader.Examples(pixels, rows[table.index].to_numpy(), grades, 0 * grades)

    for name, lesson in planned.items():
        current = model._replace(networks=networks)
        for stage in stages:
            place = folder / name / stage
            if not (place / tuned_models.WEIGHTS).exists():
                parts = [examples(getattr(lesson, stage))]
                if stage == "dreambooth" and _has_prior(config):
                    classes = examples(lesson.classes.assign(grade=dreambooth.CLASS))
                    parts.append(classes if len(classes.rows) else _classes(config, model, folder))
                _train_stage(config, stage, _method(config, stage, current, lesson), parts, place)
            checkpoints.remove(place)  # Three times the weights
            trained = tuned_models.read(place)
            current = current._replace(weights=low_rank.merge(current.weights, trained))
    grades = {name: lesson.grades for name, lesson in planned.items()}
    details = {"base": config.diffusion.model, "grades": grades, "stages": stages}
    provenance.save(folder / synthetic.ORIGIN, seen, details)


def _has_prior(config: ConfigDict) -> bool:
    return config.dreambooth.enabled and config.dreambooth.prior_weight > 0


def _method(
    config: ConfigDict, stage: str, model: loading.DiffusionModel, lesson: Lesson
) -> Method:
    if stage == "inversion":
        (token,) = model.tokenizer.split(config.inversion.initial_word)
        return textual_inversion.create(model, lesson.grades, token)
    booth = config.dreambooth
    return dreambooth.create(model, prior_weight=booth.prior_weight, lora_rank=booth.lora_rank)


def optimizer(settings: ConfigDict, stage: str) -> optax.GradientTransformation:
    """With accumulation, an update takes the mean gradient of several steps of the loop."""
    plain = optim.make(settings.num_steps, **settings.optimizer)
    if stage == "dreambooth":
        plain = optim.clipped(plain, dreambooth.MAX_GRADIENT_NORM)
    if settings.accumulation_steps == 1:
        return plain
    return optax.MultiSteps(plain, settings.accumulation_steps).gradient_transformation()


def _train_stage(
    config: ConfigDict, stage: str, method: Method, parts: Sequence[loader.Examples], place: Path
) -> None:
    settings = config[stage]
    job = loop.Job(
        method=method,
        optimizer=optimizer(settings, stage),
        batches=functools.partial(loader.batches, parts, settings.batch_size, config.seed),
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
        f"{'class images' if len(parts) > 1 else 'photographs'}, {job.num_steps} steps on "
        f"{mesh.describe()}."
    )
    chosen, _, history = loop.train(job, place)
    workdir.write_history(place, history)
    tensors = traverse_util.flatten_dict(mesh.get(chosen.params), sep="/")
    tensor_files.write(place / tuned_models.WEIGHTS, tensors)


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
    settings = img2img.Sampling(
        1, generate.guidance, generate.num_steps, generate.scheduler, from_noise=True
    )
    generator = image_writer.ImageWriter(
        model, settings, generate.batch_size, generate.negative_prompt
    )
    generator.write(orders, lambda: model.weights, "Class images")
    prepared = cache.prepare([order.path for order in orders], side)
    for order, row in zip(orders, prepared.rows, strict=True):
        errors.require(row >= 0, f"{order.path} is damaged; delete it, and run the command again")
    grades = np.full(count, dreambooth.CLASS)
    return loader.Examples(prepared.pixels, prepared.rows, grades, 0 * grades)
