"""`drjax evaluate`: scores any grader's table of grades, against labels or unadapted grades."""

from pathlib import Path
from typing import Any

from drjax import errors
from drjax.commands import parser as parsers
from drjax.data import manifest
from drjax.data.labels import columns
from drjax.evaluation import scoring
from drjax.report import page, text, verdict
from drjax.runtime import console, files, run_folder


def main(arguments: list[str]) -> None:
    parser = parsers.Parser("evaluate", "Score grades.")
    parser.add_argument("grades", type=files.local, help="CSV: image, grade, and p0 to p4 for AUC")
    parser.add_argument("--labels", type=files.local, help="a label file, or a domain's folder")
    parser.add_argument(
        "--unadapted", type=files.local, help="the same photographs' grades before adaptation"
    )
    parser.add_argument("--columns", default="", help=parsers.COLUMNS_HELP)
    parser.add_argument(
        "--out", required=True, type=files.local, help="a folder for metrics.json and report.html"
    )
    values = parser.parse_args(arguments)
    headings = columns.parse(values.columns)
    run(values.grades, values.labels, values.unadapted, values.out, headings)


def run(
    grades: Path, labels: Path | None, unadapted: Path | None, out: Path, headings: columns.Headings
) -> None:
    errors.require(not out.is_file(), f"--out is the file {out}; name a folder")
    errors.require(
        not (out / run_folder.CONFIG).exists(),
        f"{out} is a run's folder, whose results would be replaced; choose another --out",
    )
    domain, scores, outcomes = _domain(labels) if labels else None, {}, {}
    if domain:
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
    files.write_text(out / run_folder.REPORT, html)
    files.write_json(out / run_folder.METRICS, results, scoring.FORMAT_VERSION)
    console.say(verdict.summary(scores, changes) if changes else text.summary(scores))
    for scored in outcomes.values():
        console.say(text.outcomes(scored))
    console.say(f"Report: {out / run_folder.REPORT}")


def _domain(labels: Path) -> manifest.Domain:
    """As in a run, a domain is named for its folder."""
    name = labels.parent.resolve().name if labels.stem.lower() == "labels" else labels.stem
    return manifest.Domain(labels.resolve().name if labels.is_dir() else name, labels)
