"""A grading run: prepare, train, save the model, predict the targets, and only then score them."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import pandas as pd
from ml_collections import ConfigDict

from drjax import records
from drjax.config import keys, loading
from drjax.config.recipes import grade
from drjax.data import provenance, synthetic
from drjax.data.labels import columns, tables
from drjax.engines import jax_engine, opening
from drjax.evaluation import scoring
from drjax.graders import model, model_folder, storage
from drjax.graders.frozen_maps import View
from drjax.methods import network
from drjax.report import curves, figures, page
from drjax.runtime import console, files, mesh, run_folder
from drjax.screening import core
from drjax.screening import tables as screening_tables
from drjax.tasks import inputs, networks, workdir, workload
from drjax.tasks.grade import (
    assembly,
    first_weights,
    head_distillation,
    insights,
    post_training,
    teaching,
    training_data,
)
from drjax.training import loop


def plan(
    experiment: loading.Experiment,
    folder: Path,
    backbone_name: str = "",
    images_path: str = "",
    demo_teacher: str = "",
) -> workload.Work:
    """A pipeline passes its earlier stages in place of `network.backbone` and `data.synthetic`."""
    config = experiment.config
    networks.check_batch_sizes(config.train)
    listings = inputs.survey(config.data)
    images_path = images_path or config.data.synthetic
    images = synthetic.load(Path(images_path)) if images_path else None
    start = first_weights.load(config, backbone_name or config.network.backbone)
    post_training.require_fit(config.screening, assembly.spec(config, start.backbone))
    teacher = teaching.load(config, demo_teacher)
    data = training_data.prepare(config, listings, images, start, teacher)
    prepared, pixels = data.prepared, data.prepared.train.pixels
    maps = assembly.stored_maps(config, start.backbone, data.labels.outputs)

    def make_job(asks_teacher: bool) -> loop.Job:
        train, unlabelled = training_data.examples(config, data, asks_teacher)
        return assembly.job(
            config, start.backbone, train, prepared.validation, maps, data.labels, unlabelled
        )

    planned = make_job(asks_teacher=False)
    screening = first_weights.screening(config)
    sources = post_training.plan(screening, prepared)
    untrained = assembly.untrained(config, start.backbone, data.labels.outputs, maps)
    origin = _origin(config, start, data)
    untrained = dataclasses.replace(untrained, origin=origin, reference=start.reference)
    shown = assembly.training_views(config).all_of(pixels[row] for row in prepared.train.rows)
    if maps:
        maps.require_room([*shown, *_graded_views(untrained, config.screening, prepared)])

    def run() -> None:
        with workdir.claim(folder, config, data.tables):
            if not (folder / run_folder.MODEL).exists():
                job = make_job(asks_teacher=True) if teaching.is_distillation(config) else planned
                grader = _train(job, untrained, prepared, shown, folder)
                if config.network.start:
                    first = first_weights.first_model(config.network)
                    grader = head_distillation.restore(grader, first, sources, pixels)
                grader = post_training.calibrate(grader, screening, sources, pixels, data.labels)
                _save(grader, sources, start, data, folder)
            grader = storage.load(folder / run_folder.MODEL, networks.named_code(config.network))
            grader = dataclasses.replace(grader, frozen_maps=maps, precision=untrained.precision)
            _score(experiment.name, config, grader, listings, prepared, folder)

    return workload.Work(run, lambda: _stages(config, planned, untrained, data, len(shown)))


def _origin(
    config: ConfigDict, start: first_weights.Start, data: training_data.Data
) -> dict[str, Any]:
    """Returns what the model's metadata says of how it was made."""
    return {
        "method": config.method.name,
        "backbone": start.name,
        "low_rank": config.network.low_rank,
        "domains": data.prepared.names,
        "pretraining_domains": list(start.seen.domains) if start.seen else [],
        "declared_domains": keys.between_commas(config.network.seen),
        "diffusion_domains": list(data.images.seen.domains) if data.images else [],
        "unlabelled_domains": list(data.pool.table["domain"].unique()) if data.pool else [],
        "teacher_domains": list(data.teacher.seen.domains) if data.teacher else [],
        "components": {
            "TrivialAugment": config.augment.trivial,
            "DR-Aug": bool(data.images),
            "DomAlign": config.method.name == "dgadr" and config.method.alignment_weight > 0,
            "SimCLR": bool(start.seen) and not config.network.start,
        },
        "prevalence": assembly.prevalence(config, data.prepared.train),
        "demo": not config.data.root,
    }


def _save(
    grader: model.Grader,
    sources: pd.DataFrame,
    start: first_weights.Start,
    data: training_data.Data,
    folder: Path,
) -> None:
    """Writes the model, with the record of every domain and photograph behind its weights."""
    declared = provenance.of_names(grader.origin["declared_domains"])
    seen = [provenance.of(sources), declared, data.labels.seen]
    if data.pool:
        seen.append(provenance.of(data.pool.table))
    if start.seen:
        seen.append(start.seen)
    if data.images:
        seen.append(data.images.seen)
    if data.teacher:
        seen.append(data.teacher.seen)
    with files.atomic(folder / run_folder.MODEL) as partial:
        storage.write_into(grader, partial)
        provenance.save(partial / provenance.OF_MODEL, provenance.joined(*seen), {})


