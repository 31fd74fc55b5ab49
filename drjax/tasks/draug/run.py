"""A DR-Aug run: tune Stable Diffusion on graded photographs, then make variants of the sources."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import loading as configs
from drjax.data import domains, inventory, manifest, protocols, provenance, splits, synthetic
from drjax.data.images import crop
from drjax.data.labels import tables
from drjax.diffusion import img2img, loading
from drjax.report import contact_sheet, curves, figures
from drjax.runtime import console, files, platforms, run_folder
from drjax.tasks import inputs, workdir, workload
from drjax.tasks.draug import finetune, grade_check, image_writer, latents

_AUDIT_SIZE = 224  # As in the grading configs, whose cache and splits this run then shares


def plan(experiment: configs.Experiment, folder: Path) -> workload.Work:
    config = experiment.config
    resolution, reuse = config.diffusion.resolution, config.diffusion.reuse
    listings, tuning_domains, parents = _survey(config)
    prepared = inputs.prepare(listings, crop.side(min(resolution, _AUDIT_SIZE)), config.data)
    training = prepared.sources[prepared.sources["split"] == splits.TRAIN]
    for name in parents:
        _require_grades(training, [name], "leave it out with generate.domains")
    per_grade = config.generate.images_per_domain // records.NUM_GRADES
    table = synthetic.plan(training[training["domain"].isin(parents)], per_grade, config.seed)
    sets = {}
    if reuse:
        _check_reuse(config, prepared)
    else:
        pool = _to_tune_on(prepared.sources, tuning_domains)
        _require_grades(pool, tuning_domains, "name other domains in diffusion.domains")
        sets = finetune.tuning_sets(config, pool)
    model = _load_model(config)
    settings = _settings(config, model)
    finetune.check(config, model)
    grader = grade_check.plan(config, folder) if config.check.grader else None

    # Only the photographs that are used are decoded at the full resolution.
    tuning_rows = [row for tuning_set in sets.values() for row in tuning_set.rows()]
    is_tuned_on = training.index.isin(tuning_rows)
    used = training[is_tuned_on | training["sha256"].isin(table["parent_sha256"])]
    rows, pixels = _read(listings, used, resolution)
    table["row"] = table["parent_sha256"].map(dict(zip(used["sha256"], rows, strict=True)))
    audited = protocols.audited_targets(
        listings.targets, tuning_domains, config.data.keep_published_overlap
    )
    seen = provenance.of(training[is_tuned_on], audited)

    def run() -> None:
        with workdir.claim(folder, config, {run_folder.SPLIT: prepared.split}):
            if not reuse and not finetune.load(folder):
                models = folder / run_folder.TUNED_MODELS
                finetune.train(config, model, sets, rows, pixels, seen, models)
            tuned = finetune.load(Path(reuse or folder))
            assert tuned
            _generate(config, model, tuned, settings, table, pixels, folder / run_folder.SYNTHETIC)
            checked, seen_by_all = table.assign(kept=True), tuned.seen
            if grader:
                console.say("Training the grader that checks the variants.")
                grader()
                checked, by_grader = grade_check.grade(config, table, pixels, folder)
                joined = provenance.joined(tuned.seen, by_grader)
                seen_by_all = joined._replace(held_out=tuned.seen.held_out)
                tables.write(
                    folder / grade_check.TABLE, checked.drop(columns="row").astype({"kept": int})
                )
            images = folder / run_folder.SYNTHETIC
            provenance.save(images / synthetic.ORIGIN, seen_by_all, {"base": tuned.base})
            tables.write(images / synthetic.TABLE, checked[checked["kept"]][synthetic.COLUMNS])
            _report(experiment, tuned, checked, pixels, folder)

    def stages() -> list[workload.Stage]:
        generation = image_writer.size(model, settings, len(table), resolution, "Variants")
        return [
            *finetune.sizes(config, model, sets),
            generation,
            *(grader.stages() if grader else []),
        ]

    return workload.Work(run, stages)


def _survey(config: ConfigDict) -> tuple[inputs.Listings, list[str], list[str]]:
    """Returns the listings, the fine-tuning domains, and the domains that get variants."""
    present = inputs.find(config.data)

    def listed_domains(key: str, listed: str) -> list[manifest.Domain]:
        key, listed = (key, listed) if listed else ("data.sources", config.data.sources)
        return domains.choose(present, listed, config.data.target, key)[0]

    tuning_domains = []
    if not config.diffusion.reuse:
        tuning_domains = listed_domains("diffusion.domains", config.diffusion.domains)
    parents = listed_domains("generate.domains", config.generate.domains)
    listings = inputs.survey(config.data, tuning_domains + parents)
    unread = set(present) - {*listings.sources, *listings.targets}
    for domain in tuning_domains:
        partners = protocols.overlapping(domain.name, unread)
        if partners and not config.data.keep_published_overlap:
            console.say(
                f"Warning: {domain.name} shares photographs with {partners[0]}, for which these "
                "models will be refused; add it to data.sources to leave those photographs out."
            )
    return listings, [domain.name for domain in tuning_domains], [domain.name for domain in parents]


def _to_tune_on(sources: pd.DataFrame, tuning_domains: list[str]) -> pd.DataFrame:
    """Returns their training split less other domains' copies, so that those can be targets."""
    is_tuned_on = sources["domain"].isin(tuning_domains)
    elsewhere = sources["copies"][~is_tuned_on & (sources["copies"] >= 0)]
    pool = sources[is_tuned_on & (sources["split"] == splits.TRAIN)]
    is_copy = pool["copies"].isin(elsewhere)
    if is_copy.any():
        console.say(f"Tuning leaves out {is_copy.sum()} photographs that other domains have too.")
    return pool[~is_copy]


