"""A grading run: prepare, train, save the model, predict the targets, and only then score them."""

import dataclasses
import time
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys, loading
from drjax.config.recipes import grade
from drjax.data import provenance, synthetic
from drjax.data.labels import columns, tables
from drjax.engines import choice, jax_engine, opening
from drjax.evaluation import scoring
from drjax.graders import model, model_folder, own_code, storage
from drjax.graders.stored_views import View
from drjax.methods import network
from drjax.models import families, hub, stages, weights
from drjax.report import page
from drjax.runtime import console, files, mesh, run_folder
from drjax.screening import benchmark
from drjax.screening import tables as screening_tables
from drjax.tasks import inputs, networks, workdir, workload
from drjax.tasks.grade import (
    assembly,
    finding_labels,
    head_distillation,
    insights,
    post_training,
    size,
    unlabelled_photographs,
    warm_start,
)
from drjax.training import loop


def plan(
    experiment: loading.Experiment, folder: Path, backbone_name: str = "", images_path: str = ""
) -> workload.Work:
    """A pipeline passes its earlier stages in place of `network.backbone` and `data.synthetic`."""
    config, data = experiment.config, experiment.config.data
    backbone_name = backbone_name or config.network.backbone
    images_path = images_path or data.synthetic
    networks.check_batch_size(config.train.batch_size)
    listings = inputs.survey(data)
    images = synthetic.load(Path(images_path)) if images_path else None
    if config.network.start:
        errors.require(
            backbone_name == config.network.backbone,
            "network.start and SimCLR both give weights; add --config.simclr.enabled=false",
        )
        backbone_name = config.network.start
    backbone, seen = _first_weights(backbone_name, config)
    reference = _reference(config.network, backbone_name, backbone)
    spec = assembly.spec(config, backbone)
    post_training.require_fit(config.screening, spec)
    prepared = inputs.prepare(listings, spec.crop_size, data)
    if seen:
        what = f"the {'model' if config.network.start else 'backbone'} {backbone_name}"
        prepared = inputs.require_unseen(prepared, seen, what, data)
    declared = keys.between_commas(config.network.seen)
    prepared = inputs.mark_seen(prepared, declared, backbone_name)
    labels, prepared = finding_labels.read(config.findings, prepared, spec.crop_size)
    spec = dataclasses.replace(spec, findings=labels.outputs)
    stored = {run_folder.SPLIT: prepared.split}
    if images:
        what = f"the diffusion model behind {images.folder}"
        prepared = inputs.require_unseen(prepared, images.seen, what, data)
        prepared, stored[run_folder.SYNTHETIC_USED] = inputs.add_synthetic(
            prepared, images, spec.crop_size
        )
    frozen_maps = assembly.stored_maps(config, backbone, labels.outputs)
    examples = finding_labels.with_oedema(labels, prepared)
    pool = unlabelled_photographs.gather(config, listings, prepared, spec.crop_size)
    if pool:
        stored[run_folder.UNLABELLED_USED] = pool.table
        prepared = prepared._replace(notes=[*prepared.notes, pool.note])
    job = assembly.job(
        config,
        backbone,
        examples,
        prepared.validation,
        frozen_maps,
        labels,
        pool.examples if pool else None,
    )
    screening = warm_start.screening(config)
    sources = post_training.plan(screening, prepared)
    origin = {
        "method": config.method.name,
        "backbone": backbone_name,
        "low_rank": config.network.low_rank,
        "domains": list(listings.sources),
        "pretraining_domains": list(seen.domains) if seen else [],
        "declared_domains": declared,
        "diffusion_domains": list(images.seen.domains) if images else [],
        "unlabelled_domains": list(pool.table["domain"].unique()) if pool else [],
        "components": {
            "TrivialAugment": config.augment.trivial,
            "DR-Aug": bool(images),
            "DomAlign": config.method.name == "dgadr" and config.method.alignment_weight > 0,
            "SimCLR": bool(seen) and not config.network.start,
        },
        "prevalence": assembly.prevalence(config, prepared.train),
        "demo": not data.root,
    }
    all_seen = provenance.joined(
        provenance.of(sources),
        provenance.of_names(declared),
        labels.seen,
        *([pool.seen] if pool else []),
        *([seen] if seen else []),
        *([images.seen] if images else []),
    )
    precision = assembly.grading_precision(config)
    untrained = model.Grader(
        spec, {}, origin, frozen_maps=frozen_maps, precision=precision, reference=reference
    )
    shown = assembly.training_views(config).all_of(
        prepared.train.pixels[row] for row in prepared.train.rows
    )
    if frozen_maps:
        frozen_maps.require_room([*shown, *_graded_views(untrained, config.screening, prepared)])

    def run() -> None:
        with workdir.claim(folder, config, stored):
            if not (folder / run_folder.MODEL).exists():
                grader = _train(job, untrained, prepared, shown, folder)
                pixels = prepared.train.pixels
                if config.network.start:
                    first = warm_start.first_model(config.network)
                    grader = head_distillation.restore(grader, first, sources, pixels)
                grader = post_training.finish(grader, screening, sources, pixels, labels)
                with files.atomic(folder / run_folder.MODEL) as partial:
                    storage.write_into(grader, partial)
                    provenance.save(partial / provenance.OF_MODEL, all_seen, {})
            grader = storage.load(folder / run_folder.MODEL, networks.named_code(config.network))
            grader = dataclasses.replace(
                grader, frozen_maps=frozen_maps, precision=untrained.precision
            )
            _score(experiment.name, config, grader, listings, prepared, folder)

    return workload.Work(run, lambda: size.stages(job, untrained, prepared, len(shown)))