def _stages(
    config: ConfigDict,
    job: loop.Job,
    untrained: model.Grader,
    data: training_data.Data,
    num_stored_views: int,
) -> list[workload.Stage]:
    prepared = data.prepared
    inputs.warn_if_enlarged(prepared.sources, config.network.image_size)
    num_graded = len(prepared.validation.rows) + int((prepared.targets["row"] >= 0).sum())
    if untrained.frozen_maps:
        title = "The frozen stages, once for each photograph"
        num_graded += num_stored_views
    else:
        title = "Validation and the targets, by photograph"
        num_graded += (job.num_steps - 1) // job.validate_every * len(prepared.validation.rows)
    training = workload.training(f"Training {untrained.origin['method']}", job, config)
    grading = workload.Stage(title, num_graded, workload.grading_operations(untrained.spec))
    if not data.teacher:
        return [training, grading]
    num_taught = len({*prepared.train.rows, *(data.pool.examples.rows if data.pool else ())})
    return [workload.Stage("The teacher, once for each photograph", num_taught), training, grading]


def _graded_views(
    grader: model.Grader, screening: ConfigDict, prepared: inputs.Inputs
) -> list[View]:
    """Returns every mirror image of the crops that the run grades."""
    pixels = prepared.train.pixels
    graded = [*prepared.validation.rows, *(row for row in prepared.targets["row"] if row >= 0)]
    if post_training.has_checks(screening):
        graded.extend(prepared.train.rows)
    return [View(crop) for row in graded for crop in grader.mirror_images(pixels[row])]


def _train(
    job: loop.Job, grader: model.Grader, prepared: inputs.Inputs, shown: list[View], folder: Path
) -> model.Grader:
    origin, started = grader.origin, time.monotonic()
    console.say(f"Components: {page.components(origin)}.")
    if grader.frozen_maps:
        console.say(
            f"The frozen stages run once for each photograph, into {grader.frozen_maps.folder}."
        )
        validated = [View(prepared.train.pixels[row]) for row in prepared.validation.rows]
        grader.frozen_maps.fill([*shown, *validated])
    console.say(f"Training {origin['method']} for {job.num_steps} steps on {mesh.describe()}.")
    chosen, frozen, history = loop.train(job, folder)
    minutes = (time.monotonic() - started) / 60
    console.say(f"Trained in {minutes:.1f} minutes; keeping the weights of step {chosen.step}.")
    workdir.write_history(folder, history)
    origin = {**origin, "step": int(chosen.step), "devices": mesh.describe()}
    variables = network.variables(chosen.params, frozen, chosen.carry)
    variables = model.without_extras(variables, grader.spec)
    return dataclasses.replace(grader, variables=variables, origin=origin)


def _score(
    title: str,
    config: ConfigDict,
    grader: model.Grader,
    listings: inputs.Listings,
    prepared: inputs.Inputs,
    folder: Path,
) -> None:
    path = folder / run_folder.PREDICTIONS
    tables.write(path, _predictions(grader, prepared, folder))
    user_headings = columns.parse(config.data.columns)
    scores = {
        domain.name: scoring.score(path, domain, user_headings) for domain in listings.to_score
    }
    for target_scores in scores.values():
        target_scores["notes"] += prepared.overlaps
    explained = None
    if per_domain := config.report.photographs_per_domain:
        joined = {
            domain.name: scoring.join(path, scoring.read_labels(domain, user_headings))
            for domain in listings.to_score
        }
        explained = insights.gather(grader, prepared, joined, per_domain, folder)
    history = workdir.read_history(folder)
    training = page.Training(
        grader.origin,
        keys.flatten(config.to_dict()),
        prepared.split,
        figures.save([curves.of_grader(history, grader.origin["step"])], folder),
        [*prepared.notes, *prepared.overlaps],
        [name for name in ("simclr", "draug") if name in config and config[name].enabled],
        explained,
    )
    html = page.render(title, scores, training, None if config.data.root else records.DEMO)
    validation = grader.origin.get("screening", {}).get("validation")
    results = {"targets": scores, "validation": validation, "overlaps": prepared.overlaps}
    results["adaptation"] = grade.adapts(config)
    workdir.finish(folder, config, html, results)


def _predictions(grader: model.Grader, prepared: inputs.Inputs, folder: Path) -> pd.DataFrame:
    if grader.eight_bits:  # On an accelerator too, as its scores are to be those of the graph.
        code = [part.reference for part in storage.own_parts(grader.spec).values()]
        engine = opening.of_folder(folder, runtime=opening.ONNX, code=code)
    else:
        engine = jax_engine.JaxEngine(model_folder.metadata(folder), grader.precision, grader)
    results = core.screen_benchmark(engine, prepared.targets, prepared.train.pixels)
    table = screening_tables.of_results(engine.metadata, results)
    table.insert(table.columns.get_loc("outcome"), "domain", list(prepared.targets["domain"]))
    return table