def _require_grades(training: pd.DataFrame, among: list[str], remedy: str) -> None:
    present = set(training["grade"][training["domain"].isin(among)])
    if absent := set(range(records.NUM_GRADES)) - present:
        grade = min(absent)
        raise errors.DrjaxError(
            f"the training split of {', '.join(among)} has no photograph of grade {grade} "
            f"({records.GRADE_NAMES[grade]}), which DR-Aug needs; add some, or {remedy}"
        )


def _check_reuse(config: ConfigDict, prepared: inputs.Inputs) -> None:
    run, tuned = config.diffusion.reuse, finetune.load(Path(config.diffusion.reuse))
    if not tuned:
        raise errors.DrjaxError(
            f"there are no finished models in {run}; set diffusion.reuse to a DR-Aug run's folder"
        )
    errors.require(
        tuned.base == finetune.base_name(config),
        f"the models in {run} were tuned from {tuned.base}; set diffusion.model to that",
    )
    inputs.require_unseen(prepared, tuned.seen, f"the diffusion model in {run}", config.data)


def _load_model(config: ConfigDict) -> loading.DiffusionModel:
    model = loading.load(config.diffusion.model, config.diffusion.autoencoder)
    networks, resolution = model.networks, config.diffusion.resolution
    errors.require(
        resolution % networks.stride == 0,
        f"diffusion.resolution is {resolution}; this model needs a multiple of {networks.stride}",
    )
    console.say(f"Diffusion model {finetune.base_name(config)}.")
    dtype = platforms.precision(config.diffusion.precision)
    return model._replace(networks=dataclasses.replace(networks, dtype=dtype))


def _settings(config: ConfigDict, model: loading.DiffusionModel) -> img2img.Sampling:
    generate, limit = config.generate, model.networks.num_timesteps
    settings = img2img.Sampling(
        generate.strength, generate.guidance, generate.num_steps, generate.scheduler
    )
    errors.require(
        generate.num_steps < limit, f"generate.num_steps is {generate.num_steps}; use under {limit}"
    )
    errors.require(
        settings.num_run or not generate.strength,
        f"generate.strength is {generate.strength}, which runs none of {generate.num_steps} "
        "steps; raise it",
    )
    return settings


def _read(listings: inputs.Listings, used: pd.DataFrame, size: int) -> tuple[pd.Series, np.ndarray]:
    """Returns each photograph's row of the cache at this size, and that cache's pixels."""
    chosen = {}
    for name, rows in used.groupby("domain", sort=False):
        listing = listings.sources[str(name)]
        readable = listing.rows[listing.rows["status"] == ""].drop_duplicates("image")
        ordered = readable.set_index("image").loc[rows["image"]].reset_index()
        chosen[str(name)] = listing._replace(rows=ordered)
    table, pixels, _ = inventory.take(chosen, size)
    if faults := inventory.left_out(table):
        raise errors.DrjaxError(f"at {size} px, {faults[0]}; mend or remove the photograph")
    return table["row"].set_axis(used.index), pixels


def _generate(
    config: ConfigDict,
    model: loading.DiffusionModel,
    tuned: finetune.Tuned,
    settings: img2img.Sampling,
    table: pd.DataFrame,
    pixels: np.ndarray,
    folder: Path,
) -> None:
    generate = config.generate
    generator = image_writer.ImageWriter(
        model, settings, generate.batch_size, generate.negative_prompt
    )
    console.say(f"Generating {len(table)} images in {folder}.")
    for name, grades in tuned.grades.items():
        prompts = tuned.prompts(name, model.tokenizer)
        rows = table[table["grade"].isin(grades)][["image", "row", "grade", "seed"]]
        orders = [
            image_writer.Order(
                folder / image, pixels[row], prompts[grade], seed, generate.keep_spots
            )
            for image, row, grade, seed in rows.itertuples(index=False)
        ]
        if config.diffusion.encode_once:
            known = latents.of(model, [order.parent for order in orders])
            orders = [order._replace(latents=own) for order, own in zip(orders, known, strict=True)]
        generator.write(orders, functools.partial(tuned.weights, name, model.weights), name)


def _report(
    experiment: configs.Experiment,
    tuned: finetune.Tuned,
    table: pd.DataFrame,
    pixels: np.ndarray,
    folder: Path,
) -> None:
    made = [contact_sheet.variants(table, pixels, folder / run_folder.SYNTHETIC)]
    with files.atomic(folder / run_folder.SHEET) as partial:
        partial.write_bytes(figures.as_png(made[0].drawing))
    if tuned.stages:
        rows = [
            {"step": row["step"], f"{part}/{name}": row["train/loss"]}
            for name in tuned.grades
            for part in tuned.stages
            for row in workdir.read_history(finetune.stage_folder(tuned.folder, name, part))
        ]
        lines = {
            finetune.STAGES[part]: {f"{part}/{name}": name for name in tuned.grades}
            for part in tuned.stages
        }
        made.append(curves.draw("training", "The training loss, by step.", rows, lines))
    counts = table["domain"][table["kept"]].value_counts(sort=False).to_dict()
    origin = f" of {', '.join(tuned.seen.domains)}" if tuned.seen.domains else ""
    facts = [
        f"The model is {tuned.base}, tuned on {len(tuned.seen.digests)} photographs{origin}",
        *(f"{name}: {count} synthetic images" for name, count in counts.items()),
    ]
    results: dict[str, Any] = {"counts": counts}
    if experiment.config.check.grader:
        facts.append(grade_check.describe(table))
        results["check"] = grade_check.shares(table)
        console.say(f"{facts[-1]}.")
    else:
        facts.append(
            "Each has its parent's grade. Without check.grader nothing checks that, so look"
        )
    workdir.finish_stage(folder, experiment, facts, made, results)
