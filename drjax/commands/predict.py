"""`drjax predict`: grades photographs with a saved model, and gives each visit an outcome."""

import argparse
import collections
from collections.abc import Sequence
from pathlib import Path

from drjax import errors, records
from drjax.calibration import dust_survey
from drjax.commands import predict_outputs
from drjax.commands.predict_outputs import Outputs
from drjax.data.labels import tables
from drjax.engines import calibrated, opening
from drjax.graders import model_folder
from drjax.runtime import console, files
from drjax.screening import core, intake, result_cache, visits
from drjax.screening import tables as screening_tables
from drjax.screening.engine import ModelMetadata
from drjax.screening.results import Result, may_hide_disease


def main(values: argparse.Namespace) -> None:
    report = None
    if values.report is not None:
        report = files.local(values.report or f"{values.out.parent / values.out.stem}.html")
    outputs = Outputs(values.out, values.patients, report)
    models = [model_folder.named(name) for name in values.model or [None]]
    has_table = any(Path(name).suffix.lower() in tables.SUFFIXES for name in values.photos)
    with console.quiet_decoders():
        if has_table and any(map(calibrated.is_in, models)):
            errors.require(len(models) == 1, "a table has one calibration; give --model once")
            _recalibrate(values.photos, models[0], outputs)
        else:
            chosen = models, values.precision, values.grader, values.code
            run(values.photos, chosen, outputs, (values.names, values.eyes, values.ignore_columns))


def run(
    paths: Sequence[str],
    chosen: tuple[Sequence[Path], str, str | None, Sequence[str]],
    outputs: Outputs,
    stated: tuple[Sequence[str] | None, str | None, Sequence[str] | None],
) -> None:
    """`chosen` is the models, precision, function and code, as `open_models` takes them.

    `stated` is the values of --names, --eyes and --ignore-columns.
    """
    given = [files.local(path) for path in paths]
    for path in given:
        errors.require(path.exists(), f"there is no file or folder {path}; check the path")
    predict_outputs.check(outputs)
    if model_folder.BUILT_IN in chosen[0]:
        console.say(f"Using the built-in grader. Its limits: {model_folder.BUILT_IN / 'README.md'}")
    engine = opening.open_models(*chosen)
    taken = intake.take(given, *stated)
    for note in taken.notes:
        console.say(note)
    with result_cache.opened() as known:
        results = core.screen(engine, taken.photographs, known)
        by_visit = visits.visits(results)
        predict_outputs.check(outputs)  # Someone may have edited a table meanwhile.
        _write_tables(engine.metadata, results, by_visit, outputs)
        warnings = [
            *visits.warnings(results, by_visit),
            dust_survey.warning(engine.metadata, taken.photographs, results, known),
            core.drift_warning(engine.metadata, results),
        ]
        for warning in filter(None, warnings):
            console.warn(warning)
        if outputs.report:
            from drjax.report import worklist  # It takes a second to import.

            page = worklist.render(engine, results, by_visit, taken.notes + warnings, known)
            predict_outputs.write_page(outputs.report, page)
            console.say(f"Report: {outputs.report}")
    # Before 0.2.0 the result cache lay here, with pictures of patients' eyes.
    outputs.grades.with_name(f".drjax-{outputs.grades.name}.sqlite").unlink(missing_ok=True)
    if any(result.outcome == records.CLEAR for result in results):
        console.say(records.NOT_CLEARED)
    console.say(records.DISCLAIMER)


def _recalibrate(paths: Sequence[str], site: Path, outputs: Outputs) -> None:
    """Applies a site's calibration to another grader's table of probabilities."""
    from drjax.calibration import regrading  # It takes seconds to import.

    errors.require(
        len(paths) == 1 and not (outputs.patients or outputs.report),
        "outcomes need the photographs; with a table of probabilities, give only that and --out",
    )
    given = files.local(paths[0])
    errors.require(given.resolve() != outputs.grades.resolve(), f"--out is {given}; name another")
    predict_outputs.check(outputs)
    table = regrading.regrade(given, calibrated.load(site))
    predict_outputs.write_table(outputs.grades, table)
    console.say(f"Wrote {len(table)} rows into {outputs.grades}, {table['refer'].sum()} to refer.")
    console.say(records.DISCLAIMER)


def _write_tables(
    metadata: ModelMetadata, results: list[Result], by_visit: list[visits.Visit], outputs: Outputs
) -> None:
    grades, out = screening_tables.of_results(metadata, results, by_visit), outputs.grades
    counts = collections.Counter(grades["status"])
    graded = counts.pop(records.OK, 0)
    faults = ", ".join(f"{count} {status}" for status, count in counts.items())
    was_examined = any(not may_hide_disease(result.status) or result.field for result in results)
    if not was_examined and out.exists():
        # An earlier result stays only if it is of other files, as after a mistyped command.
        is_outdated = predict_outputs.images_in(out) & set(grades["image"])
        errors.require(is_outdated, f"no photograph could be read ({faults}); {out} is kept")
    predict_outputs.write_table(out, grades)
    if outputs.patients:
        predict_outputs.write_table(outputs.patients, screening_tables.of_visits(by_visit))
    errors.require(was_examined, f"no photograph could be read ({faults}); {out} lists them")
    were_known = sum(bool(result.file_hash) and not result.is_new for result in results)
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
    refer, retake, clear = (
        sum(item.outcome == name for item in decided) for name in records.OUTCOMES
    )
    urgent = sum(item.urgency == records.URGENT for item in decided)
    counts = f"{refer} to refer, {retake} to retake, {clear} clear"
    return f"{counts} ({urgent} of the referrals urgent)" if urgent else counts
