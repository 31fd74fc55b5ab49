"""`drjax predict`: grades photographs with a saved model, and gives each visit an outcome."""

import argparse
import collections
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from drjax import errors, records
from drjax.data.labels import tables
from drjax.engines import calibrated, opening
from drjax.graders import model_folder
from drjax.runtime import console, files
from drjax.screening import core, intake, ledger, visits
from drjax.screening import tables as screening_tables
from drjax.screening.engine import Card
from drjax.screening.results import Result

_PAGE_MARK = b"<title>drjax: graded photographs"


class Outputs(NamedTuple):
    grades: Path
    patients: Path | None = None
    report: Path | None = None


def main(values: argparse.Namespace) -> None:
    report = None
    if values.report is not None:
        report = files.local(values.report or f"{values.out.parent / values.out.stem}.html")
    outputs = Outputs(values.out, values.patients, report)
    models = [model_folder.named(name) for name in values.model or [None]]
    has_table = any(Path(x).suffix.lower() in tables.SUFFIXES for x in values.photos)
    with console.quiet_decoders():
        if has_table and any(map(calibrated.is_in, models)):
            errors.require(len(models) == 1, "a table has one calibration; give --model once")
            _recalibrate(values.photos, models[0], outputs)
        else:
            chosen = models, values.precision, values.grader, values.code
            run(values.photos, chosen, outputs, values.names)


def run(
    paths: Sequence[str],
    chosen: tuple[Sequence[Path], str, str | None, Sequence[str]],
    outputs: Outputs,
    names: str | None,
) -> None:
    """`chosen` is the models, precision, function and code, as `open_models` takes them."""
    given = [files.local(path) for path in paths]
    for path in given:
        errors.require(path.exists(), f"there is no file or folder {path}; check the path")
    _check(outputs)
    if model_folder.BUILT_IN in chosen[0]:
        console.say(f"Using the built-in grader. Its limits: {model_folder.BUILT_IN / 'README.md'}")
    engine = opening.open_models(*chosen)
    taken = intake.take(given, names)
    for note in taken.notes:
        console.say(note)
    with ledger.opened() as known:
        results = core.screen(engine, taken.photographs, known)
        by_visit = visits.visits(results)
        _check(outputs)  # Someone may have edited a table meanwhile.
        _write_tables(engine.card, results, by_visit, outputs)
        if drift := core.drift_warning(engine.card, results):
            console.warn(drift)
        if outputs.report:
            from drjax.report import worklist  # It takes a second to import.

            page = worklist.render(engine, results, by_visit, [*taken.notes, drift], known)
            files.write_text(outputs.report, page)
            console.say(f"Report: {outputs.report}")
    # Before 0.2.0 the ledger lay here, with pictures of patients' eyes.
    outputs.grades.with_name(f".drjax-{outputs.grades.name}.sqlite").unlink(missing_ok=True)
    console.say(records.DISCLAIMER)


def _recalibrate(paths: Sequence[str], site: Path, outputs: Outputs) -> None:
    """Applies a site's calibration to another grader's table of probabilities."""
    from drjax.sites import regrading  # It takes seconds to import.

    errors.require(
        len(paths) == 1 and not (outputs.patients or outputs.report),
        "outcomes need the photographs; with a table of probabilities, give only that and --out",
    )
    given = files.local(paths[0])
    errors.require(given.resolve() != outputs.grades.resolve(), f"--out is {given}; name another")
    _check(outputs)
    table = regrading.regrade(given, calibrated.load(site))
    tables.write(outputs.grades, table)
    console.say(f"Wrote {len(table)} rows into {outputs.grades}, {table['refer'].sum()} to refer.")
    console.say(records.DISCLAIMER)


def _write_tables(
    card: Card, results: list[Result], by_visit: list[visits.Visit], outputs: Outputs
) -> None:
    grades, out = screening_tables.of_results(card, results, by_visit), outputs.grades
    counts = collections.Counter(grades["status"])
    graded = counts.pop(records.OK, 0)
    faults = ", ".join(f"{count} {status}" for status, count in counts.items())
    written = [path for path in (out, outputs.patients) if path and path.exists()]
    if not graded and written:
        raise errors.DrjaxError(f"no photograph could be graded ({faults}); {written[0]} is kept")
    tables.write(out, grades)
    if outputs.patients:
        tables.write(outputs.patients, screening_tables.of_visits(by_visit))
    errors.require(graded, f"no photograph could be graded ({faults}); {out} lists them")
    were_known = sum(bool(x.digest) and not x.is_new for x in results)
    earlier = f" {were_known} were known from before." if were_known else ""
    console.say(
        f"Graded {graded} of {len(grades)} photographs into {out}: {_tally(results)}.{earlier}"
    )
    if faults:
        console.say(f"Not graded: {faults}.")
    if "patient" in grades:
        where = f", in {outputs.patients}" if outputs.patients else "; --patients lists them"
        console.say(f"Visits: {_tally(by_visit)}{where}.")
    elif outputs.patients:
        console.say(f"Warning: {outputs.patients} clears nobody, for want of ids. {intake.HINT}.")


def _tally(decided: Sequence[Result | visits.Visit]) -> str:
    refer, retake, clear = (sum(x.outcome == name for x in decided) for name in records.OUTCOMES)
    return f"{refer} to refer, {retake} to retake, {clear} clear"


def _check(outputs: Outputs) -> None:
    """Fails before the work rather than after it, and replaces only what `predict` wrote."""
    _check_table(outputs.grades, "--out", screening_tables.GRADE_COLUMNS)
    if outputs.patients:
        errors.require(
            outputs.patients.resolve() != outputs.grades.resolve(),
            "--patients and --out are one file; name two",
        )
        _check_table(outputs.patients, "--patients", screening_tables.VISIT_COLUMNS)
    if outputs.report:
        start = _start(outputs.report, "--report", ".html")
        errors.require(
            not start or _PAGE_MARK in start,
            f"{outputs.report} exists and does not hold drjax's grades; choose another --report",
        )


def _check_table(path: Path, flag: str, columns: list[str]) -> None:
    if not _start(path, flag, ".csv"):
        return
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(file)
        header = next(rows)
        errors.require(
            header[:3] == columns[:3],
            f"{path} exists and does not hold drjax's grades; choose another {flag}",
        )
        added = [name or "without a heading" for name in header if name not in columns]
        if any(len(row) > len(header) for row in rows):
            added.append("without a heading")
    if added:
        raise errors.DrjaxError(
            f"{path} has an added column ({added[0]}), which would be lost; rename the file, or "
            f"choose another {flag}"
        )


def _start(path: Path, flag: str, suffix: str) -> bytes:
    """The first bytes of what is there already, if the place can be written."""
    errors.require(
        path.suffix.lower() == suffix and not path.is_dir(),
        f"{flag} is {path}; name a {suffix} file",
    )
    files.require_writable(path, f"choose another {flag}")
    return files.start(path)
