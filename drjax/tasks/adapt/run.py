"""An adaptation run: grade what is new in a stream, with the adapter and without, and compare."""

import statistics
from pathlib import Path
from typing import Any

import jax
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.adapters import catalogue
from drjax.config import keys, loading, settings
from drjax.data import manifest, provenance, roots
from drjax.data.images import adapted, photographs
from drjax.data.labels import columns, tables
from drjax.evaluation import scoring
from drjax.report import dust_figures, figures, page, perturbations
from drjax.runtime import console, mesh, run_folder
from drjax.screening.engine import ModelMetadata
from drjax.tasks import inputs, workdir, workload
from drjax.tasks.adapt import assembly, journal, results, stream
from drjax.tasks.grade import run as grade_task

_DEMO_GRADER = "source"


def plan(experiment: loading.Experiment, folder: Path) -> workload.Work:
    config = experiment.config
    is_demo = settings.is_demo(config)
    _check(config)
    domain = roots.stream(roots.of_run(config.data.root), config.data.target)
    user_headings = columns.parse(config.data.columns)
    listing = scoring.hold_out(domain, user_headings)
    columns.check_used(user_headings, listing.headings)
    if config.stream.write_photographs:
        names = listing.rows["image"][listing.rows["status"] != photographs.NOT_FOUND]
        clashes = names[names.map(adapted.name).duplicated()]
        if len(clashes):
            raise errors.DrjaxError(
                f"two photographs would be written as {clashes.iloc[0]}; rename one"
            )

    def assemble(name: str) -> tuple[assembly.StreamGrader | None, records.Adapter]:
        grader = assembly.load_grader(name, config.grader, experiment.grader) if name else None
        return grader, assembly.build(config, grader)

    assembled = assemble(config.model) if config.model or not is_demo else None

    def run() -> None:
        with workdir.claim(folder, config, {}):
            if not assembled:
                console.say("No model was given, so the demo trains one on the other cameras.")
                source = loading.load("erm", {"data.target": config.data.target})
                workdir.plan_unless_finished(grade_task.plan, source, folder / _DEMO_GRADER)()
            grader, adapter = assembled or assemble(str(folder / _DEMO_GRADER))
            _adapt(experiment, domain, listing, grader, adapter, folder)

    white_box = assembled[0].white_box if assembled and assembled[0] else None
    return workload.Work(run, lambda: assembly.stages(config, len(listing.rows), white_box))


def _check(config: ConfigDict) -> None:
    choice, writes = catalogue.parse(config.adapter), config.stream.write_photographs
    errors.require(
        not writes or choice.picture or choice.removes_dust,
        f"the adapter {config.adapter} changes no photograph, so none can be written; add dust "
        "or gues",
    )
    errors.require(
        config.model or settings.is_demo(config) or (writes and not choice.needs_grader),
        "there is no grader; set model to a run's folder, an .onnx file or file.py:function. For a "
        "vendor's portal, use dust or gues with --config.stream.write_photographs=true",
    )


def _adapt(
    experiment: loading.Experiment,
    domain: manifest.Domain,
    listing: manifest.Listing,
    grader: assembly.StreamGrader | None,
    adapter: records.Adapter,
    folder: Path,
) -> None:
    config = experiment.config
    engine, is_held_out = grader.engine if grader else None, bool(config.data.target)
    table, pixels = stream.read(
        listing, engine.metadata.crop_size if engine else config.gues.image_size
    )
    init_key, key = jax.random.split(jax.random.key(config.seed))
    done = journal.Journal(folder, adapter, init_key, grader.digest if grader else "")
    table = results.check(table, pixels, done, engine, keeps_ungradable=is_held_out)
    new, faults = (
        stream.waiting(table, done, config.stream.order, config.seed),
        inputs.left_out(table),
    )
    errors.require(done.rows or len(new), f"{domain.name} has no usable photograph{faults}")
    console.say(
        f"Stream {domain.name}: {len(new)} new photographs after {len(done.rows)}{faults}. "
        f"Adapter {config.adapter}, on {mesh.describe()}."
    )
    try:
        seconds = stream.run(adapter, grader, table, new, pixels, done, config, key, folder)
    except errors.DrjaxError as error:
        kept = f"; the {len(done.rows)} photographs before are kept" if done.rows else ""
        raise errors.DrjaxError(f"{error}{kept}") from error
    finally:
        if engine:
            predictions = results.predictions(
                done, table, engine.metadata, keeps_ungradable=is_held_out
            )
            tables.write(folder / run_folder.PREDICTIONS, predictions)
    doubt = _doubt_of_novelty(engine.metadata, domain.name, table) if engine else ""
    _report(experiment, domain, listing, grader, done, seconds, faults, doubt, folder)


def _doubt_of_novelty(metadata: ModelMetadata, name: str, table: pd.DataFrame) -> str:
    seen = provenance.of_model(metadata.folder, metadata.origin)
    has_name = name.casefold() in map(str.casefold, seen.domains)
    if has_name or any(provenance.is_named_for(name, other) for other in seen.unrecorded):
        return f"The grader was trained on {name}: it is not unseen."
    if count := len(provenance.copies_seen(seen, table[table["row"] >= 0].assign(domain=name))):
        return f"The grader was trained on {count} photographs of {name}: it is not unseen."
    return ""


def _report(
    experiment: loading.Experiment,
    domain: manifest.Domain,
    listing: manifest.Listing,
    grader: assembly.StreamGrader | None,
    done: journal.Journal,
    seconds: list[float],
    faults: str,
    doubt: str,
    folder: Path,
) -> None:
    config, path = experiment.config, folder / run_folder.PREDICTIONS
    metrics: dict[str, Any] = {"targets": {}, "stream": {"count": len(done.rows)}}
    if len(seconds) > 2:  # The first batch is compiled, and the last may be short.
        metrics["stream"]["milliseconds"] = 1000 * statistics.median(seconds[1:-1])
    facts = [f"{len(done.rows)} photographs of {domain.name}, adapted by {config.adapter}{faults}"]
    made = perturbations.of_stream(done.history, **done.examples)
    if catalogue.parse(config.adapter).removes_dust:
        facts.append(dust_figures.summary(done.maps))
        console.say(f"{facts[-1]}.")
        made += dust_figures.draw(done.maps, list(listing.rows["source"].dropna()))
    if config.stream.write_photographs:
        facts.append(f"The adapted photographs are in {folder / run_folder.ADAPTED}")
        console.say(f"{facts[-1]}.")
    if grader:
        metrics["changes"] = changes = scoring.changes(path, None, domain.name)
        if changes and doubt:
            changes["warnings"].append(doubt)
        if listing.is_labelled:
            scores = scoring.score(path, domain, columns.parse(config.data.columns))
            metrics["targets"][domain.name] = scores
    adaptation = page.Adaptation(
        metrics.get("changes"),
        facts,
        figures.save(made, folder),
        keys.flatten(config.to_dict()),
    )
    warning = records.DEMO if settings.is_demo(config) else None
    html = page.render_adaptation(experiment.name, metrics["targets"], adaptation, warning)
    workdir.finish(folder, config, html, metrics)