def _first_weights(
    name: str, config: ConfigDict
) -> tuple[weights.Backbone, provenance.Seen | None]:
    if not config.network.start:
        return networks.load_backbone(name, config.network)
    start = warm_start.load(config)
    backbone = networks.fitted(name, start.backbone, config.network)
    console.say(f"Starting from the model {name}.")
    return backbone, start.seen


def _graded_views(
    grader: model.Grader, screening: ConfigDict, prepared: inputs.Inputs
) -> list[View]:
    """Every mirror image of the crops that the run grades."""
    pixels = prepared.train.pixels
    graded = [*prepared.validation.rows, *(row for row in prepared.targets["row"] if row >= 0)]
    if post_training.has_checks(screening):
        graded.extend(prepared.train.rows)
    return [View(crop) for row in graded for crop in grader.mirror_images(pixels[row])]


def _reference(
    settings: ConfigDict, name: str, backbone: weights.Backbone
) -> dict[str, str] | None:
    """What stands for the backbone's weights in a model that does not hold them."""
    if settings.store_backbone:
        return None
    has_statistics = families.of(backbone.architecture).has_batch_statistics
    is_unchanged = settings.low_rank or settings.frozen_stages == len(stages.ALL)
    if has_statistics or not (is_unchanged and backbone.path):
        raise errors.DrjaxError(
            "network.store_backbone can be false only for a pretrained transformer or ConvNeXt "
            "with network.frozen_stages=5 or network.low_rank; set it to true"
        )
    is_local = files.local(name).exists()
    return {
        "name": str(backbone.path.absolute()) if is_local else hub.pinned(name, backbone.path),
        "sha256": files.digest(backbone.path),
    }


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
    return dataclasses.replace(grader, variables=variables, origin=origin)


def _score(
    title: str,
    config: ConfigDict,
    grader: model.Grader,
    listings: inputs.Listings,
    prepared: inputs.Inputs,
    folder: Path,
) -> None:
    tables.write(folder / run_folder.PREDICTIONS, _predictions(grader, prepared, folder))
    user_headings = columns.parse(config.data.columns)
    scores = {
        domain.name: scoring.score(folder / run_folder.PREDICTIONS, domain, user_headings)
        for domain in listings.to_score
    }
    for target_scores in scores.values():
        target_scores["notes"] += prepared.overlaps
    explained = None
    if per_domain := config.report.photographs_per_domain:
        path = folder / run_folder.PREDICTIONS
        joined = {
            domain.name: scoring.join(path, scoring.read_labels(domain, user_headings))
            for domain in listings.to_score
        }
        explained = insights.gather(grader, prepared, joined, per_domain)
    training = page.Training(
        grader.origin,
        keys.flatten(config.to_dict()),
        prepared.split,
        workdir.read_history(folder),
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
        code = [part.reference for part in own_code.parts(grader.spec).values()]
        engine = opening.of_folder(folder, runtime=choice.ONNX, code=code)
    else:
        engine = jax_engine.JaxEngine(model_folder.metadata(folder), grader.precision, grader)
    results = benchmark.screen(engine, prepared.targets, prepared.train.pixels)
    table = screening_tables.of_results(engine.metadata, results)
    table.insert(table.columns.get_loc("outcome"), "domain", list(prepared.targets["domain"]))
    return table
