"""`drjax evaluate`: scores any grader's table of grades, against labels or unadapted grades."""

import argparse
import re
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.data import manifest
from drjax.data.labels import columns
from drjax.evaluation import scoring
from drjax.report import page, text, verdict
from drjax.runtime import console, files, run_folder


def main(values: argparse.Namespace) -> None:
    headings = columns.parse(values.columns)
    run(values.grades, values.labels, values.unadapted, values.out, headings)


def run(
    grades: Path, labels: Path | None, unadapted: Path | None, out: Path, headings: columns.Headings
) -> None:
    _check_out(out)
    errors.require(
        "grade" in headings or not (labels and labels.resolve() == grades.resolve()),
        f"{labels} is given as both grades and labels; name the labels' column with --columns",
    )
    domain, scores, outcomes = manifest.of_labels(labels) if labels else None, {}, {}
    if domain:
        columns.check_domains(headings, [domain.name])
        scoring.check_columns(domain, headings)
        scores[domain.name] = scoring.score(grades, domain, headings, unadapted)
        outcomes[domain.name] = scoring.score_outcomes(grades, domain, headings)
    changes = scoring.changes(grades, unadapted, domain.name if domain else "")
    errors.require(
        domain or changes, "there is nothing to compare with; add --labels or --unadapted"
    )
    results: dict[str, Any] = {"targets": scores, "outcomes": outcomes}
    if changes:
        html = page.render_adaptation(
            grades.name, scores, page.Adaptation(changes, [], {}, {}), outcomes=outcomes
        )
        results["changes"] = changes
    else:
        html = page.render(grades.name, scores, outcomes=outcomes)
    files.write_json(out / run_folder.METRICS, results, scoring.FORMAT_VERSION)
    files.write_text(out / run_folder.REPORT, html)
    for scored in scores.values():
        console.say(scored["read"])
    console.say(verdict.summary(scores, changes) if changes else text.summary(scores))
    for scored in outcomes.values():
        console.say(text.outcomes(scored))
    console.say(f"Report: {out / run_folder.REPORT}")


def _check_out(out: Path) -> None:
    """Only the results of an earlier `evaluate` may be replaced."""
    errors.require(not out.is_file(), f"--out is the file {out}; name a folder")
    errors.require(
        not (out / run_folder.CONFIG).exists(),
        f"{out} is a run's folder, whose results would be replaced; choose another --out",
    )
    metrics, report = out / run_folder.METRICS, out / run_folder.REPORT
    has_own_metrics = bool(
        re.match(rb'{\s*"format_version": \d+,\s*"targets"', files.start(metrics))
    )
    title = re.search(rb"<title>drjax: (.*)", files.start(report))
    has_own_report = has_own_metrics and title and not title[1].startswith(b"graded photographs")
    for path, is_own in (metrics, has_own_metrics), (report, has_own_report):
        errors.require(
            is_own or not path.exists(),
            f"{path} is not from drjax evaluate, and would be replaced; choose another --out",
        )
