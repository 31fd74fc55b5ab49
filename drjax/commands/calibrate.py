"""`drjax calibrate`: fits a grader to a site, by anchoring or from a few labels."""

import argparse
import contextlib
import shutil
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.calibration import assessment, fitting, regrading, samples, saving
from drjax.config import checks
from drjax.data import manifest, provenance
from drjax.data.labels import columns, tables
from drjax.engines import calibrated, jax_engine, opening
from drjax.evaluation import scoring, truth
from drjax.graders import model_folder, storage
from drjax.report import site as site_report
from drjax.runtime import console, files, run_folder, user_code
from drjax.screening import intake, result_cache
from drjax.screening.decision import Decision
from drjax.screening.engine import Engine

_SENSITIVITY = 0.9
_NO_PATIENT = (
    "Some photographs name no patient, and count as one each. If a patient has several, the scores "
    "are too hopeful."
)


def main(values: argparse.Namespace) -> None:
    _check(values)
    labels = _labels(values) if values.labels else None
    engine, grader, photographs = None, None, []
    if _is_table(values.photos[0]):
        site = samples.of_table(values.photos[0], labels)
        present = regrading.decision(values.photos[0])
    else:
        engine = _open(values.model, values.image_size, values.code)
        grader = jax_engine.load(engine.metadata) if engine.metadata.folder else None
        photographs = intake.take(values.photos, values.names).photographs
        has_linear_head = bool(grader and grader.has_linear_head)
        # A function's weights can change while its code stays, so it is always asked anew.
        with (
            contextlib.nullcontext()
            if _is_function(values.model)
            else result_cache.opened() as known
        ):
            site = samples.of_photographs(photographs, labels, engine, known, has_linear_head)
        present = engine.metadata.decision
    if labels:
        fit, scores = _fit(site.sample, present, values.sensitivity or _SENSITIVITY)
        notes = site.notes if all(site.sample.patients) else [*site.notes, _NO_PATIENT]
        summary = site_report.summary(scores, fit, notes)
        html = site_report.html(labels.domain.name, scores, fit, notes)
    else:
        fit, scores = assessment.anchor(site.sample, present)
        summary, html = site_report.of_anchoring(scores)

    with files.atomic(values.out) as folder:
        if engine and grader:
            storage.write_into(saving.into_model(grader, fit, site, scores), folder)
            learned = set(site.images if fit.way in fitting.REFITS else ())
            added = provenance.of_files([x.source for x in photographs if x.image in learned])
            seen = provenance.joined(
                provenance.of_model(engine.metadata.folder, grader.origin), added
            )
            provenance.save(folder / provenance.OF_MODEL, seen, {})
        else:
            _write_calibration(saving.as_calibration(fit, scores), engine, values.model, folder)
        files.write_text(folder / run_folder.REPORT, html)
        results = {"calibration": scores | {"way": fit.way}}
        files.write_json(folder / run_folder.METRICS, results, scoring.FORMAT_VERSION)
    console.say(summary)
    given = "PHOTOS" if engine else "TABLE"
    function = f" --grader {values.model}" if _is_function(values.model) else ""
    console.say(f"Report: {values.out / run_folder.REPORT}")
    console.say(f"Next: drjax predict {given} --model {values.out}{function} --out grades.csv")


def _labels(values: argparse.Namespace) -> samples.Labels:
    domain, headings = manifest.of_labels(values.labels), columns.parse(values.columns)
    columns.check_domains(headings, [domain.name])
    truth.check_columns(domain, headings)
    return samples.Labels(domain, headings, values.unweighted)


def _fit(
    sample: fitting.Sample, present: Decision, sensitivity: float
) -> tuple[fitting.Fit, dict[str, Any]]:
    assessment.require_enough(sample, sensitivity)
    scores = assessment.assess(sample, present, sensitivity)
    return fitting.fit(sample, present, sensitivity), scores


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
    checks.IMAGE_SIZE.require(values.image_size, "--image-size")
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


def _is_function(name: str | None) -> bool:
    return bool(name and user_code.is_reference(name) and not Path(name).exists())


def _open(name: str | None, image_size: int, code: list[str]) -> Engine:
    if name and _is_function(name):
        return opening.of_function(name, image_size, "--model")
    errors.require(
        not calibrated.is_in(model_folder.named(name)),
        f"{name} is a calibration already; name the grader that it was made for",
    )
    return opening.open_model(name, code=code)


def _write_calibration(
    calibration: calibrated.Calibration, engine: Engine | None, name: str, folder: Path
) -> None:
    """Of a table, which has no engine; a function; or an exported file, which goes beside it."""
    if engine:
        digest = user_code.digest(name) if _is_function(name) else engine.metadata.digest
        calibration = calibration._replace(image_size=engine.metadata.crop_size, digest=digest)
    calibrated.write_into(calibration, folder)
    if engine and not _is_function(name):
        shutil.copyfile(model_folder.named(name), folder / calibrated.EXPORTED)
