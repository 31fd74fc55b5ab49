"""`drjax calibrate`: fits a grader to a site, by its dust and anchor, or from its labels too."""

import argparse
import contextlib
import dataclasses
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from drjax import errors, records
from drjax.calibration import assessment, dust_survey, fitting, pooling, regrading, samples
from drjax.config import keys
from drjax.data import provenance
from drjax.data.labels import tables
from drjax.engines import calibrated, jax_engine, opening
from drjax.engines.calibrated import Calibration
from drjax.evaluation import scoring, truth
from drjax.graders import model, model_folder, storage
from drjax.report import dust_figures, figures
from drjax.report import site as site_report
from drjax.runtime import console, files, mesh, run_folder, user_code
from drjax.screening import drift, dust, intake, result_cache
from drjax.screening.decision import Decision
from drjax.screening.engine import Engine

_SENSITIVITY = 0.9
_NO_PATIENT = (
    "Some photographs name no patient, and count as one each. If a patient has several, the scores "
    "are too hopeful."
)
_DUST_STAYS = (
    "No dust is removed, as this model's threshold was fitted to labels with any dust left in. To "
    "remove it, calibrate with --labels"
)


def main(values: argparse.Namespace) -> None:
    _check(values)
    labels = values.labels and truth.of_flags(values.labels, values.columns, values.unweighted)
    engine, grader = None, None
    maps: dust.Maps = ()
    is_function = opening.names_function(values.model)
    if _is_table(path := values.photos[0]):
        table = regrading.read(path)
        site, present = samples.of_table(table, path, labels), regrading.decision(table)
    else:
        engine = _open(values.model, values.image_size, values.code)
        grader = jax_engine.load(engine.metadata) if engine.metadata.folder else None
        site, maps = _survey(values, labels, engine, grader)
        present = engine.metadata.decision
    of_dust = site_report.Dust()
    if engine and (labels or engine.metadata.allows_dust_removal):
        shown = figures.save(dust_figures.draw(maps, site.sources), run=None)
        of_dust = site_report.Dust(dust_figures.summary(maps), shown)
    elif engine:
        of_dust = site_report.Dust(_DUST_STAYS)
    if labels:
        sensitivity = values.sensitivity or _SENSITIVITY
        fit, scores, grader = _fit_to_labels(site, present, sensitivity, grader, maps)
        notes = site.notes if all(site.sample.patients) else [*site.notes, _NO_PATIENT]
        summary, html = site_report.of_calibration(labels.domain.name, scores, notes, of_dust)
        referred = scores["after"]["referred"]["value"]
    else:
        fit, scores = assessment.anchor(site.sample, present, has_dust=bool(maps))
        summary, html = site_report.of_anchoring(scores, of_dust)
        referred = site.sample.under(fit).refers.mean()

    with files.atomic(values.out) as folder:
        if engine and grader:
            storage.write_into(_calibrated_grader(grader, fit, site, maps, referred), folder)
            added = provenance.of_files(site.sources if fit.method in fitting.REFITS else [])
            seen = provenance.of_model(engine.metadata.folder, grader.origin)
            provenance.save(folder / provenance.OF_MODEL, provenance.joined(seen, added), {})
        else:
            _write_calibration(fit._replace(dust=maps), engine, values.model, folder)
        files.write_text(folder / run_folder.REPORT, html)
        results = {"calibration": scores | {"specks": sum(own.depths.shape[1] for own in maps)}}
        files.write_json(folder / run_folder.METRICS, results, scoring.FORMAT_VERSION)
    console.say(summary)
    given = "PHOTOS" if engine else "TABLE"
    function = f" --grader {values.model}" if is_function else ""
    console.say(f"Report: {values.out / run_folder.REPORT}")
    console.say(f"Next: drjax predict {given} --model {values.out}{function} --out grades.csv")


def _check(values: argparse.Namespace) -> None:
    for path in filter(None, [*values.photos, values.labels]):
        errors.require(path.exists(), f"there is no file or folder {path}; check the path")
    errors.require(
        values.labels or (values.sensitivity is None and not (values.columns or values.unweighted)),
        "--sensitivity, --columns and --unweighted need --labels; anchoring takes none of them",
    )
    errors.require(
        values.sensitivity is None or 0.5 <= values.sensitivity < 1,
        f"--sensitivity is {values.sensitivity}; use a share from 0.5 to below 1, such as 0.9",
    )
    keys.IMAGE_SIZE.require(values.image_size, "--image-size")
    errors.require(
        not any(map(_is_table, values.photos)) or (len(values.photos) == 1 and not values.model),
        "a table of probabilities stands for both photographs and model; give it alone",
    )
    out = values.out
    errors.require(
        not out.exists() or (out.is_dir() and not any(out.iterdir())),
        f"{out} exists; remove it, or choose another --out",
    )
    files.require_writable(out, "choose another --out")


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in tables.SUFFIXES and not path.is_dir()


