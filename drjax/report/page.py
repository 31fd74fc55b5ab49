"""`report.html`: one page that needs no other file, no script and no network."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from drjax import records
from drjax.evaluation import metrics, referral
from drjax.report import leaderboard, text


class Example(NamedTuple):
    picture: str  # A data URL, as are all figures
    image: str
    label: int
    grade: int
    confidence: float


class LegendEntry(NamedTuple):
    name: str
    colour: str
    is_target: bool
    size: int  # Of its sample


class Domains(NamedTuple):
    legend: Sequence[LegendEntry]
    by_domain: str  # t-SNE
    by_grade: str
    divergences: Sequence[Sequence[float]]
    histograms: Mapping[str, str]  # By channel
    means: Sequence[Sequence[float]]  # Of red, green and blue


class Insights(NamedTuple):
    roc: Mapping[str, str | None]  # By target
    cases: Mapping[str, Mapping[str, Sequence[Example]]]  # By target and heading
    domains: Domains | None
    lesions: Mapping[str, str] = {}  # Colours by name, where the cases show lesions


class Training(NamedTuple):
    origin: Mapping[str, Any]  # As in model.json
    settings: Mapping[str, Any]  # By dotted key
    sources: pd.DataFrame  # As in split.csv
    history: Sequence[Mapping[str, float]]
    notes: Sequence[str] = ()  # From the audit
    stages: Sequence[str] = ()  # The subfolders of a pipeline
    insights: Insights | None = None


class Adaptation(NamedTuple):
    changes: Mapping[str, Any] | None  # As in metrics.json; None if no grader was called
    facts: Sequence[str]
    figures: Mapping[str, str]  # Data URLs by heading
    settings: Mapping[str, Any]  # By dotted key


def render(
    title: str,
    targets: Mapping[str, Any],
    training: Training | None = None,
    warning: str | None = None,
    outcomes: Mapping[str, Any] | None = None,
) -> str:
    return template("page.html").render(
        title=title,
        targets=targets,
        warning=warning,
        outcomes=outcomes or {},
        training=training,
        insights=training and training.insights,
        **(_of_training(training) if training else {}),
    )


def render_adaptation(
    title: str,
    targets: Mapping[str, Any],
    adaptation: Adaptation,
    warning: str | None = None,
    outcomes: Mapping[str, Any] | None = None,
) -> str:
    return template("adaptation.html").render(
        adaptation._asdict(), title=title, targets=targets, warning=warning, outcomes=outcomes or {}
    )


def components(origin: Mapping[str, Any]) -> str:
    """Returns which of the parts in DG-ADR's ablation a model was trained with."""
    switches = origin.get("components", {})
    return ", ".join(f"{name} {'on' if is_on else 'off'}" for name, is_on in switches.items())


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=_no_method,
    )
    environment.filters["percent"] = metrics.percent
    environment.globals.update(records=records, metrics=metrics, referral=referral, warning=None)
    environment.globals.update(text=text, grade_names=records.GRADE_NAMES)
    return environment.get_template(name)


def render_stage(
    title: str,
    settings: Mapping[str, Any],
    is_demo: bool,
    facts: Sequence[str],
    figures: Mapping[str, str],
) -> str:
    """`settings` are by dotted key, and `figures` are data URLs by heading."""
    warning = is_demo and records.DEMO
    return template("stage.html").render(
        title=title, warning=warning, facts=facts, figures=figures, settings=settings
    )


def render_sweep(
    title: str,
    board: leaderboard.Board,
    results: pd.DataFrame,
    curves: Mapping[str, tuple[str, int, str]],
    settings: Mapping[str, Any],
) -> str:
    """`results` is as in results.csv. `curves` has a case, a seed and a figure for each method."""
    runs = results.astype(object).where(results.notna(), None)
    return template("sweep.html").render(
        title=title,
        warning=board.is_demo and records.DEMO,
        board=board,
        leaderboard=leaderboard,
        headline=metrics.TITLES | leaderboard.RATES,
        bars={key: _bars(board, key) for key in leaderboard.TITLES},
        runs={row: part.to_dict("records") for row, part in runs.groupby("row", sort=False)},
        missing=runs[runs["status"] != records.OK].to_dict("records"),
        curves=curves,
        settings=settings,
    )


def _of_training(training: Training) -> dict[str, Any]:
    from drjax.report import figures, plots  # Matplotlib takes longer than `evaluate` does.

    sources, is_used = training.sources, training.sources["status"] == records.OK
    by_grade = pd.crosstab(sources["domain"] + ", " + sources["split"], sources["grade"][is_used])
    by_grade = by_grade.reindex(columns=range(records.NUM_GRADES), fill_value=0)
    by_grade.columns = [f"{grade} {name}" for grade, name in enumerate(records.GRADE_NAMES)]
    return {
        "grade_colours": figures.GRADE_COLOURS,
        "sources": by_grade.assign(All=by_grade.sum(axis=1)),
        "left_out": sources[~is_used].groupby(["domain", "status"]).size(),
        "components": components(training.origin),
        "curves": plots.curves(training.history, training.origin["step"]),
    }


def _no_method(value: object) -> object:
    """In a template, `counts.clear` is the dict's method, which would be printed as such."""
    if inspect.isroutine(value):
        raise TypeError(f"a template prints {value}; write the key in brackets")
    return value


def _bars(board: leaderboard.Board, key: str) -> dict[str, dict[str, float]]:
    """Returns the last column's intervals by line, in percent of a width whose middle is zero."""
    entries = {line.name: line.entries[-1].get(key) for line in board.lines}
    intervals = {
        name: {end: value for end, value in entry.difference.items() if value is not None}
        for name, entry in entries.items()
        if entry and entry.difference and None not in entry.difference.values()
    }
    reach = max((abs(end) for ends in intervals.values() for end in ends.values()), default=0) or 1
    return {
        name: {end: round(50 + 47 * value / reach, 1) for end, value in ends.items()}
        for name, ends in intervals.items()
    }
