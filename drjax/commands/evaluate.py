"""`drjax evaluate`: scores any grader's table of grades, against labels or unadapted grades."""

import argparse
import re
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.data.labels import columns
from drjax.evaluation import grade_tables, scoring, truth
from drjax.report import page, text
from drjax.runtime import console, files, run_folder


def main(values: argparse.Namespace) -> None:
    grades, labels, out = values.grades, values.labels, values.out
    _check_out(out)
    errors.require(
        not labels
        or labels.resolve() != grades.resolve()
        or "grade" in columns.parse(values.columns),
        f"{labels} is given as both grades and labels; name the labels' column with --columns",
    )
    errors.require(labels or not values.by, "--by groups the scores, which need --labels")
    source = labels and truth.of_flags(labels, values.columns, values.unweighted)
    name, scores, outcomes = source.domain.name if source else "", {}, {}
    tables = grade_tables.read_pair(grades, values.unadapted, name, values.grades_scale)
    if source:
        scores[name], sample = scoring.evaluate(tables, source, values.by)
        outcomes[name] = scoring.details(scores[name], sample)
    changes = scoring.changes_in(tables)
    errors.require(
        source or changes, "there is nothing to compare with; add --labels or --unadapted"
    )
    results: dict[str, Any] = {"targets": scores, "outcomes": outcomes}
    if changes:
        html = page.render_adaptation(
            grades.name, scores, page.Adaptation(changes, [], [], {}), outcomes=outcomes
        )
        results["changes"] = changes
    else:
        html = page.render(grades.name, scores, outcomes=outcomes)
    files.write_json(out / run_folder.METRICS, results, scoring.FORMAT_VERSION)
    files.write_text(out / run_folder.REPORT, html)
    for scored in scores.values():
        console.say(scored["read"])
    console.say(text.adaptation_summary(scores, changes) if changes else text.summary(scores))
    for scored in outcomes.values():
        console.say(text.wrong_eyes(scored))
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
