"""`drjax predict`: grades photographs with a saved model."""

import collections
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from drjax import errors, records
from drjax.commands import parser as parsers
from drjax.data.labels import tables
from drjax.graders import batching, inspection, model, predictor, storage
from drjax.runtime import console, files


def main(arguments: list[str]) -> None:
    parser = parsers.Parser("predict", "Grade photographs.")
    parser.add_argument("photos", nargs="+", metavar="PHOTOS", help="files, or folders to search")
    parser.add_argument("--model", metavar="RUN", help=parsers.MODEL_HELP)
    parser.add_argument("--out", required=True, type=files.local, help="the CSV file to write")
    parser.add_argument(
        "--report",
        nargs="?",
        const="",
        metavar="PAGE.html",
        help="also write a page, most urgent photographs first (default: beside the CSV file)",
    )
    parser.add_argument(
        "--precision",
        default="float32",
        help="float32 (the default), bfloat16, float16, or auto for the device's fastest",
    )
    values = parser.parse_intermixed_args(arguments)
    report = None
    if values.report is not None:
        report = files.local(values.report or f"{values.out.parent / values.out.stem}.html")
    run(values.photos, values.model, values.out, report, values.precision)


def run(
    paths: Sequence[str], model_path: str | None, out: Path, report: Path | None, precision: str
) -> None:
    for path in paths:
        errors.require(
            files.local(path).exists(), f"there is no file or folder {path}; check the path"
        )
    _check_output(out, "--out", ".csv", b"image,status,grade,")
    if report:
        _check_output(report, "--report", ".html", b"<title>drjax: graded photographs")
    if model_path is None:
        console.say(f"Using the built-in grader. Its limits: {storage.BUILT_IN / 'README.md'}")
    loaded = predictor.Predictor(model_path, precision)
    grades = loaded.predict(paths)
    counts = collections.Counter(grades["status"])
    graded = counts.pop(records.OK, 0)
    faults = ", ".join(f"{count} {status}" for status, count in counts.items())
    tables.write(out, grades)
    errors.require(graded, f"no photograph could be graded ({faults}); {out} lists them")
    poor = f", {grades['poor_quality'].sum()} of poor quality" if "poor_quality" in grades else ""
    console.say(
        f"Graded {graded} of {len(grades)} photographs into {out}: "
        f"{grades['refer'].sum()} to refer{poor}."
    )
    if faults:
        console.say(f"Not graded: {faults}.")
    if report:
        _write_report(loaded._grader, grades, report)
    console.say(records.DISCLAIMER)


def _write_report(grader: model.Grader, grades: pd.DataFrame, path: Path) -> None:
    from drjax.report import figures, text, worklist  # They take seconds to import.

    images = list(worklist.order(grades)["image"][: worklist.MAX_PICTURES])
    read = zip(images, predictor.read(grader, list(map(Path, images)), "Heat maps"), strict=True)
    crops = ((image, x.pixels) for image, x in read if x.pixels is not None)
    pictures: dict[str, str] = {}
    for batch in map(dict, batching.groups(crops, inspection.heat_map_batch_size(grader))):
        heat = inspection.heat_maps(grader, batch.values(), of_referral=True)
        pictures |= dict(zip(batch, map(figures.overlay, batch.values(), heat), strict=True))
    facts = text.screening(grader.origin)
    if grader.origin.get("demo"):
        facts.insert(0, predictor.DEMO)
    files.write_text(path, worklist.render(grades, pictures, facts))
    console.say(f"Report: {path}")


def _check_output(out: Path, flag: str, suffix: str, mark: bytes) -> None:
    """Fails before the work rather than after it, and replaces only what `predict` wrote."""
    errors.require(
        out.suffix.lower() == suffix and not out.is_dir(), f"{flag} is {out}; name a {suffix} file"
    )
    if out.exists() and out.stat().st_size:
        with out.open("rb") as file:
            errors.require(
                any(line.startswith(mark) for line in file.read(400).splitlines()),
                f"{out} exists and does not hold drjax's grades; choose another {flag}",
            )
    out.parent.mkdir(parents=True, exist_ok=True)
