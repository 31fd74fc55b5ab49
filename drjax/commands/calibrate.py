"""`drjax calibrate`: fits a grader to a site from a few labelled photographs."""

import argparse
from pathlib import Path

from drjax import errors
from drjax.commands import parser as parsers
from drjax.config import checks
from drjax.data import manifest
from drjax.data.labels import columns, tables
from drjax.evaluation import scoring
from drjax.graders import daily, model, outside, predictor, storage
from drjax.graders.decision import Decision
from drjax.report import site as site_report
from drjax.runtime import console, files, run_folder, startup, user_code
from drjax.screening import intake
from drjax.sites import assessment, fitting, samples, saving


def main(arguments: list[str]) -> None:
    parser = parsers.Parser("calibrate", "Fit a grader to a site, from about 100 labels.")
    parser.add_argument(
        "photos",
        nargs="+",
        type=files.local,
        metavar="PHOTOS",
        help="files or folders; or another grader's table, with p0 to p4",
    )
    parser.add_argument(
        "--labels", action=parsers.Once, required=True, type=files.local, help="the site's grades"
    )
    parser.add_argument(
        "--model",
        action=parsers.Once,
        metavar="RUN",
        help=f"{parsers.MODEL_HELP}; or file.py:function",
    )
    parser.add_argument("--out", required=True, type=files.local, help="the new model's folder")
    parser.add_argument(
        "--sensitivity", type=float, default=0.9, help="for referable eyes (default: 0.9)"
    )
    parser.add_argument("--names", metavar="PATTERN", help="as for drjax predict")
    parser.add_argument("--columns", default="", help=parsers.COLUMNS_HELP)
    parser.add_argument(
        "--image-size", type=int, default=224, help="of a function's crops (default: 224)"
    )
    run(parser.parse_intermixed_args(arguments))


def run(values: argparse.Namespace) -> None:
    _check(values)
    labels, headings = manifest.of_labels(values.labels), columns.parse(values.columns)
    columns.check_domains(headings, [labels.name])
    scoring.check_columns(labels, headings)
    grader: daily.AnyGrader | None = None
    if _is_table(values.photos[0]):
        site = samples.of_table(values.photos[0], labels, headings)
    else:
        grader = _open(values.model, values.image_size)
        taken = intake.take(values.photos, values.names)
        site = samples.of_photographs(taken, labels, headings, grader)
    present = grader.decision if grader else Decision()
    assessment.require_enough(site.sample, values.sensitivity)
    scores = assessment.assess(site.sample, present, values.sensitivity)
    fit = fitting.fit(site.sample, present, values.sensitivity)
    notes = site.notes
    if not all(site.sample.patients):
        notes.append(
            "Some photographs name no patient, and count as one each. If a patient has several, "
            "the scores are too hopeful."
        )

    with files.atomic(values.out) as folder:
        if isinstance(grader, model.Grader):
            storage.write_into(saving.into_model(grader, fit, site, scores), folder)
        else:
            calibration = saving.as_calibration(fit, scores)
            if grader:
                digest = user_code.digest(values.model)
                calibration = calibration._replace(image_size=values.image_size, digest=digest)
            outside.write_into(calibration, folder)
        html = site_report.html(labels.name, scores, fit, notes)
        files.write_text(folder / run_folder.REPORT, html)
        results = {"calibration": scores | {"way": fit.way}}
        files.write_json(folder / run_folder.METRICS, results, scoring.FORMAT_VERSION)
    console.say(site_report.summary(scores, fit, notes))
    given = "PHOTOS" if grader else "TABLE"
    function = f" --grader {values.model}" if isinstance(grader, outside.CalledGrader) else ""
    console.say(f"Report: {values.out / run_folder.REPORT}")
    console.say(f"Next: drjax predict {given} --model {values.out}{function} --out grades.csv")


def _check(values: argparse.Namespace) -> None:
    for path in *values.photos, values.labels:
        errors.require(path.exists(), f"there is no file or folder {path}; check the path")
    errors.require(
        0.5 <= values.sensitivity < 1,
        f"--sensitivity is {values.sensitivity:g}; use a share from 0.5 to below 1, such as 0.9",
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


def _open(name: str | None, image_size: int) -> daily.AnyGrader:
    if name and user_code.is_reference(name) and not Path(name).exists():
        startup.start()
        return outside.CalledGrader(outside.function(name, image_size, "--model"))
    errors.require(
        not (name or "").lower().endswith(".onnx"),
        f"{name} cannot be changed; calibrate the model that it was exported from, or call it "
        "from a function and give that as file.py:function",
    )
    return predictor.open_model(name, "float32").grader