def _open(name: str | None, image_size: int, code: list[str]) -> Engine:
    if name and opening.names_function(name):
        return opening.of_function(name, image_size, "--model")
    errors.require(
        not calibrated.is_in(model_folder.named(name)),
        f"{name} is a calibration already; name the grader that it was made for",
    )
    return opening.open_model(name, code=code)


def _survey(
    values: argparse.Namespace,
    labels: truth.Source | None,
    engine: Engine,
    grader: model.Grader | None,
) -> tuple[samples.Site, dust.Maps]:
    """Maps the camera's dust, and screens its photographs."""
    photographs = intake.take(values.photos, values.names).photographs
    keeps_embeddings = bool(labels) and (not grader or grader.has_linear_head)
    maps: dust.Maps = ()
    # A function's weights can change while its code stays, so it is always asked anew.
    is_function = opening.names_function(values.model)
    cache = contextlib.nullcontext() if is_function else result_cache.opened()
    with console.quiet_decoders(), cache as known:
        if labels or engine.metadata.allows_dust_removal:
            maps = dust_survey.maps(dust_survey.evidence(photographs))
        site = samples.of_photographs(photographs, labels, engine, maps, known, keeps_embeddings)
    return site, maps


def _fit_to_labels(
    site: samples.Site,
    present: Decision,
    sensitivity: float,
    grader: model.Grader | None,
    maps: dust.Maps,
) -> tuple[Calibration, dict[str, Any], model.Grader | None]:
    """Returns the fit, its scores, and the grader, whose pooling may have been retrained."""
    sample = site.sample
    assessment.require_enough(sample, sensitivity)
    tried = fitting.candidates(sample, present)
    if not grader or not pooling.suits(grader, sample):
        return *assessment.calibrate(sample, tried, sensitivity), grader
    with pooling.stored(grader, site.sources, dust.joined(maps, grader.dust)) as known:
        tried.append(pooling.candidate(grader, sample, known))
        fit, scores = assessment.calibrate(sample, tried, sensitivity)
        if fit.method == fitting.POOLING:
            grader = pooling.retrained(grader, sample, known)
    return fit, scores, grader


def _calibrated_grader(
    grader: model.Grader, fit: Calibration, site: samples.Site, maps: dust.Maps, referred: float
) -> model.Grader:
    """The head is linear, so it takes the fit up. The checks and other outputs do not read it."""
    variables, sample = mesh.get(grader.variables), site.sample
    head, added = variables["params"]["head"], np.array(fit.kernel) if len(fit.kernel) else 0
    head["kernel"] = np.float32(fit.scale * head["kernel"] + added)
    head["bias"] = np.float32(fit.scale * head["bias"] + np.array(fit.biases))
    origin = {key: value for key, value in grader.origin.items() if key != calibrated.ANCHORED}
    origin |= fit.origin
    if fit.method in fitting.REFITS:  # The probabilities now assume the site's shares.
        weights = sample.weights / sample.weights.mean()
        counts = np.bincount(sample.truth, weights, records.NUM_GRADES) + 0.5
        origin["prevalence"] = (counts / counts.sum()).tolist()
    return dataclasses.replace(
        grader,
        variables=variables,
        origin=origin,
        decision=fit.decision,
        summaries=[drift.summarize(np.array(site.projections), referred)],
        dust=dust.joined(maps, grader.dust),
    )


def _write_calibration(fit: Calibration, engine: Engine | None, name: str, folder: Path) -> None:
    """A table has no engine. An exported file is copied beside its calibration."""
    is_function = opening.names_function(name)
    if engine:
        digest = user_code.digest(name) if is_function else engine.metadata.digest
        fit = fit._replace(image_size=engine.metadata.crop_size, digest=digest)
    calibrated.write_into(fit, folder)
    if engine and not is_function:
        shutil.copyfile(model_folder.named(name), folder / calibrated.EXPORTED)
